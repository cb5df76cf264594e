# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [rules.yml]

tests:
  - name: a healthy monitor with one stream warming, a few rejects and a little lag raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="monitor", instance="a"}', values: 1 0 1x120 }
      - { series: 'monitor_ready{job="monitor", instance="a"}', values: 0x2 1x120 }
      - { series: 'monitor_records_total{job="monitor", instance="a"}', values: 0+600x120 }
      - { series: 'monitor_rejected_total{job="monitor", instance="a", reason="x"}', values: 0+6x120 }
      - { series: 'monitor_lag_records{job="monitor", instance="a", partition="0"}', values: 100x120 }
      - { series: 'monitor_streams{job="monitor", instance="a", state="scored"}', values: 0x120 }
      - { series: 'monitor_streams{job="monitor", instance="a", state="warming"}', values: 1x120 }
      - { series: 'monitor_offsets_lost_total{job="monitor", instance="a"}', values: 0x120 }
      - { series: 'monitor_route_failing{job="monitor", instance="a"}', values: 0 1 0x120 }
      - { series: 'monitor_routing_active{job="monitor", instance="a"}', values: 1x120 }
      - { series: 'monitor_routing_active{job="monitor", instance="b"}', values: 0x120 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 2h, exp_samples: [] }

  - name: an instance that cannot be scraped
    interval: 1m
    input_series:
      - { series: 'up{job="monitor", instance="a"}', values: 1 0x5 }
    alert_rule_test:
      - eval_time: 4m
        alertname: MonitorDown
        exp_alerts:
          - exp_labels: { job: monitor, instance: a, severity: critical }
            exp_annotations:
              summary: The process monitor is down.
              description: Prometheus cannot scrape a. Its streams may be unwatched.

  - name: no instance at all
    interval: 1m
    alert_rule_test:
      - eval_time: 4m
        alertname: MonitorDown
        exp_alerts:
          - exp_labels: { job: monitor, severity: critical }
            exp_annotations:
              summary: The process monitor is down.
              description: Prometheus cannot scrape any instance. Its streams may be unwatched.

  - name: cut off from Kafka
    interval: 1m
    input_series:
      - { series: 'up{job="monitor", instance="a"}', values: 1x70 }
      - { series: 'monitor_ready{job="monitor", instance="a"}', values: 0x70 }
      - { series: 'monitor_records_total{job="monitor", instance="a"}', values: 50x70 }
      - { series: 'monitor_routing_active{job="monitor", instance="a"}', values: 0x70 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - { labels: '{alertname="MonitorNotReady"}', value: 1 }
          - { labels: '{alertname="MonitorNoInput"}', value: 1 }
          - { labels: '{alertname="MonitorNotRouting"}', value: 1 }

  - name: behind, with input lost before the first scrape, and a dead receiver
    interval: 1m
    input_series:
      - { series: 'up{job="monitor", instance="a"}', values: 1x20 }
      - { series: 'monitor_records_total{job="monitor", instance="a"}', values: 0+600x20 }
      - { series: 'monitor_lag_records{job="monitor", instance="a", partition="0"}', values: 4000+100x20 }
      - { series: 'monitor_offsets_lost_total{job="monitor", instance="a"}', values: 70x20 }
      - { series: 'monitor_route_failing{job="monitor", instance="a", receiver="r"}', values: 1x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="MonitorLagging"}', value: 1 }
          - { labels: '{alertname="MonitorInputLost"}', value: 1 }
          - { labels: '{alertname="MonitorRouteFailing"}', value: 1 }

  - name: messages that are rejected or skipped
    interval: 1m
    input_series:
      - { series: 'up{job="monitor", instance="a"}', values: 1x30 }
      - { series: 'monitor_records_total{job="monitor", instance="a"}', values: 0+600x30 }
      - { series: 'monitor_rejected_total{job="monitor", instance="a", reason="x"}', values: 0+60x30 }
      - { series: 'monitor_streams{job="monitor", instance="a", state="scored"}', values: 0x30 }
      - { series: 'monitor_streams{job="monitor", instance="a", state="skipped"}', values: 1x30 }
      - { series: 'monitor_stream_state{job="monitor", stream="s", state="skipped"}', values: 1x30 }
      - { series: 'monitor_stream_records_total{job="monitor", stream="s"}', values: 0+540x30 }
      - { series: 'monitor_stream_scored_total{job="monitor", stream="s"}', values: 9x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="MonitorRejecting"}', value: 1 }
          - { labels: '{alertname="MonitorNotScoring"}', value: 1 }
          - { labels: '{alertname="MonitorStreamNotScoring"}', value: 1 }

  - name: one failed scrape clears nothing
    interval: 1m
    input_series:
      - { series: 'up{job="monitor", instance="a"}', values: 1x9 0 1x5 }
      - { series: 'monitor_ready{job="monitor", instance="a"}', values: 0x9 stale 0x5 }
      - { series: 'monitor_routing_active{job="monitor", instance="a"}', values: 0x9 stale 0x5 }
      - { series: 'monitor_route_failing{job="monitor", instance="a", receiver="r"}', values: 1x9 stale 1x5 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: "{}", value: 3 }]
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: [{ labels: "{}", value: 3 }]
