# Needs two Secrets:
#   paxcast-storage  PAXCAST_DATABASE_URL, PAXCAST_STORE_URL and the AWS_* variables
#   paxcast-signing  signing.key, from `openssl rand -hex 32`
apiVersion: apps/v1
kind: Deployment
metadata:
  name: paxcast
spec:
  replicas: 2
  selector:
    matchLabels: { app: paxcast }
  template:
    metadata:
      labels: { app: paxcast }
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise set PAXCAST_* variables for the Service.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      terminationGracePeriodSeconds: 40
      containers:
        - name: paxcast
          image: paxcast:slim
          args: [serve, --cache-size=2GiB, --disk-cache-size=10GiB, --threads=2]
          envFrom:
            - secretRef: { name: paxcast-storage }
          env:
            - { name: PAXCAST_SIGNING_KEY, value: /signing/signing.key }
          ports:
            - { name: http, containerPort: 8470 }
          # A migration can take a while, and the server listens only after it.
          startupProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /health/live, port: http }
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
          lifecycle:
            # Lets the Service drop this pod before it stops listening.
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: "2", memory: 3Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: signing, mountPath: /signing, readOnly: true }
      volumes:
        # The disk cache, and uploads while they are read.
        - name: data
          emptyDir: {}
        - name: signing
          secret: { secretName: paxcast-signing, defaultMode: 0440 }
---
apiVersion: v1
kind: Service
metadata:
  name: paxcast
spec:
  selector: { app: paxcast }
  ports:
    - { name: http, port: 8470, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: paxcast
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: paxcast }
