# Workers for an existing Kafka and PostgreSQL. Set the image and the settings, then:
#   kubectl create secret generic driftwire --from-literal=DRIFTWIRE_DATABASE=postgresql://USER:PASSWORD@HOST/NAME
#   kubectl apply --filename deploy/kubernetes.yml
apiVersion: v1
kind: ConfigMap
metadata:
  name: driftwire
data:
  DRIFTWIRE_BROKER: kafka.example:9092
  DRIFTWIRE_GRAFANA_URL: https://grafana.example
  DRIFTWIRE_METRICS: 0.0.0.0:9464
  DRIFTWIRE_LOG_FORMAT: json
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftwire
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: driftwire }
  template:
    metadata:
      labels: { app.kubernetes.io/name: driftwire }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # otherwise a Service named driftwire-metrics injects DRIFTWIRE_* variables
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: registry.example/driftwire:0.1.0 # your build of deploy/Dockerfile
          args: [worker]
          envFrom:
            - configMapRef: { name: driftwire }
            - secretRef: { name: driftwire }
          ports:
            - { name: metrics, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 90
          # A worker that waits for its database is alive but not ready. Restarting it would not help.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          workingDir: /tmp
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: scratch # state is stored in Kafka, so this volume need not persist
          emptyDir: {}
