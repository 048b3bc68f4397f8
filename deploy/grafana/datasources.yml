apiVersion: 1
datasources:
  - name: driftwire results
    uid: driftwire-results
    type: grafana-postgresql-datasource
    url: postgres:5432
    user: reader
    jsonData: { database: driftwire, sslmode: disable, postgresVersion: 1500, timeInterval: 1s }
    secureJsonData: { password: "$__file{/secrets/grafana/database}" }
  - name: driftwire metrics
    uid: driftwire-metrics
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData: { timeInterval: 15s }
