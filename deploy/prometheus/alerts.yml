# These rules watch one cluster. Where a Prometheus scrapes several, copy them for each, with a label matcher.
# They aggregate `instance` away, so that an alert outlives a change of leader.
groups:
  - name: stride
    rules:
      - alert: StrideNoLeader
        expr: max(stride_leader) == 0 or absent(stride_leader)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No producer leads, so no job fires and no range is handed out.
          description: Check that a producer is running, and that it can write to the store.

      - alert: StrideStoreDown
        expr: max(stride_store_up) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No producer can write to the store.
          description: Their logs say why. It may be down, full, or a standby.

      # The clauses: a pool is empty; a pool that has never had a consumer has work; there is no pool.
      # Keep only the second if pools scale to zero.
      - alert: StrideNoConsumer
        expr: |
          max by (pool) (stride_consumers) == 0
          or (sum by (pool) (stride_ranges) > 0 unless on (pool) stride_consumers > 0)
          or (max(stride_leader) == 1 unless on () (stride_consumers or stride_ranges > 0))
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ with $labels.pool }}Pool {{ . }}{{ else }}The cluster{{ end }} has no consumer.'
          description: Start one, or see in its log why it left. `stride nodes` lists the members.

      - alert: StrideRunMissed
        expr: time() - max by (job_name) (stride_next_fire_timestamp_seconds) > 300
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Job {{ $labels.job_name }} is over five minutes late to fire.
          description: See the leader's log, and `stride jobs`.

      - alert: StrideConsumerFailing
        expr: max by (node, job_name) (stride_consumer_failing) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Consumer {{ $labels.node }} fails at {{ $labels.job_name }} where others do not, and is passed over.
          description: '`stride nodes` has its error.'

      - alert: StrideRunDoubted
        expr: max by (job_name) (stride_run_doubted) == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A run of {{ $labels.job_name }} has paused by itself, and needs a person.
          description: '`stride status RUN` says what to look at.'

      - alert: StrideRunStuck
        expr: max by (job_name) (stride_run_stalled) == 1
        for: 25m
        labels:
          severity: warning
        annotations:
          summary: A run of {{ $labels.job_name }} has made no progress for over 25 minutes.
          description: No limit holds it. `stride status RUN` says what it waits on.

      # A run can fail before any scrape has seen its counter at 0, which increase() misses. So this also
      # fires for a series that is new, unless a failed scrape hid it, and for one in a new process.
      - alert: StrideRunFailed
        expr: |
          max by (job_name) (
            increase(stride_runs_total{state="failed"}[15m]) > 0
            or (
              stride_runs_total{state="failed"} > 0
              unless stride_runs_total{state="failed"} offset 15m
              unless on (job, instance) up offset 15m == 0
            )
            or (
              stride_runs_total{state="failed"} > 0
              and on (job, instance) time() - process_start_time_seconds < 900
            )
          )
        labels:
          severity: warning
        annotations:
          summary: A run of {{ $labels.job_name }} failed in the last 15 minutes.
          description: '`stride status RUN` has the errors; `stride retry RUN` redoes what did not commit.'

      - alert: StrideRunPartial
        expr: |
          max by (job_name) (
            increase(stride_runs_total{state="partial"}[15m]) > 0
            or (
              stride_runs_total{state="partial"} > 0
              unless stride_runs_total{state="partial"} offset 15m
              unless on (job, instance) up offset 15m == 0
            )
            or (
              stride_runs_total{state="partial"} > 0
              and on (job, instance) time() - process_start_time_seconds < 900
            )
          )
        labels:
          severity: warning
        annotations:
          summary: A run of {{ $labels.job_name }} ended with keys skipped in the last 15 minutes.
          description: '`stride skipped RUN` lists them; mend the rows, and `stride retry RUN`.'

      - alert: StrideFiringDropped
        expr: |
          max by (job_name) (
            increase(stride_firings_dropped_total[15m]) > 0
            or (
              stride_firings_dropped_total > 0
              unless stride_firings_dropped_total offset 15m
              unless on (job, instance) up offset 15m == 0
            )
            or (
              stride_firings_dropped_total > 0
              and on (job, instance) time() - process_start_time_seconds < 900
            )
          )
        labels:
          severity: warning
        annotations:
          summary: A firing of {{ $labels.job_name }} was dropped in the last 15 minutes.
          description: '`stride runs JOB` says why; `stride backfill` makes it up.'
