global:
  scrape_interval: 15s
  evaluation_interval: 15s
  external_labels:
    grafana: ${GRAFANA_URL} # the base URL of the rules' links

rule_files: [rules.yml]

scrape_configs:
  - job_name: driftwire # the rules and dashboards expect this name
    dns_sd_configs: # Compose's DNS returns one address per worker
      - { names: [worker], type: A, port: 9464, refresh_interval: 15s }

alerting:
  alert_relabel_configs:
    - { action: labeldrop, regex: grafana }
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
