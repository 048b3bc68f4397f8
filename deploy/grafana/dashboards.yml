apiVersion: 1
providers:
  - name: driftwire
    folder: driftwire
    type: file
    options: { path: /etc/grafana/dashboards }
