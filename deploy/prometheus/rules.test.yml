# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: an incident stays one alert through an update and a shard reassignment, and resolves with the incident
    interval: 1m
    input_series:
      - series: driftwire_incident_open{instance="a", incident="i1", kind="margin", severity="warning", subject="spam", summary="Margins fell.", link="http://g/1"}
        values: 1 1 stale
      - series: driftwire_incident_open{instance="b", incident="i1", kind="margin", severity="warning", subject="spam", summary="Margins fell further.", link="http://g/1"}
        values: _ _ _ _ 1 1 stale
      - { series: 'driftwire_shards{instance="a"}', values: 4 4 stale }
      - { series: 'driftwire_shards{instance="b"}', values: 4 4 4 4 8 8 8 }
      - { series: 'driftwire_ready{instance="b"}', values: 1 1 0 0 1 1 1 }
    alert_rule_test:
      - alertname: DriftwireDrift
        eval_time: 0m
        exp_alerts: &drifting
          - exp_labels: &drift { incident: i1, kind: margin, severity: warning, subject: spam }
            exp_annotations: { summary: Margins fell., link: "http://g/1", runbook: docs/runbook.md#driftwiredrift }
      - { alertname: DriftwireDrift, eval_time: 3m, exp_alerts: *drifting }
      - alertname: DriftwireDrift
        eval_time: 5m
        exp_alerts:
          - exp_labels: *drift
            exp_annotations: { summary: Margins fell further., link: "http://g/1", runbook: docs/runbook.md#driftwiredrift }
      - { alertname: DriftwireDrift, eval_time: 6m }
      - { alertname: DriftwireFeed, eval_time: 1m }

  - name: an incident keeps firing while every worker is down
    interval: 1m
    input_series:
      - series: driftwire_incident_open{incident="i2", kind="feed", severity="critical", subject="docs", summary="Silent.", link="http://g/2"}
        values: 1 stale
      - { series: driftwire_ready, values: 1 stale }
    alert_rule_test:
      - alertname: DriftwireFeed
        eval_time: 30m
        exp_alerts:
          - exp_labels: { incident: i2, kind: feed, severity: critical, subject: docs }
            exp_annotations: { summary: Silent., link: "http://g/2", runbook: docs/runbook.md#driftwirefeed }
      - { alertname: DriftwireDrift, eval_time: 0m }

  - name: open incidents exceed the limit on their series
    interval: 1m
    external_labels: &external { grafana: "http://g" }
    input_series:
      - { series: 'driftwire_open_incidents{kind="concept"}', values: 1x9 8x9 }
      - { series: 'driftwire_incident_open{incident="i1"}', values: 1x19 }
    alert_rule_test:
      - { alertname: DriftwireTooManyIncidents, eval_time: 9m }
      - alertname: DriftwireTooManyIncidents
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: 7 open incidents have no alert of their own, because there are too many.
              link: http://g/d/driftwire-overview?viewPanel=5
              runbook: docs/runbook.md#driftwiretoomanyincidents

  - name: silence requires both streams to stop, and ignores commands
    interval: 1m
    external_labels: *external
    input_series:
      - { series: 'driftwire_records_total{stream="documents"}', values: 0x100 }
      - { series: 'driftwire_records_total{stream="predictions"}', values: 0+1x50 50x50 }
      - { series: 'driftwire_records_total{stream="commands"}', values: 0+1x100 }
    alert_rule_test:
      - { alertname: DriftwireSilence, eval_time: 75m }
      - alertname: DriftwireSilence
        eval_time: 90m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: No document or prediction has arrived for over half an hour.
              link: http://g/d/driftwire-pipeline?viewPanel=5
              runbook: docs/runbook.md#driftwiresilence

  - name: the lag threshold is relative to throughput
    interval: 1m
    external_labels: *external
    input_series:
      - { series: driftwire_records_total, values: 0+600000x50 }
      - { series: 'driftwire_lag_records{topic="driftwire.documents"}', values: 50000x19 2000000x30 }
      - { series: 'driftwire_lag_records{topic="driftwire.margins-shards"}', values: 10x19 5000x30 }
    alert_rule_test:
      - { alertname: DriftwireLag, eval_time: 25m }
      - alertname: DriftwireLag
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, topic: driftwire.documents }
            exp_annotations:
              summary: The workers are 2M records behind on driftwire.documents, so alerts are late.
              link: http://g/d/driftwire-pipeline?viewPanel=7
              runbook: docs/runbook.md#driftwirelag
          - exp_labels: { severity: warning, topic: driftwire.margins-shards }
            exp_annotations:
              summary: The workers are 5k records behind on driftwire.margins-shards, so alerts are late.
              link: http://g/d/driftwire-pipeline?viewPanel=7
              runbook: docs/runbook.md#driftwirelag

  - name: one worker goes down, and later both leave service discovery
    interval: 1m
    external_labels: *external
    input_series:
      - { series: 'up{job="driftwire", instance="a"}', values: 1 0 1 0x6 stale }
      - { series: 'up{job="driftwire", instance="b"}', values: 1x9 stale }
    alert_rule_test:
      - { alertname: DriftwireWorkerDown, eval_time: 4m }
      - alertname: DriftwireWorkerDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: driftwire, instance: a }
            exp_annotations:
              summary: The worker at a does not answer.
              link: http://g/d/driftwire-pipeline?viewPanel=2
              runbook: docs/runbook.md#driftwireworkerdown
      - { alertname: DriftwireNoWorker, eval_time: 9m }
      - alertname: DriftwireNoWorker
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No worker is running, so nothing is being monitored.
              link: http://g/d/driftwire-pipeline?viewPanel=1
              runbook: docs/runbook.md#driftwirenoworker

  - name: a long database outage fires, and a short one does not
    interval: 1m
    external_labels: *external
    input_series:
      - { series: 'driftwire_ready{instance="a"}', values: 0 0 0 1 0x10 }
    alert_rule_test:
      - { alertname: DriftwireWorkerNotReady, eval_time: 8m }
      - alertname: DriftwireWorkerNotReady
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: The worker at a is running but cannot do its work.
              link: http://g/d/driftwire-pipeline?viewPanel=2
              runbook: docs/runbook.md#driftwireworkernotready

  - name: a destination that keeps failing fires once, and one that recovers does not
    interval: 1m
    external_labels: *external
    input_series:
      - { series: 'driftwire_pending_notifications{instance="a",destination="URL 1 (slack)"}', values: 2x12 }
      - { series: 'driftwire_pending_notifications{instance="b",destination="URL 1 (slack)"}', values: 2x12 }
      - { series: 'driftwire_pending_notifications{instance="a",destination="URL 2 (json)"}', values: 2x8 0x4 }
    alert_rule_test:
      - { alertname: DriftwireNotificationsFailing, eval_time: 9m }
      - alertname: DriftwireNotificationsFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, destination: URL 1 (slack) }
            exp_annotations:
              summary: Notifications to URL 1 (slack) are not being delivered; 2 pending.
              link: http://g/d/driftwire-overview
              runbook: docs/runbook.md#driftwirenotificationsfailing
