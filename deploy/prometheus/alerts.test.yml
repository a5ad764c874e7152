# Run with: promtool test rules alerts.test.yml. Samples are a minute apart, from time 0.
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: producers that all follow have no leader
    interval: 1m
    input_series:
      - { series: 'stride_leader{instance="a"}', values: 1x4 0x10 }
      - { series: 'stride_leader{instance="b"}', values: 0x15 }
    alert_rule_test:
      - { alertname: StrideNoLeader, eval_time: 4m }
      - alertname: StrideNoLeader
        eval_time: 8m
        exp_alerts: &no_leader
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No producer leads, so no job fires and no range is handed out.
              description: Check that a producer is running, and that it can write to the store.

  - name: no producer at all is no leader, and is not blamed on consumers
    interval: 1m
    input_series:
      - { series: 'stride_leader{instance="a"}', values: 1x2 stale }
    alert_rule_test:
      - { alertname: StrideNoLeader, eval_time: 6m, exp_alerts: *no_leader }
      - { alertname: StrideNoConsumer, eval_time: 10m }

  - name: a change of leader is quiet
    interval: 1m
    input_series:
      - { series: 'stride_leader{instance="a"}', values: 1x4 stale }
      - { series: 'stride_leader{instance="b"}', values: 0x5 1x10 }
    alert_rule_test:
      - { alertname: StrideNoLeader, eval_time: 5m }
      - { alertname: StrideNoLeader, eval_time: 8m }

  - name: only the pool that lost its consumers fires
    interval: 1m
    input_series:
      - { series: stride_leader, values: 1x20 }
      - { series: 'stride_consumers{pool="default"}', values: 3x4 0 0 3x13 }
      - { series: 'stride_consumers{pool="reports"}', values: 2x4 0x15 }
    alert_rule_test:
      - { alertname: StrideNoConsumer, eval_time: 6m }
      - alertname: StrideNoConsumer
        eval_time: 11m
        exp_alerts: &no_consumer
          - exp_labels: { severity: critical, pool: reports }
            exp_annotations:
              summary: Pool reports has no consumer.
              description: &start_one Start one, or see in its log why it left. `stride nodes` lists the members.

  - name: work for a pool that never had a consumer fires
    interval: 1m
    input_series:
      - { series: stride_leader, values: 1x10 }
      - { series: 'stride_ranges{pool="reports",state="pending"}', values: 8x10 }
    alert_rule_test:
      - { alertname: StrideNoConsumer, eval_time: 6m, exp_alerts: *no_consumer }

  - name: a leader that knows of no pool fires
    interval: 1m
    input_series:
      - { series: stride_leader, values: 1x10 }
    alert_rule_test:
      - alertname: StrideNoConsumer
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: The cluster has no consumer., description: *start_one }

  - name: only a fire time that stays in the past is missed
    interval: 1m
    input_series:
      - { series: 'stride_next_fire_timestamp_seconds{job_name="settle"}', values: 120x20 }
      - { series: 'stride_next_fire_timestamp_seconds{job_name="minutely"}', values: 60+60x20 }
      - { series: 'stride_next_fire_timestamp_seconds{job_name="nightly"}', values: 86400x20 }
    alert_rule_test:
      - { alertname: StrideRunMissed, eval_time: 6m }
      - alertname: StrideRunMissed
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job_name: settle }
            exp_annotations:
              summary: Job settle is over five minutes late to fire.
              description: See the leader's log, and `stride jobs`.

  - name: a run that stands still is stuck, through a change of leader
    interval: 1m
    input_series:
      - { series: 'stride_run_stalled{job_name="settle",instance="a"}', values: 0x4 1x15 stale }
      - { series: 'stride_run_stalled{job_name="settle",instance="b"}', values: _x21 1x20 }
      - { series: 'stride_runs_total{job_name="settle",state="skipped"}', values: 0+1x40 }
    alert_rule_test:
      - { alertname: StrideRunStuck, eval_time: 25m }
      - alertname: StrideRunStuck
        eval_time: 36m
        exp_alerts:
          - exp_labels: { severity: warning, job_name: settle }
            exp_annotations:
              summary: A run of settle has made no progress for over 25 minutes.
              description: No limit holds it. `stride status RUN` says what it waits on.

  - name: a run that moves now and then, or has ended, is not stuck
    interval: 1m
    input_series:
      - { series: 'stride_run_stalled{job_name="slow"}', values: 1x19 0 1x20 }
      - { series: 'stride_run_stalled{job_name="ended"}', values: 1x10 stale }
    alert_rule_test:
      - { alertname: StrideRunStuck, eval_time: 40m }

  - name: a failure fires for fifteen minutes, and a success never
    interval: 1m
    input_series:
      - { series: 'stride_runs_total{job_name="settle",state="failed"}', values: 0x19 1x30 }
      - { series: 'stride_runs_total{job_name="report",state="failed"}', values: 0x50 }
      - { series: 'stride_runs_total{job_name="report",state="succeeded"}', values: 0+1x50 }
    alert_rule_test:
      - { alertname: StrideRunFailed, eval_time: 19m }
      - alertname: StrideRunFailed
        eval_time: 20m
        exp_alerts: &failed
          - exp_labels: { severity: warning, job_name: settle }
            exp_annotations:
              summary: A run of settle failed in the last 15 minutes.
              description: '`stride status RUN` has the errors; `stride retry RUN` redoes what did not commit.'
      - { alertname: StrideRunFailed, eval_time: 33m, exp_alerts: *failed }
      - { alertname: StrideRunFailed, eval_time: 36m }

  - name: a failure fires though no scrape saw the counter at zero
    interval: 1m
    input_series:
      - { series: 'up{instance="a"}', values: 1x50 }
      - { series: 'stride_runs_total{instance="a",job_name="settle",state="failed"}', values: _x20 1x30 }
    alert_rule_test:
      - { alertname: StrideRunFailed, eval_time: 20m, exp_alerts: *failed }
      - { alertname: StrideRunFailed, eval_time: 36m }

  - name: a failure fires though a restart left the counter at its old value
    interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{instance="a"}', values: 0x29 1790x20 }
      - { series: 'stride_runs_total{instance="a",job_name="settle",state="failed"}', values: 1x50 }
    alert_rule_test:
      - { alertname: StrideRunFailed, eval_time: 29m }
      - { alertname: StrideRunFailed, eval_time: 30m, exp_alerts: *failed }
      - { alertname: StrideRunFailed, eval_time: 46m }

  - name: a failed scrape does not bring an old failure back
    interval: 1m
    input_series:
      - { series: 'up{instance="a"}', values: 1x19 0 1x30 }
      - { series: 'stride_runs_total{instance="a",job_name="settle",state="failed"}', values: 1x19 stale 1x30 }
    alert_rule_test:
      - { alertname: StrideRunFailed, eval_time: 21m }
      - { alertname: StrideRunFailed, eval_time: 35m }
