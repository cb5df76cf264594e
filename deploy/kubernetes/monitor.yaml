apiVersion: apps/v1
kind: Deployment
metadata:
  name: canonical-monitor
  labels: &labels
    app.kubernetes.io/name: canonical-monitor
spec:
  replicas: 2 # up to the number of input partitions; all state is in Kafka
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named `monitor` would otherwise set MONITOR_ variables
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: monitor
          image: canonical-monitor
          envFrom:
            - secretRef: # MONITOR_HTTP__TOKEN, MONITOR_KAFKA__SASL_PASSWORD and the like
                name: canonical-monitor
                optional: true
          ports:
            - { name: http, containerPort: 9464 }
          startupProbe: # the first start compiles the scoring step
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 15
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/canonical-monitor, readOnly: true }
            - { name: cache, mountPath: /var/cache/canonical-monitor }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: canonical-monitor } }
        - { name: cache, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: canonical-monitor
  labels: &labels
    app.kubernetes.io/name: canonical-monitor
spec:
  clusterIP: None # each instance has its own streams, so Prometheus must scrape every one
  publishNotReadyAddresses: true
  selector: *labels
  ports:
    - { name: http, port: 9464, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: canonical-monitor
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: canonical-monitor
