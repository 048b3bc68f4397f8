# driftwire and the services that it uses, on one machine. docs/operating.md explains it.
#   docker compose up --detach                    the stack, with Grafana at http://localhost:3000
#   docker compose --profile demo up --detach     the same, with a continuous demo scenario as input

x-service: &service
  restart: unless-stopped
  logging: { driver: local } # rotates, unlike the default

x-driftwire: &driftwire
  <<: *service
  build: { context: ., dockerfile: deploy/Dockerfile }
  cap_drop: [ALL]
  init: true

services:
  worker:
    <<: *driftwire
    command: [worker]
    environment:
      DRIFTWIRE_BROKER: kafka:19092
      DRIFTWIRE_DATABASE: postgresql://driftwire@postgres:5432/driftwire
      DRIFTWIRE_METRICS: 0.0.0.0:9464
      DRIFTWIRE_GRAFANA_URL: &grafana-url http://localhost:${GRAFANA_PORT:-3000}
      DRIFTWIRE_LOG_FORMAT: json
      DRIFTWIRE_NOTIFY: ${DRIFTWIRE_NOTIFY:-}
      # The database driver reads the password from here.
      PGSERVICE: driftwire
      PGSERVICEFILE: /secrets/worker/pg_service.conf
    volumes:
      - worker-secrets:/secrets/worker:ro
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 10s
      start_period: 2m
    stop_grace_period: 20s
    depends_on:
      kafka: { condition: service_healthy }
      postgres: { condition: service_healthy }

  demo:
    <<: *driftwire
    profiles: [demo]
    command: [demo, --feed]
    environment:
      DRIFTWIRE_BROKER: kafka:19092
    depends_on:
      worker: { condition: service_healthy }

  kafka:
    <<: *service
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    environment:
      CLUSTER_ID: ZHJpZnR3aXJlLXN0YWNrIQ # the volume is formatted with it
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${KAFKA_PORT:-9092},STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 1m

  # Generates random passwords at the first start, so that none is written in this file.
  passwords:
    image: &postgres postgres:18.6
    entrypoint: [sh, /passwords.sh, /secrets]
    network_mode: none
    volumes:
      - ./deploy/postgres/passwords.sh:/passwords.sh:ro
      - worker-secrets:/secrets/worker
      - grafana-secrets:/secrets/grafana

  postgres:
    <<: *service
    image: *postgres
    ports: ["127.0.0.1:${POSTGRES_PORT:-15432}:5432"]
    shm_size: 256m
    environment:
      POSTGRES_PASSWORD_FILE: /secrets/worker/database # only until roles.sql has run
      SECRETS: /secrets
    volumes:
      - postgres:/var/lib/postgresql
      - ./deploy/postgres/roles.sql:/docker-entrypoint-initdb.d/roles.sql:ro
      - worker-secrets:/secrets/worker:ro
      - grafana-secrets:/secrets/grafana:ro
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=driftwire] # TCP opens only once the roles exist
      interval: 5s
      start_period: 1m
    depends_on:
      passwords: { condition: service_completed_successfully }

  prometheus:
    <<: *service
    image: prom/prometheus:v3.15.1
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.external-url=http://localhost:${PROMETHEUS_PORT:-9090}
    environment:
      GRAFANA_URL: *grafana-url
    volumes:
      - prometheus:/prometheus
      - ./deploy/prometheus:/etc/prometheus:ro
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.34.1
    ports: ["127.0.0.1:${ALERTMANAGER_PORT:-9093}:9093"]
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://localhost:${ALERTMANAGER_PORT:-9093}
    volumes:
      - alertmanager:/alertmanager
      - ./deploy/alertmanager:/etc/alertmanager:ro
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9093/-/ready"]
      interval: 10s

  grafana:
    <<: *service
    image: grafana/grafana:13.3.1
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_ADMIN_PASSWORD: $$__file{/secrets/grafana/admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false" # or a restart could change the data source plugins of a pinned image
    volumes:
      - grafana:/var/lib/grafana
      - grafana-secrets:/secrets/grafana:ro
      - ./deploy/grafana/datasources.yml:/etc/grafana/provisioning/datasources/driftwire.yml:ro
      - ./deploy/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/driftwire.yml:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 1m
    depends_on:
      postgres: { condition: service_healthy }
      prometheus: { condition: service_healthy }

volumes:
  alertmanager:
  grafana:
  grafana-secrets:
  kafka:
  postgres:
  prometheus:
  worker-secrets:
