# The one weir that sweeps. It carries no clients. Give it the same image and REDIS_ADDRESS as the sidecars.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-sweeper
spec:
  replicas: 1
  # Two at once would count a loss twice, and could not share an archive's ReadWriteOnce volume.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: weir-sweeper
  template:
    metadata:
      labels:
        app: weir-sweeper
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9380"
    spec:
      automountServiceAccountToken: false
      containers:
        - name: weir
          image: weir
          imagePullPolicy: IfNotPresent
          args: [run, --log-format, json]
          env:
            - name: REDIS_ADDRESS
              value: redis:6379
            - name: WEIR_SWEEP
              value: "true"
          ports:
            - name: weir-admin
              containerPort: 9380
          startupProbe:
            httpGet:
              path: /-/ready
              port: 9380
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet:
              path: /-/healthy
              port: 9380
            timeoutSeconds: 5
          # A sweeper's memory grows with the streams and groups: docs/performance.md has figures.
          resources:
            requests:
              cpu: 100m
              memory: 192Mi
            limits:
              memory: 512Mi
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: weir
              mountPath: /etc/weir
              readOnly: true
      volumes:
        - name: weir
          projected:
            sources:
              - configMap:
                  name: weir
              - secret:
                  name: weir
