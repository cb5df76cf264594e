apiVersion: 1
providers:
  - name: canonical-monitor
    folder: Process monitor
    type: file
    options:
      path: /etc/grafana/dashboards
