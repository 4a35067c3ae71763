# Prometheus alert rules. Every web pod reports the same figures, so each rule takes one of them.
groups:
  - name: vcweb
    rules:
      - alert: VcwebNotReporting
        expr: time() - max(vcweb_report_timestamp_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker leads, it cannot see the cluster, or it cannot write to the database."
      - alert: VcwebNotScraped
        expr: absent(vcweb_session_failures_total)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The web processes or the database are down. Scheduling may be well."
      - alert: VcwebVolcanoRunning
        expr: max(vcweb_volcano_running) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Volcano runs beside vcweb. Both place pods and restart Jobs, so stop one."
      - alert: VcwebSessionsFailing
        expr: max(increase(vcweb_session_failures_total[10m])) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Sessions keep failing, so nothing may be scheduled. The log has the traceback."
      - alert: VcwebObjectsSetAside
        expr: max(vcweb_set_aside_objects) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Sessions failed on some objects, and go on without them. The overview names them."
      - alert: VcwebLedgerRepaired
        expr: max(increase(vcweb_ledger_repairs_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The ledger was wrong, and was rebuilt. That is a bug; the log names the objects."
      - alert: VcwebConfigurationRefused
        expr: max(vcweb_configuration_refused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An edit of the configuration is not in force. Every page says why."
      - alert: VcwebMissingPermissions
        expr: max(vcweb_missing_permissions) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The role is out of date, and something is switched off. The overview says what."
      - alert: VcwebClockWrong
        expr: max(vcweb_clock_wrong) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A clock is wrong. Every page says which."
      - alert: VcwebSlowWrites
        expr: max by (namespace) (vcweb_slow_write_seconds) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Writes in {{ $labels.namespace }} are slow, so its jobs start late. Check its admission webhooks."
      - alert: VcwebSlowSessions
        expr: histogram_quantile(0.99, max by (le) (rate(vcweb_session_duration_seconds_bucket[10m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Sessions take over 5 seconds, so jobs start late."
      - alert: VcwebJobsNeedAnOperator
        expr: max by (queue_name, cause) (vcweb_waiting_groups{cause=~"BindRefused|QueueInvalid|ActionMissing"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Jobs in {{ $labels.queue_name }} wait for {{ $labels.cause }}, which waiting will not cure."
      - alert: VcwebLongWait
        expr: max by (queue_name) (vcweb_queue_longest_wait_seconds{queue_name!="root"}) > 4 * 86400
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "A job in {{ $labels.queue_name }} has waited for over four days."
      - alert: VcwebBudgetRunningOut
        expr: min by (queue_name, resource) (vcweb_queue_budget_runs_out_timestamp_seconds) - time() < 2 * 86400
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.queue_name }} will have spent its budget of {{ $labels.resource }} within two days."
      - alert: VcwebBudgetSpent
        expr: min by (queue_name, resource) (vcweb_queue_budget_hours - vcweb_queue_budget_spent_hours) <= 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.queue_name }} has spent its budget of {{ $labels.resource }}."
