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
      initContainers:
        - name: cache # Numba reads compiled code only from a folder that it can write to
          image: canonical-monitor
          command: [cp, -R, /var/cache/canonical-monitor/., /cache]
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 128Mi }
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: cache, mountPath: /cache }
      containers:
        - name: monitor
          image: canonical-monitor
          envFrom:
            - secretRef: # MONITOR_HTTP__TOKEN, MONITOR_KAFKA__SASL_PASSWORD and the like
                name: canonical-monitor
                optional: true
          ports:
            - { name: http, containerPort: 9464 }
          startupProbe: # on another kind of CPU than the image's, the scoring step is compiled again
            httpGet: { path: /startupz, port: http }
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
          securityContext: *confined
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
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: canonical-monitor
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: canonical-monitor
  policyTypes: [Ingress]
  ingress: # pages and metrics show the plant's data, and need no login
    - from:
        - namespaceSelector: # where Prometheus runs
            matchLabels: { kubernetes.io/metadata.name: monitoring }
          podSelector:
            matchLabels: { app.kubernetes.io/name: prometheus }
        - podSelector: # in this namespace
            matchLabels: { canonical-monitor/client: "true" }
      ports:
        - { port: http }
