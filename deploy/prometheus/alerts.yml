# Alert rules for weir. Give the weirs in front of one Redis one `job`, and no
# other weir that job: the rules compare and merge weirs within a job.
groups:
  - name: weir
    rules:
      # A loss counter can first appear above zero, which increase() does not see;
      # each `unless` catches that first loss. These four can tell of the same entry, so they are never added up.
      - alert: WeirMessagesLost
        expr: |
          group by (job, rule, group) (
               increase(weir_xautoclaim_deleted_total[10m]) > 0
            or increase(weir_unread_trimmed_entries_total[10m]) > 0
            or increase(weir_pending_trimmed_entries_total[10m]) > 0
            or increase(weir_nil_entries_total[10m]) > 0
            or (weir_xautoclaim_deleted_total > 0 unless weir_xautoclaim_deleted_total offset 10m)
            or (weir_unread_trimmed_entries_total > 0 unless weir_unread_trimmed_entries_total offset 10m)
            or (weir_pending_trimmed_entries_total > 0 unless weir_pending_trimmed_entries_total offset 10m)
            or (weir_nil_entries_total > 0 unless weir_nil_entries_total offset 10m)
          )
        labels:
          severity: critical
        annotations:
          summary: Group {{ $labels.group }} lost messages {{ with $labels.rule }}under rule {{ . }}{{ else }}on a stream with no rule{{ end }}
          description: The status page and the log name the stream. Revive the consumers, raise the limit or set protect_unacked. If the rule archives, try `weir archive restore`.

      # Neither this nor the next pages: the one is no proof, and the other may have been meant.
      # An unbounded finding names no group, and unwatched streams no rule either.
      - alert: WeirMessagesUnaccounted
        expr: |
          group by (job, rule, group) (
               increase(weir_unaccounted_entries_total[10m]) > 0
            or (weir_unaccounted_entries_total > 0 unless weir_unaccounted_entries_total offset 10m)
            or increase(weir_unbounded_findings_total[10m]) > 0
            or (weir_unbounded_findings_total > 0 unless weir_unbounded_findings_total offset 10m)
            or weir_unwatched_streams > 0
          )
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ with $labels.group }}Group {{ . }}{{ else }}A group{{ end }} may have lost messages
            {{- with $labels.rule }} under rule {{ . }}{{ else }}{{ if $labels.group }} on a stream with no rule{{ end }}{{ end }}
          description: weir cannot rule out that entries were trimmed before they were read. The status page says why, and how many at most if that is known.

      - alert: WeirStreamVanished
        expr: |
          group by (job, rule) (
               increase(weir_vanished_streams_total[10m]) > 0
            or (weir_vanished_streams_total > 0 unless weir_vanished_streams_total offset 10m)
          )
        labels:
          severity: warning
        annotations:
          summary: A stream or a group vanished with unfinished entries {{ with $labels.rule }}under rule {{ . }}{{ else }}under no rule{{ end }}
          description: Eviction, a TTL, DEL, XGROUP DESTROY or a restart took it. The status page and the log name the stream.

      - alert: WeirGroupNearLoss
        expr: max by (job, rule, group) (weir_group_backlog_ratio) >= 0.8
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Group {{ $labels.group }} is behind by {{ $value | humanizePercentage }} of what rule {{ $labels.rule }} retains
          description: Loss starts at 100%. Add consumers or raise the limit.

      - alert: WeirPendingNearLoss
        expr: max by (job, rule, group) (weir_group_pending_ratio) >= 0.8
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The oldest pending entry of group {{ $labels.group }} is at {{ $value | humanizePercentage }} of what rule {{ $labels.rule }} retains
          description: Loss starts at 100%. `weir inspect` names the entry and its consumer. Have it acknowledged or claimed, or set protect_unacked.

      # Redis refuses for want of memory, and that alert has no rule. weir refuses at a rule's hard_maxlen.
      - alert: WeirWritesRefused
        expr: |
          group by (job) (
               increase(weir_xadd_errors_total{code="OOM"}[10m]) > 0
            or (weir_xadd_errors_total{code="OOM"} > 0 unless weir_xadd_errors_total{code="OOM"} offset 10m)
          )
          or group by (job, rule) (
               increase(weir_xadd_total{mode="enforce", action="refused"}[10m]) > 0
            or (weir_xadd_total{mode="enforce", action="refused"} > 0 unless weir_xadd_total{mode="enforce", action="refused"} offset 10m)
          )
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ with $labels.rule }}Rule {{ . }} refuses XADDs to a stream that is at its hard_maxlen
            {{- else }}Redis refuses XADDs from the weirs in {{ $labels.job }} for want of memory{{ end }}
          description: >-
            {{ if $labels.rule }}The status page names the stream, and `weir inspect` any group that holds it. Revive the consumers, mend the archive or raise hard_maxlen.
            {{- else }}Redis is at maxmemory. `weir plan` shows what can go and what holds it back; or raise maxmemory.{{ end }}

      - alert: WeirRedisNearlyFull
        expr: max by (job) (weir_redis_memory_ratio) > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A primary behind {{ $labels.job }} uses {{ $value | humanizePercentage }} of maxmemory
          description: At 100% Redis refuses writes or evicts keys. weir_stream_bytes shows which rule has the memory.

      - alert: WeirRedisEvictsStreams
        expr: max by (job) (weir_redis_evicts_streams) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A primary behind {{ $labels.job }} can evict any stream
          description: At maxmemory a stream can go whole, with all that its groups have not finished. Set maxmemory-policy to noeviction or a volatile- one.

      - alert: WeirCapLifted
        expr: |
          group by (job, rule) (
               increase(weir_xadd_total{mode="enforce", action="loosened"}[10m]) > 0
            or (weir_xadd_total{mode="enforce", action="loosened"} > 0 unless weir_xadd_total{mode="enforce", action="loosened"} offset 10m)
          )
        labels:
          severity: warning
        annotations:
          summary: Rule {{ $labels.rule }} may keep more than a producer asks for
          description: The status page and the log name the producer. Remove its own trim clause, or let that stand as the log advises.

      # An observed rule is not meant to hold, and a stream that only its groups keep from expiring may be healthy.
      # The archive has alerts of its own.
      - alert: WeirLimitNotMet
        expr: max by (job, rule, reason) (weir_streams_over_limit{reason!~"observe|has_groups|readers_unseen|watching|archive"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Rule {{ $labels.rule }} has {{ $value }} stream(s) over its limit ({{ $labels.reason }})
          description: The status page and the log name the streams and what blocks the trim.

      # weir keeps trying while entries are due. The window is shorter than `for`, so that one failed write does not page.
      - alert: WeirArchiveFailing
        expr: group by (job, instance) (increase(weir_archive_errors_total[3m]) > 0)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: weir on {{ $labels.instance }} cannot write to the archive
          description: The rules that archive trim nothing short of their ceilings. The status page and the log say why. weir catches up once the store is back.

      - alert: WeirArchiveBehind
        expr: |
          max by (job, rule) (weir_streams_over_limit{reason="archive"}) > 0
          unless on (job) ALERTS{alertname="WeirArchiveFailing", alertstate="firing"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Rule {{ $labels.rule }} has {{ $value }} stream(s) over its limit, waiting for the archive
          description: Entries fall due faster than they are copied. The status page names the streams. Look at the store's speed and the sweeper's commands_per_second.

      - alert: WeirEntriesUnarchived
        expr: |
          group by (job, rule) (
               increase(weir_unarchived_entries_total[10m]) > 0
            or (weir_unarchived_entries_total > 0 unless weir_unarchived_entries_total offset 10m)
          )
        labels:
          severity: critical
        annotations:
          summary: The ceiling of rule {{ $labels.rule }} dropped entries that the archive does not have
          description: The log names a stream, and `weir archive list KEY` shows its gaps. Mend the archive, raise the ceiling or set on_full = "refuse".

      - alert: WeirRuleSuspended
        expr: weir_rule_active == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Rule {{ $labels.rule }} is suspended on {{ $labels.instance }}
          description: Its streams can grow without limit. `weir check --connect` names what is missing.

      # One working sweeper is enough. Looking back keeps the alert alive when the only one is gone.
      - alert: WeirSweeperStalled
        expr: time() - max by (job) (max_over_time(weir_sweep_last_success_timestamp_seconds[6h])) > 15 * 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No weir in {{ $labels.job }} has finished a sweep for 15 minutes
          description: Idle streams, those written from Lua and those that only the sweeper trims may be growing. See weir_sweep_errors_total and the log.

      - alert: WeirRulesDiffer
        expr: count by (job) (group by (job, hash) (weir_config_info)) > 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The weirs in {{ $labels.job }} run {{ $value }} different sets of rules
          description: The tightest of them decides what is kept. weir_config_info shows which weir has which.

      - alert: WeirUpstreamDown
        expr: weir_upstream_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: weir on {{ $labels.instance }} cannot use Redis
          description: A primary is down or still loading its data. The status page shows the node and its last error.

      - alert: WeirJournalFailing
        expr: |
          group by (job, instance) (
               increase(weir_journal_errors_total[10m]) > 0
            or (weir_journal_errors_total > 0 unless weir_journal_errors_total offset 10m)
          )
        labels:
          severity: warning
        annotations:
          summary: weir on {{ $labels.instance }} cannot write its journal
          description: Trimming goes on without a record. The log says why.

      - alert: WeirReloadFailed
        expr: weir_config_last_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: weir on {{ $labels.instance }} refused its new configuration
          description: The old rules stay in force, but a restart would read the new file. The log says what is wrong.
