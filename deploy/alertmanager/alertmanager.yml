# Plant alerts are named PlantProcess, PlantInputs, PlantDrift, PlantSensor, PlantLimit and PlantSilence, and carry the
# labels stream, kind and severity. Those about the monitor itself are named Monitor..., and come from Prometheus.
route:
  receiver: control-room
  group_by: [stream]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 4h
  routes:
    - receiver: platform
      matchers: ['alertname =~ "Monitor.*"']
      group_by: [alertname]
    # A gateway that fails silences many streams at once: send one notification for them all.
    - receiver: control-room
      matchers: ['kind = "silence"']
      group_by: [kind]
    # These can wait for the day shift.
    - receiver: engineers
      matchers: ['kind =~ "drift|sensor"']
      repeat_interval: 24h

inhibit_rules:
  # Nothing else that is known about a silent stream is current.
  - source_matchers: ['kind = "silence"']
    target_matchers: ['kind =~ "inputs|drift|sensor"']
    equal: [stream]

# Replace each webhook with your email_configs, pagerduty_configs, msteams_configs or the like.
receivers:
  - name: control-room
    webhook_configs:
      - url: http://pager:8080/
  - name: engineers
    webhook_configs:
      - url: http://pager:8080/
  - name: platform
    webhook_configs:
      - url: http://pager:8080/
