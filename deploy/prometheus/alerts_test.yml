# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a counter that grows is a loss, reported once for all weirs, for ten minutes
    interval: 1m
    input_series:
      - { series: 'weir_xautoclaim_deleted_total{job="j",instance="a",rule="orders",group="billing"}', values: 0x19 4x20 }
      - { series: 'weir_xautoclaim_deleted_total{job="j",instance="b",rule="orders",group="billing"}', values: 0x19 2x20 }
      - { series: 'weir_xautoclaim_deleted_total{job="j",instance="a",rule="orders",group="healthy"}', values: 0x40 }
    alert_rule_test: &loss-at-20m
      - { alertname: WeirMessagesLost, eval_time: 19m }
      - alertname: WeirMessagesLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, job: j, rule: orders, group: billing }
            exp_annotations:
              summary: Group billing lost messages under rule orders
              description: &loss The status page and the log name the stream. Revive the consumers, raise the limit or set protect_unacked.
      - { alertname: WeirMessagesLost, eval_time: 31m }

  - name: more entries are trimmed unread
    interval: 1m
    input_series:
      - { series: 'weir_unread_trimmed_entries_total{job="j",instance="a",rule="orders",group="billing"}', values: 1x19 9x20 }
    alert_rule_test: *loss-at-20m

  - name: more entries come without a body
    interval: 1m
    input_series:
      - { series: 'weir_nil_entries_total{job="j",instance="a",rule="orders",group="billing",command="xreadgroup"}', values: 1x19 9x20 }
    alert_rule_test: *loss-at-20m

  - name: the first deleted reference creates its series
    interval: 1m
    input_series:
      - { series: 'weir_xautoclaim_deleted_total{job="j",instance="a",rule="orders",group="billing"}', values: _x20 4x20 }
    alert_rule_test: *loss-at-20m

  - name: the first unread loss creates its series
    interval: 1m
    input_series:
      - { series: 'weir_unread_trimmed_entries_total{job="j",instance="a",rule="orders",group="billing"}', values: _x20 4x20 }
    alert_rule_test: *loss-at-20m

  - name: the first bodiless entry creates its series, on a stream with no rule
    interval: 1m
    input_series:
      - { series: 'weir_nil_entries_total{job="j",instance="a",group="billing",command="xclaim"}', values: _x20 4x20 }
    alert_rule_test:
      - alertname: WeirMessagesLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, job: j, group: billing }
            exp_annotations:
              summary: Group billing lost messages on a stream with no rule
              description: *loss

  - name: a restart is not a loss
    interval: 1m
    input_series:
      - { series: 'weir_xautoclaim_deleted_total{job="j",instance="a",rule="orders",group="billing"}', values: 4x19 0x20 }
    alert_rule_test:
      - { alertname: WeirMessagesLost, eval_time: 21m }

  - name: two sweepers' backlog ratios do not add up
    interval: 1m
    input_series:
      - { series: 'weir_group_backlog_ratio{job="j",instance="a",rule="orders",group="billing"}', values: 0.5x9 0.9x10 }
      - { series: 'weir_group_backlog_ratio{job="j",instance="b",rule="orders",group="billing"}', values: 0.5x9 0.85x10 }
    alert_rule_test:
      - { alertname: WeirGroupNearLoss, eval_time: 11m }
      - alertname: WeirGroupNearLoss
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: j, rule: orders, group: billing }
            exp_annotations:
              summary: Group billing is behind by 90% of what rule orders retains
              description: Loss starts at 100%. Add consumers or raise the limit.

  - name: a limit stays unmet; observed rules and brief excess do not count
    interval: 1m
    input_series:
      - { series: 'weir_streams_over_limit{job="j",instance="a",rule="jobs",reason="unacked"}', values: 2x20 }
      - { series: 'weir_streams_over_limit{job="j",instance="b",rule="jobs",reason="unacked"}', values: 2x20 }
      - { series: 'weir_streams_over_limit{job="j",instance="a",rule="jobs",reason="error"}', values: 1x5 0x14 }
      - { series: 'weir_streams_over_limit{job="j",instance="a",rule="trial",reason="observe"}', values: 7x20 }
    alert_rule_test:
      - { alertname: WeirLimitNotMet, eval_time: 14m }
      - alertname: WeirLimitNotMet
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: j, rule: jobs, reason: unacked }
            exp_annotations:
              summary: Rule jobs has 2 stream(s) over its limit (unacked)
              description: The status page and the log name the streams and what blocks the trim.

  - name: a rule is suspended on one weir
    interval: 1m
    input_series:
      - { series: 'weir_rule_active{job="j",instance="a",rule="events"}', values: 0x10 }
      - { series: 'weir_rule_active{job="j",instance="b",rule="events"}', values: 1x10 }
    alert_rule_test:
      - { alertname: WeirRuleSuspended, eval_time: 4m }
      - alertname: WeirRuleSuspended
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: j, instance: a, rule: events }
            exp_annotations:
              summary: Rule events is suspended on a
              description: Its streams can grow without limit. `weir check --connect` names what is missing.

  - name: a sweeper stalls, unless another in its job carries on
    interval: 1m
    input_series:
      - { series: 'weir_sweep_last_success_timestamp_seconds{job="j",instance="a"}', values: 0+60x10 600x50 }
      - { series: 'weir_sweep_last_success_timestamp_seconds{job="spare",instance="a"}', values: 0+60x10 600x50 }
      - { series: 'weir_sweep_last_success_timestamp_seconds{job="spare",instance="b"}', values: 0+60x60 }
    alert_rule_test: &stalled-at-10m
      - { alertname: WeirSweeperStalled, eval_time: 30m }
      - alertname: WeirSweeperStalled
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: warning, job: j }
            exp_annotations:
              summary: No weir in j has finished a sweep for 15 minutes
              description: Idle streams and those written from Lua may be growing. See weir_sweep_errors_total and the log.

  - name: the only sweeper disappears
    interval: 1m
    input_series:
      - { series: 'weir_sweep_last_success_timestamp_seconds{job="j",instance="a"}', values: 0+60x10 stale }
    alert_rule_test: *stalled-at-10m

  - name: one weir misses a reload; a rollout that ends, and another job's rules, do not count
    interval: 1m
    input_series:
      - { series: 'weir_config_info{job="j",instance="a",hash="new"}', values: 1x20 }
      - { series: 'weir_config_info{job="j",instance="b",hash="new"}', values: 1x20 }
      - { series: 'weir_config_info{job="j",instance="c",hash="old"}', values: 1x20 }
      - { series: 'weir_config_info{job="rollout",instance="a",hash="x"}', values: 1x10 stale }
      - { series: 'weir_config_info{job="rollout",instance="b",hash="y"}', values: 1x20 }
    alert_rule_test:
      - { alertname: WeirRulesDiffer, eval_time: 14m }
      - alertname: WeirRulesDiffer
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: j }
            exp_annotations:
              summary: The weirs in j run 2 different sets of rules
              description: The tightest of them decides what is kept. weir_config_info shows which weir has which.

  - name: Redis stays away; a blip does not count
    interval: 1m
    input_series:
      - { series: 'weir_upstream_up{job="j",instance="a"}', values: 1 0 1 0 0 }
      - { series: 'weir_upstream_up{job="j",instance="b"}', values: 1x4 }
    alert_rule_test:
      - { alertname: WeirUpstreamDown, eval_time: 1m }
      - alertname: WeirUpstreamDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: j, instance: a }
            exp_annotations:
              summary: weir on a cannot reach Redis
              description: The status page shows the node and its last error.

  - name: a reload fails and is later mended
    interval: 1m
    input_series:
      - { series: 'weir_config_last_reload_successful{job="j",instance="a"}', values: 1 0x7 1 }
    alert_rule_test:
      - { alertname: WeirReloadFailed, eval_time: 5m }
      - alertname: WeirReloadFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: j, instance: a }
            exp_annotations:
              summary: weir on a refused its new configuration
              description: The old rules stay in force, but a restart would read the new file. The log says what is wrong.
      - { alertname: WeirReloadFailed, eval_time: 9m }
