# Each alert has an entry in docs/runbook.md and a case in rules.test.yml.
groups:
  - name: driftwire-incidents
    rules:
      - record: driftwire:shards:sum
        expr: sum(driftwire_shards) or vector(0)

      # An open incident's series is absent while its shard is reassigned or its worker is down, so it is retained then.
      - record: driftwire:incident_open
        expr: |
          max by (incident, kind, severity, subject, summary, link) (driftwire_incident_open)
          or on (incident) (
            driftwire:incident_open and on () (
              driftwire:shards:sum < max_over_time(driftwire:shards:sum[1m])
              or driftwire_ready == 0
              or absent(driftwire_ready)
            )
          )

      # Labels identify an alert, so the summary and link, which change during an incident, are annotations.
      - alert: DriftwireDrift
        expr: max by (incident, kind, severity, subject) (driftwire:incident_open{kind!="feed"})
        annotations:
          summary: &summary >-
            {{ printf "driftwire:incident_open{incident=%q}" $labels.incident | query | first | label "summary" }}
          link: &link >-
            {{ printf "driftwire:incident_open{incident=%q}" $labels.incident | query | first | label "link" }}
          runbook: docs/runbook.md#driftwiredrift

      - alert: DriftwireFeed
        expr: max by (incident, kind, severity, subject) (driftwire:incident_open{kind="feed"})
        annotations:
          summary: *summary
          link: *link
          runbook: docs/runbook.md#driftwirefeed

      - alert: DriftwireTooManyIncidents
        expr: sum(driftwire_open_incidents) - count(driftwire_incident_open) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} open incidents have no alert of their own, because there are too many."
          link: "{{ $externalLabels.grafana }}/d/driftwire-overview?viewPanel=5"
          runbook: docs/runbook.md#driftwiretoomanyincidents

  - name: driftwire-pipeline
    rules:
      - alert: DriftwireSilence
        expr: sum(rate(driftwire_records_total{stream=~"documents|predictions"}[5m])) == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: No document or prediction has arrived for over half an hour.
          link: "{{ $externalLabels.grafana }}/d/driftwire-pipeline?viewPanel=5"
          runbook: docs/runbook.md#driftwiresilence

      # The threshold is one minute of throughput, so it suits every rate. A record of a shard topic is a whole batch.
      - alert: DriftwireLag
        expr: |
          sum by (topic) (driftwire_lag_records{topic!~".*-shards"})
            > scalar(clamp_min(60 * sum(rate(driftwire_records_total[5m])), 100))
          or sum by (topic) (driftwire_lag_records{topic=~".*-shards"}) > 1000
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The workers are {{ $value | humanize }} records behind on {{ $labels.topic }}, so alerts are late."
          link: "{{ $externalLabels.grafana }}/d/driftwire-pipeline?viewPanel=7"
          runbook: docs/runbook.md#driftwirelag

      - alert: DriftwireNoWorker
        expr: absent(up{job="driftwire"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No worker is running, so nothing is being monitored.
          link: "{{ $externalLabels.grafana }}/d/driftwire-pipeline?viewPanel=1"
          runbook: docs/runbook.md#driftwirenoworker

      - alert: DriftwireWorkerDown
        expr: up{job="driftwire"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The worker at {{ $labels.instance }} does not answer."
          link: "{{ $externalLabels.grafana }}/d/driftwire-pipeline?viewPanel=2"
          runbook: docs/runbook.md#driftwireworkerdown

      - alert: DriftwireWorkerNotReady
        expr: driftwire_ready == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The worker at {{ $labels.instance }} is running but cannot do its work."
          link: "{{ $externalLabels.grafana }}/d/driftwire-pipeline?viewPanel=2"
          runbook: docs/runbook.md#driftwireworkernotready

      - alert: DriftwireNotificationsFailing
        expr: max by (destination) (driftwire_pending_notifications) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Notifications to {{ $labels.destination }} are not being delivered; {{ $value }} pending."
          link: "{{ $externalLabels.grafana }}/d/driftwire-overview"
          runbook: docs/runbook.md#driftwirenotificationsfailing
