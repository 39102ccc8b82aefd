rule_files: [../../docs/health-rules.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'gputui_gpu_health_problem{hostname="a", gpu="0", kind="xid", severity="notice", action="restart the job"}'
        values: 1x60
      - series: 'gputui_gpu_health_problem{hostname="a", gpu="1", kind="remap", severity="critical", action="reset the GPU"}'
        values: _x5 1x10 stale
      - series: 'gputui_gpu_health_problem{hostname="a", gpu="2", kind="pcie", severity="warning", action="call the vendor"}'
        values: 1x60
      - series: 'gputui_gpu_health{hostname="a", gpu="3", status="unknown"}'
        values: 1x60
      - series: 'gputui_gpu_thermal_slowdown_seconds_total{hostname="a", gpu="0"}'
        values: 9000x60
      - series: 'gputui_gpu_thermal_slowdown_seconds_total{hostname="a", gpu="1"}'
        values: 0+30x60
      - series: 'up{job="gputui", instance="a:5000"}'
        values: 1x20 0x40
    alert_rule_test:
      - {eval_time: 4m, alertname: GpuUnfit}
      - eval_time: 8m
        alertname: GpuUnfit
        exp_alerts:
          - exp_labels: {hostname: a, gpu: "1", kind: remap, severity: critical, action: reset the GPU}
            exp_annotations: {summary: "a GPU 1 (remap): reset the GPU"}
      - {eval_time: 20m, alertname: GpuUnfit}
      - {eval_time: 5m, alertname: GpuDegraded}
      - eval_time: 11m
        alertname: GpuDegraded
        exp_alerts:
          - exp_labels: {hostname: a, gpu: "2", kind: pcie, severity: warning, action: call the vendor}
            exp_annotations: {summary: "a GPU 2 (pcie): call the vendor"}
      - eval_time: 16m
        alertname: GpuUnchecked
        exp_alerts:
          - exp_labels: {hostname: a, gpu: "3", status: unknown, severity: warning}
            exp_annotations: {summary: a GPU 3 cannot be checked}
      - eval_time: 40m
        alertname: GpuSlowedByHeat
        exp_alerts:
          - exp_labels: {hostname: a, gpu: "1", severity: warning}
            exp_annotations: {summary: a GPU 1 slows down to stay cool}
      - {eval_time: 20m, alertname: GputuiSilent}
      - eval_time: 30m
        alertname: GputuiSilent
        exp_alerts:
          - exp_labels: {job: gputui, instance: "a:5000", severity: critical}
            exp_annotations: {summary: "a:5000 sends no readings"}
