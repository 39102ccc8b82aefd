# Alerting rules for `gputui serve`. Name this file under rule_files in prometheus.yml.
groups:
  - name: gputui
    rules:
      - alert: GpuUnfit
        expr: gputui_gpu_health_problem{severity="critical"} == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.hostname }} GPU {{ $labels.gpu }} ({{ $labels.kind }}): {{ $labels.action }}"
      - alert: GpuDegraded
        expr: gputui_gpu_health_problem{severity="warning"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.hostname }} GPU {{ $labels.gpu }} ({{ $labels.kind }}): {{ $labels.action }}"
      - alert: GpuUnchecked
        expr: gputui_gpu_health{status="unknown"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.hostname }} GPU {{ $labels.gpu }} cannot be checked"
      - alert: GpuSlowedByHeat
        expr: rate(gputui_gpu_thermal_slowdown_seconds_total[30m]) > 0.25
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.hostname }} GPU {{ $labels.gpu }} slows down to stay cool"
      - alert: GputuiSilent
        expr: up{job="gputui"} == 0 or time() - gputui_sample_timestamp_seconds > 300
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} sends no readings"
