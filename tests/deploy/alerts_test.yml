# promtool test rules alerts_test.yml
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a harmed run alerts through a restart of the server, until it is rolled back
    interval: 1m
    input_series:
      - {series: 'optatlas_run_info{run="a",page="p"}', values: 1x5 stale _ 1x9}
      - {series: 'optatlas_run_unrecovered_events{run="a"}', values: 0 0 1x3 stale _ 1 1 0x7}
      - {series: 'optatlas_run_trouble{run="a"}', values: 0 0 2x3 stale _ 2 2 0x7}
    alert_rule_test:
      - {eval_time: 2m, alertname: OptatlasRunNotRecovering}
      - eval_time: 7m
        alertname: OptatlasRunNotRecovering
        exp_alerts: &harmed
          - exp_labels: {severity: critical, run: a, page: p}
            exp_annotations: {summary: a has diverged or is not recovering.}
      - {eval_time: 10m, alertname: OptatlasRunNotRecovering}

  - name: a diverged run alerts, unless it was pruned; an open event does not
    interval: 1m
    input_series:
      - {series: 'optatlas_run_info{run="a",page="p"}', values: 1x5}
      - {series: 'optatlas_run_phase{run="a",phase="diverged"}', values: 1x5}
      - {series: 'optatlas_run_trouble{run="a"}', values: 2x5}
      - {series: 'optatlas_run_info{run="pruned"}', values: 1x5}
      - {series: 'optatlas_run_phase{run="pruned",phase="diverged"}', values: 1x5}
      - {series: 'optatlas_run_trouble{run="pruned"}', values: 0x5}
      - {series: 'optatlas_run_info{run="spiked"}', values: 1x5}
      - {series: 'optatlas_run_unrecovered_events{run="spiked"}', values: 0x5}
      - {series: 'optatlas_run_trouble{run="spiked"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 5m, alertname: OptatlasRunNotRecovering, exp_alerts: *harmed}

  - name: a stalled or failed run alerts until it runs again
    interval: 1m
    input_series:
      - {series: 'optatlas_run_info{run="a"}', values: 1x4 stale 1x8}
      - {series: 'optatlas_run_status{run="a",status="stalled"}', values: 1x4 stale}
      - {series: 'optatlas_run_status{run="a",status="failed"}', values: _x6 1 1 stale}
      - {series: 'optatlas_run_status{run="a",status="running"}', values: _x8 1x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: OptatlasRunStalled
        exp_alerts:
          - exp_labels: {severity: warning, run: a}
            exp_annotations: {summary: a has been silent for much longer than is usual for it.}
      - {eval_time: 6m, alertname: OptatlasRunStalled}
      - eval_time: 7m
        alertname: OptatlasRunFailed
        exp_alerts:
          - exp_labels: {severity: critical, run: a}
            exp_annotations: {summary: a failed.}
      - {eval_time: 8m, alertname: OptatlasRunFailed}

  - name: lost points alert for a while
    interval: 1m
    input_series:
      - {series: 'optatlas_run_info{run="a",page="p"}', values: 1x30}
      - {series: 'optatlas_run_dropped_points_total{run="a"}', values: 0x4 9x25}
      - {series: 'optatlas_run_rejected_records_total{run="a"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: OptatlasRunLosesPoints}
      - eval_time: 6m
        alertname: OptatlasRunLosesPoints
        exp_alerts:
          - exp_labels: {severity: warning, run: a, page: p}
            exp_annotations: {summary: Points of a are being dropped or rejected.}
      - {eval_time: 25m, alertname: OptatlasRunLosesPoints}

  - name: the service alerts only on trouble that lasts
    interval: 1m
    input_series:
      - {series: 'up{job="optatlas",instance="s"}', values: 1 0 1 0x15}
      - {series: 'optatlas_healthy{instance="s"}', values: 0 1 1 0x15}
      - {series: 'optatlas_ingest_duration_seconds_bucket{instance="s",le="1"}', values: 0+5x18}
      - {series: 'optatlas_ingest_duration_seconds_bucket{instance="s",le="5"}', values: 0+9x18}
      - {series: 'optatlas_ingest_duration_seconds_bucket{instance="s",le="+Inf"}', values: 0+9x18}
      - {series: 'optatlas_rejections_total{instance="s",reason="limit"}', values: 0+1x18}
      - {series: 'optatlas_rejections_total{instance="s",reason="token"}', values: 0+1x18}
    alert_rule_test:
      - {eval_time: 1m, alertname: OptatlasDown}
      - {eval_time: 0m, alertname: OptatlasCannotWrite}
      - {eval_time: 5m, alertname: OptatlasIngestSlow}
      - {eval_time: 5m, alertname: OptatlasAtLimit}
      - eval_time: 15m
        alertname: OptatlasDown
        exp_alerts:
          - exp_labels: {severity: critical, job: optatlas, instance: s}
            exp_annotations:
              summary: s does not answer. Its runs wait on their journals, unwatched.
      - eval_time: 15m
        alertname: OptatlasCannotWrite
        exp_alerts:
          - exp_labels: {severity: critical, instance: s}
            exp_annotations: {summary: s cannot write its database. Look at its disk and its log.}
      - eval_time: 15m
        alertname: OptatlasIngestSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: s}
            exp_annotations: {summary: s takes over a second to commit what it receives.}
      - eval_time: 15m
        alertname: OptatlasAtLimit
        exp_alerts:
          - exp_labels: {severity: warning, instance: s, reason: limit}
            exp_annotations: {summary: s keeps refusing calls because it is at one of its limits.}
