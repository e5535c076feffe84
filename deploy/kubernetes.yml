# An application with a natsleuth sidecar, and the collector of all sidecars. See docs/containers.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      terminationGracePeriodSeconds: 30
      containers:
        - name: checkout
          image: registry.example.com/checkout
          env:
            - {name: NATS_URL, value: "nats://127.0.0.1:14222"}
        - name: natsleuth
          image: registry.example.com/natsleuth
          args:
            - proxy
            - --listen=127.0.0.1:14222
            - --upstream=nats:4222
            - --report-to=nats:4222
            - --hide-cluster-urls
            - --drain=25s
            - --format=json
            - --memory-limit=128MiB
          resources:
            requests: {memory: 160Mi}
            limits: {memory: 160Mi}
          readinessProbe:
            exec:
              command: [wget, -q, -O, /dev/null, "http://127.0.0.1:18222/healthz"]
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: natsleuth-collector
spec:
  # Two at once would both report everything.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: natsleuth-collector}
  template:
    metadata:
      labels: {app: natsleuth-collector}
    spec:
      containers:
        - name: natsleuth
          image: registry.example.com/natsleuth
          args:
            - collect
            - --from=nats:4222
            - --format=json
            - --memory-limit=512MiB
          resources:
            requests: {memory: 640Mi}
            limits: {memory: 640Mi}
          readinessProbe:
            exec:
              command: [wget, -q, -O, /dev/null, "http://127.0.0.1:18222/healthz"]
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
