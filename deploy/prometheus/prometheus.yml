global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: monitor # rules.yml expects this name
    static_configs:
      - targets: ["monitor:9464"] # every instance; a host name must be in its http.allowed_hosts
