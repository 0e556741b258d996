# An application with weir as its sidecar (Kubernetes 1.29 or later). Replace both images and REDIS_ADDRESS.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 3
  selector:
    matchLabels:
      app: app
  template:
    metadata:
      labels:
        app: app
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9380"
    spec:
      containers:
        - name: app
          image: your-application
          env:
            - name: REDIS_URL
              value: redis://127.0.0.1:6380
      # An init container that always restarts is ready before the application starts, and stops after it.
      initContainers:
        - name: weir
          image: weir
          imagePullPolicy: IfNotPresent
          restartPolicy: Always
          args: [run, --log-format, json]
          env:
            - name: REDIS_ADDRESS
              value: redis:6379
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
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
            limits:
              memory: 256Mi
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
