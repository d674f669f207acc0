# Example Prometheus rules for the job's metrics (set metrics.port). They expect the scrape job to
# be named fraud-ip. Fit the limits to your traffic.
groups:
  - name: fraud-ip
    rules:
      - alert: FraudIpDown
        expr: up{job="fraud-ip"} == 0 or absent(up{job="fraud-ip"})
        for: 2m
        labels: {severity: page}
        annotations: {summary: "The job is not running. `fraud-ip status` shows its last error."}
      # Each start sets back the clocks of the alerts above and below.
      - alert: FraudIpRestarting
        expr: changes(fraud_ip_start_timestamp_seconds[30m]) >= 3
        labels: {severity: page}
        annotations: {summary: "The job keeps restarting. `fraud-ip status` shows its last error."}
      - alert: FraudIpStalled
        expr: time() - fraud_ip_last_success_timestamp_seconds > 180
        labels: {severity: page}
        annotations: {summary: "The job has got through no batch for three minutes."}
      - alert: FraudIpNoRecords
        expr: fraud_ip_idle_seconds > 600
        labels: {severity: page}
        annotations: {summary: "No record has come for ten minutes. Check the shipper."}
      - alert: FraudIpFallingBehind
        expr: fraud_ip_lag_records > 1000000 and deriv(fraud_ip_lag_records[10m]) > 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "The lag is large and growing."}
      - alert: FraudIpMostlyRejected
        expr: rate(fraud_ip_rejected_records_total[10m]) > 0.5 * rate(fraud_ip_records_total[10m])
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Most lines have no readable client. Check log.format."}
      - alert: FraudIpHalfRead
        expr: >-
          rate(fraud_ip_unreadable_requests_total[10m]) + rate(fraud_ip_unreadable_times_total[10m])
          > 0.1 * rate(fraud_ip_records_total[10m])
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Many lines have no readable path, status or time. Check log.format."}
      - alert: FraudIpIncident
        expr: fraud_ip_open_incidents > 0
        labels: {severity: page}
        annotations: {summary: "An incident of {{ $labels.kind }} goes on. `fraud-ip query incidents` has it."}
      - alert: FraudIpListFailing
        expr: fraud_ip_list_failing == 1
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "List {{ $labels.list }} is stuck at its last good version."}
      - alert: FraudIpRulesFailing
        expr: fraud_ip_rules_failing == 1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "The newest rules are not in force. `fraud-ip status` says why."}
      # Most gaps are found at a start, when no sample comes before. So the count is compared with
      # the last one before this hour, or else with 0. It stops at 1,000, and the time then tells.
      - alert: FraudIpRecordsLost
        expr: >-
          max_over_time(fraud_ip_gaps[1h])
          > (max_over_time(fraud_ip_gaps[7d] offset 1h) or 0 * max_over_time(fraud_ip_gaps[1h]))
          or delta(fraud_ip_gaps[1h]) > 0
          or time() - max_over_time(fraud_ip_last_gap_timestamp_seconds[1h]) < 3600
        labels: {severity: page}
        annotations: {summary: "Kafka lost records before they were read, and the job went on."}
