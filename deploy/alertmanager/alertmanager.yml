templates: ["*.tmpl"]

route:
  receiver: team
  group_by: [alertname, kind] # concepts that drift together arrive as one message
  group_wait: 15s
  group_interval: 1m
  repeat_interval: 12h
  routes:
    - matchers: [severity="info"]
      receiver: nobody

inhibit_rules:
  - source_matchers: [alertname="DriftwireNoWorker"]
    target_matchers: [alertname="DriftwireWorkerDown"]

receivers:
  # Until this receiver has a destination, alerts appear only in Alertmanager's web UI.
  - name: team
    # slack_configs:
    #   - api_url: https://hooks.slack.com/services/T000/B000/XXXX
    #     send_resolved: true
    #     mrkdwn_in: [pretext] # not the text, where a * or _ in a name would become formatting
    # webhook_configs:
    #   - url: https://hooks.example/driftwire
  - name: nobody
