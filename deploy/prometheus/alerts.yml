# Rules about runs look back over five minutes, so that a restart of the server does not resolve
# their alerts and raise them anew.
groups:
  - name: optatlas-runs
    rules:
      - alert: OptatlasRunNotRecovering
        expr: |
          last_over_time(optatlas_run_info[5m])
            and on (job, instance, run) last_over_time(optatlas_run_trouble[5m]) > 0
            and on (job, instance, run) (
              last_over_time(optatlas_run_unrecovered_events[5m]) > 0
                or last_over_time(optatlas_run_phase{phase="diverged"}[5m])
            )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.run }} has diverged or is not recovering."
      - alert: OptatlasRunFailed
        expr: |
          last_over_time(optatlas_run_info[5m])
            and on (job, instance, run) last_over_time(optatlas_run_status{status="failed"}[5m])
            unless on (job, instance, run) optatlas_run_status{status!="failed"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.run }} failed."
      - alert: OptatlasRunStalled
        expr: |
          last_over_time(optatlas_run_info[5m])
            and on (job, instance, run) last_over_time(optatlas_run_status{status="stalled"}[5m])
            unless on (job, instance, run) optatlas_run_status{status!="stalled"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} has been silent for much longer than is usual for it."
      - alert: OptatlasRunLosesPoints
        expr: |
          last_over_time(optatlas_run_info[5m])
            and ignoring (page) (
              increase(optatlas_run_dropped_points_total[15m])
                + increase(optatlas_run_rejected_records_total[15m]) > 0
            )
        labels: {severity: warning}
        annotations:
          summary: "Points of {{ $labels.run }} are being dropped or rejected."

  - name: optatlas-service
    rules:
      - alert: OptatlasDown
        expr: up{job="optatlas"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Its runs wait on their journals, unwatched."
      - alert: OptatlasCannotWrite
        expr: optatlas_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its database. Look at its disk and its log."
      - alert: OptatlasIngestSlow
        expr: histogram_quantile(0.9, rate(optatlas_ingest_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over a second to commit what it receives."
      - alert: OptatlasAtLimit
        expr: rate(optatlas_rejections_total{reason="limit"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing calls because it is at one of its limits."
