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
              description: &loss The status page and the log name the stream. Revive the consumers, raise the limit or set protect_unacked. If the rule archives, try `weir archive restore`.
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

  - name: the first entries trimmed while pending create their series
    interval: 1m
    input_series:
      - { series: 'weir_pending_trimmed_entries_total{job="j",instance="a",rule="orders",group="billing"}', values: _x20 4x20 }
    alert_rule_test: *loss-at-20m

  - name: entries that are trimmed while pending and then reclaimed make one alert
    interval: 1m
    input_series:
      - { series: 'weir_pending_trimmed_entries_total{job="j",instance="a",rule="orders",group="billing"}', values: 0x19 4x20 }
      - { series: 'weir_xautoclaim_deleted_total{job="j",instance="b",rule="orders",group="billing"}', values: 0x20 4x20 }
    alert_rule_test: *loss-at-20m

  - name: what is unaccounted warns and does not page
    interval: 1m
    input_series:
      - { series: 'weir_unaccounted_entries_total{job="j",instance="a",rule="orders",group="billing"}', values: 0x19 300x20 }
      - { series: 'weir_unaccounted_entries_total{job="j",instance="b",group="mail"}', values: _x20 300x20 }
    alert_rule_test:
      - { alertname: WeirMessagesUnaccounted, eval_time: 19m }
      - { alertname: WeirMessagesUnaccounted, eval_time: 31m }
      - { alertname: WeirMessagesLost, eval_time: 20m }
      - alertname: WeirMessagesUnaccounted
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: j, rule: orders, group: billing }
            exp_annotations:
              summary: Group billing may have lost messages under rule orders
              description: weir cannot rule out that entries were trimmed before they were read. The status page says why, and how many at most if that is known.
          - exp_labels: { severity: warning, job: j, group: mail }
            exp_annotations:
              summary: Group mail may have lost messages on a stream with no rule
              description: weir cannot rule out that entries were trimmed before they were read. The status page says why, and how many at most if that is known.

  - name: so do a loss with no bound, and streams that are not watched
    interval: 1m
    input_series:
      - { series: 'weir_unbounded_findings_total{job="j",instance="a",rule="orders"}', values: 0x19 1x20 }
      - { series: 'weir_unbounded_findings_total{job="j",instance="b",rule="mail"}', values: _x20 1x20 }
      - { series: 'weir_unwatched_streams{job="j",instance="a"}', values: 0x19 3x5 0x14 }
    alert_rule_test:
      - { alertname: WeirMessagesUnaccounted, eval_time: 19m }
      - { alertname: WeirMessagesUnaccounted, eval_time: 31m }
      - alertname: WeirMessagesUnaccounted
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: j, rule: orders }
            exp_annotations:
              summary: A group may have lost messages under rule orders
              description: &doubt weir cannot rule out that entries were trimmed before they were read. The status page says why, and how many at most if that is known.
          - exp_labels: { severity: warning, job: j, rule: mail }
            exp_annotations: { summary: A group may have lost messages under rule mail, description: *doubt }
          - exp_labels: { severity: warning, job: j }
            exp_annotations: { summary: A group may have lost messages, description: *doubt }

  - name: two sweepers see a stream vanish
    interval: 1m
    input_series:
      - { series: 'weir_vanished_streams_total{job="j",instance="a",rule="orders"}', values: 0x19 1x20 }
      - { series: 'weir_vanished_streams_total{job="j",instance="b",rule="orders"}', values: _x20 1x20 }
    alert_rule_test:
      - { alertname: WeirStreamVanished, eval_time: 19m }
      - { alertname: WeirStreamVanished, eval_time: 31m }
      - { alertname: WeirMessagesLost, eval_time: 20m }
      - alertname: WeirStreamVanished
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: j, rule: orders }
            exp_annotations:
              summary: A stream or a group vanished with unfinished entries under rule orders
              description: Eviction, a TTL, DEL, XGROUP DESTROY or a restart took it. The status page and the log name the stream.

  - name: a pending entry nears the limit
    interval: 1m
    input_series:
      - { series: 'weir_group_pending_ratio{job="j",instance="a",rule="orders",group="billing"}', values: 0.5x9 0.9x10 }
      - { series: 'weir_group_pending_ratio{job="j",instance="b",rule="orders",group="billing"}', values: 0.5x9 0.85x10 }
    alert_rule_test:
      - { alertname: WeirPendingNearLoss, eval_time: 11m }
      - alertname: WeirPendingNearLoss
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: j, rule: orders, group: billing }
            exp_annotations:
              summary: The oldest pending entry of group billing is at 90% of what rule orders retains
              description: Loss starts at 100%. `weir inspect` names the entry and its consumer. Have it acknowledged or claimed, or set protect_unacked.

  - name: the first refusal at maxmemory pages, and so do later ones; other errors do not
    interval: 1m
    input_series:
      - { series: 'weir_xadd_errors_total{job="j",instance="a",rule="orders",code="OOM"}', values: _x20 1x20 }
      - { series: 'weir_xadd_errors_total{job="k",instance="a",rule="orders",code="OOM"}', values: 1x19 7x20 }
      - { series: 'weir_xadd_errors_total{job="j",instance="a",rule="orders",code="WRONGTYPE"}', values: 0+1x40 }
    alert_rule_test:
      - { alertname: WeirWritesRefused, eval_time: 19m }
      - { alertname: WeirWritesRefused, eval_time: 31m }
      - alertname: WeirWritesRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, job: j }
            exp_annotations:
              summary: Redis refuses XADDs from the weirs in j for want of memory
              description: Redis is at maxmemory. `weir plan` shows what can go and what holds it back; or raise maxmemory.
          - exp_labels: { severity: critical, job: k }
            exp_annotations:
              summary: Redis refuses XADDs from the weirs in k for want of memory
              description: Redis is at maxmemory. `weir plan` shows what can go and what holds it back; or raise maxmemory.

  - name: a rule that refuses writes pages, and one that only observes does not
    interval: 1m
    input_series:
      - { series: 'weir_xadd_total{job="j",instance="a",rule="payments",mode="enforce",action="refused"}', values: _x20 1x20 }
      - { series: 'weir_xadd_total{job="j",instance="b",rule="ledger",mode="enforce",action="refused"}', values: 1x19 7x20 }
      - { series: 'weir_xadd_total{job="j",instance="a",rule="trial",mode="observe",action="refused"}', values: 0+1x40 }
      - { series: 'weir_xadd_total{job="j",instance="a",rule="payments",mode="enforce",action="deferred"}', values: 0+1x40 }
    alert_rule_test:
      - { alertname: WeirWritesRefused, eval_time: 19m }
      - { alertname: WeirWritesRefused, eval_time: 31m }
      - alertname: WeirWritesRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, job: j, rule: payments }
            exp_annotations:
              summary: Rule payments refuses XADDs to a stream that is at its hard_maxlen
              description: &full The status page names the stream, and `weir inspect` any group that holds it. Revive the consumers, mend the archive or raise hard_maxlen.
          - exp_labels: { severity: critical, job: j, rule: ledger }
            exp_annotations:
              summary: Rule ledger refuses XADDs to a stream that is at its hard_maxlen
              description: *full

  - name: Redis fills up
    interval: 1m
    input_series:
      - { series: 'weir_redis_memory_ratio{job="j",instance="a"}', values: 0.8x9 0.85x10 }
      - { series: 'weir_redis_memory_ratio{job="j",instance="b"}', values: 0.8x9 0.84x10 }
    alert_rule_test:
      - { alertname: WeirRedisNearlyFull, eval_time: 14m }
      - alertname: WeirRedisNearlyFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: j }
            exp_annotations:
              summary: A primary behind j uses 85% of maxmemory
              description: At 100% Redis refuses writes or evicts keys. weir_stream_bytes shows which rule has the memory.

  - name: a policy can evict streams
    interval: 1m
    input_series:
      - { series: 'weir_redis_evicts_streams{job="j",instance="a"}', values: 1x20 }
      - { series: 'weir_redis_evicts_streams{job="safe",instance="a"}', values: 0x20 }
    alert_rule_test:
      - { alertname: WeirRedisEvictsStreams, eval_time: 14m }
      - alertname: WeirRedisEvictsStreams
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: j }
            exp_annotations:
              summary: A primary behind j can evict any stream
              description: At maxmemory a stream can go whole, with all that its groups have not finished. Set maxmemory-policy to noeviction or a volatile- one.

  - name: a cap is lifted; one that is tightened or only observed does not count
    interval: 1m
    input_series:
      - { series: 'weir_xadd_total{job="j",instance="a",rule="events",mode="enforce",action="loosened"}', values: _x20 500x20 }
      - { series: 'weir_xadd_total{job="j",instance="a",rule="logs",mode="enforce",action="replaced"}', values: 0+9x40 }
      - { series: 'weir_xadd_total{job="j",instance="a",rule="trial",mode="observe",action="loosened"}', values: 0+9x40 }
    alert_rule_test:
      - { alertname: WeirCapLifted, eval_time: 19m }
      - { alertname: WeirCapLifted, eval_time: 31m }
      - alertname: WeirCapLifted
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: j, rule: events }
            exp_annotations:
              summary: Rule events may keep more than a producer asks for
              description: The status page and the log name the producer. Remove its own trim clause, or let that stand as the log advises.

  - name: one weir's journal fails
    interval: 1m
    input_series:
      - { series: 'weir_journal_errors_total{job="j",instance="a"}', values: 0x19 3x20 }
      - { series: 'weir_journal_errors_total{job="j",instance="b"}', values: 0x40 }
    alert_rule_test:
      - { alertname: WeirJournalFailing, eval_time: 19m }
      - { alertname: WeirJournalFailing, eval_time: 31m }
      - alertname: WeirJournalFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: j, instance: a }
            exp_annotations:
              summary: weir on a cannot write its journal
              description: Trimming goes on without a record. The log says why.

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

  - name: one weir's archive fails from 10m to 40m, and is reported once; a blip does not count
    interval: 1m
    input_series:
      - { series: 'weir_archive_errors_total{job="j",instance="a",rule="orders"}', values: 0x9 30+30x30 930x10 }
      - { series: 'weir_archive_errors_total{job="j",instance="a",rule="events"}', values: 0x9 2+2x30 62x10 }
      - { series: 'weir_archive_errors_total{job="j",instance="b",rule="orders"}', values: 0x9 5x41 }
      - { series: 'weir_streams_over_limit{job="j",instance="a",rule="orders",reason="archive"}', values: 0x9 2x35 0x5 }
    alert_rule_test:
      - { alertname: WeirArchiveFailing, eval_time: 14m }
      - alertname: WeirArchiveFailing
        eval_time: 15m
        exp_alerts: &archive-fails
          - exp_labels: { severity: critical, job: j, instance: a }
            exp_annotations:
              summary: weir on a cannot write to the archive
              description: The rules that archive trim nothing short of their ceilings. The status page and the log say why. weir catches up once the store is back.
      - { alertname: WeirArchiveFailing, eval_time: 40m, exp_alerts: *archive-fails }
      - { alertname: WeirArchiveBehind, eval_time: 40m }
      - { alertname: WeirLimitNotMet, eval_time: 40m }
      - { alertname: WeirArchiveFailing, eval_time: 43m }
      - { alertname: WeirArchiveBehind, eval_time: 44m } # it is catching up

  - name: the archive stays behind, with a failed write now and then; a short lag does not count
    interval: 1m
    input_series:
      - { series: 'weir_streams_over_limit{job="j",instance="a",rule="orders",reason="archive"}', values: 2x20 0 }
      - { series: 'weir_streams_over_limit{job="j",instance="b",rule="orders",reason="archive"}', values: 2x20 0 }
      - { series: 'weir_streams_over_limit{job="j",instance="a",rule="events",reason="archive"}', values: 1x10 0x10 }
      - { series: 'weir_streams_over_limit{job="j",instance="a",rule="jobs",reason="unacked"}', values: 1x21 }
      - { series: 'weir_archive_errors_total{job="j",instance="a",rule="orders"}', values: 0x5 1x6 2x8 }
    alert_rule_test:
      - { alertname: WeirArchiveBehind, eval_time: 14m }
      - alertname: WeirArchiveBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: j, rule: orders }
            exp_annotations:
              summary: Rule orders has 2 stream(s) over its limit, waiting for the archive
              description: Entries fall due faster than they are copied. The status page names the streams. Look at the store's speed and the sweeper's commands_per_second.
      - { alertname: WeirArchiveBehind, eval_time: 21m }

  - name: a ceiling drops entries with no copy, also before the first scrape
    interval: 1m
    input_series:
      - { series: 'weir_unarchived_entries_total{job="j",instance="a",rule="orders"}', values: 1x19 40x20 }
      - { series: 'weir_unarchived_entries_total{job="j",instance="b",rule="orders"}', values: 0x19 40x20 }
      - { series: 'weir_unarchived_entries_total{job="j",instance="a",rule="events"}', values: _x20 7x20 }
      - { series: 'weir_unarchived_entries_total{job="j",instance="a",rule="healthy"}', values: _x20 0x20 }
    alert_rule_test:
      - { alertname: WeirEntriesUnarchived, eval_time: 19m }
      - { alertname: WeirEntriesUnarchived, eval_time: 31m }
      - alertname: WeirEntriesUnarchived
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, job: j, rule: orders }
            exp_annotations:
              summary: The ceiling of rule orders dropped entries that the archive does not have
              description: &no-copy The log names a stream, and `weir archive list KEY` shows its gaps. Mend the archive, raise the ceiling or set on_full = "refuse".
          - exp_labels: { severity: critical, job: j, rule: events }
            exp_annotations:
              summary: The ceiling of rule events dropped entries that the archive does not have
              description: *no-copy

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
              description: Idle streams, those written from Lua and those that only the sweeper trims may be growing. See weir_sweep_errors_total and the log.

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
              summary: weir on a cannot use Redis
              description: A primary is down or still loading its data. The status page shows the node and its last error.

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
