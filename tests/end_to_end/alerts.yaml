# For `promtool test rules`. Two web pods report each series.
rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'vcweb_report_timestamp_seconds{pod="a"}', values: 0+60x10 600+0x10}
      - {series: 'vcweb_report_timestamp_seconds{pod="b"}', values: 0+60x10 600+0x10}
      - {series: 'vcweb_queue_budget_hours{pod="a", queue_name="ml", resource="cpu"}', values: 10+0x20}
      - {series: 'vcweb_queue_budget_hours{pod="b", queue_name="ml", resource="cpu"}', values: 10+0x20}
      - {series: 'vcweb_queue_budget_spent_hours{pod="a", queue_name="ml", resource="cpu"}', values: 0+1x20}
      - {series: 'vcweb_queue_budget_spent_hours{pod="b", queue_name="ml", resource="cpu"}', values: 0+1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: VcwebNotReporting, exp_alerts: []}
      - {eval_time: 10m, alertname: VcwebBudgetSpent, exp_alerts: []}
      - eval_time: 15m
        alertname: VcwebNotReporting
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker leads, it cannot see the cluster, or it cannot write to the database.
      - eval_time: 15m
        alertname: VcwebBudgetSpent
        exp_alerts:
          - exp_labels: {severity: info, queue_name: ml, resource: cpu}
            exp_annotations: {summary: ml has spent its budget of cpu.}
