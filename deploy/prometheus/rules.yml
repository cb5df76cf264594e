# The monitor's own health. Alerts about the plant go straight from the monitor to Alertmanager.
# A failed scrape makes a gauge vanish at once. last_over_time keeps that from clearing an alert.
groups:
  - name: canonical-monitor
    rules:
      - alert: MonitorDown
        expr: up{job="monitor"} == 0 or absent(up{job="monitor"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The process monitor is down.
          description: Prometheus cannot scrape {{ or $labels.instance "any instance" }}. Its streams may be unwatched.

      - alert: MonitorNotReady
        expr: last_over_time(monitor_ready[3m]) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The process monitor cannot work.
          description: "{{ $labels.instance }} is not ready. Its /readyz says why."

      - alert: MonitorLagging
        expr: sum by (job, instance) (last_over_time(monitor_lag_records[3m])) > 300 * sum by (job, instance) (rate(monitor_records_total[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The process monitor is behind its input, so alerts come late.
          description: "{{ $labels.instance }} has over five minutes of work waiting. Add instances if this lasts."

      - alert: MonitorRejecting
        expr: sum by (job) (rate(monitor_rejected_total[10m])) / sum by (job) (rate(monitor_records_total[10m])) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The process monitor rejects many messages.
          description: "{{ $value | humanizePercentage }} of messages are rejected. The dead-letter topic has the reasons."

      - alert: MonitorNoInput
        expr: sum by (job) (rate(monitor_records_total[30m])) == 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The process monitor receives nothing.
          description: No message has arrived for an hour. Check the producers and kafka.topics.

      - alert: MonitorNotScoring
        expr: >-
          sum by (job) (last_over_time(monitor_streams{state!="skipped"}[3m])) == 0
          and sum by (job) (rate(monitor_records_total[15m])) > 0
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: The process monitor receives messages but scores none.
          description: No stream is scored, warming up or off. Run `monitor check` to compare the topic with the config.

      - alert: MonitorStreamNotScoring
        expr: >-
          last_over_time(monitor_stream_state{state="skipped"}[3m])
          and ignoring (state) increase(monitor_stream_records_total[15m]) > 0
          and ignoring (state) increase(monitor_stream_scored_total[15m]) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A stream's records arrive but are skipped.
          description: "{{ $labels.stream }} is not being watched. monitor_dropped_total has the reasons."

      - alert: MonitorInputLost
        expr: increase(monitor_offsets_lost_total[1h]) > 0 or (monitor_offsets_lost_total > 0 unless monitor_offsets_lost_total offset 1h)
        labels:
          severity: warning
        annotations:
          summary: Kafka deleted measurements before the process monitor read them.
          description: "{{ $labels.instance }} found a gap in its input. Lengthen the topic's retention."

      - alert: MonitorRouteFailing
        expr: last_over_time(monitor_route_failing[3m]) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Plant alerts are not reaching a receiver.
          description: "{{ $labels.instance }} cannot deliver to {{ $labels.receiver }}, and keeps trying. Its log says why."

      - alert: MonitorNotRouting
        expr: max by (job) (last_over_time(monitor_routing_active[3m])) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No instance of the process monitor delivers alerts.
          description: Routing needs Kafka, and access to its own topic and group. The log says what is missing.
