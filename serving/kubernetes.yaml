# For `elmo-tf export exports/elmo --model original`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: elmo
spec:
  replicas: 2
  selector:
    matchLabels: {app: elmo}
  template:
    metadata:
      labels: {app: elmo}
    spec:
      terminationGracePeriodSeconds: 140
      containers:
        - name: tf-serving
          # Build it from the Dockerfile here, and push it. `args` would replace all its flags.
          image: elmo-serving
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: rest, containerPort: 8501}
          # A model's metadata is served only while one of its versions is available.
          readinessProbe:
            httpGet: {path: /v1/models/elmo/metadata, port: rest}
            periodSeconds: 5
          # SIGTERM drops requests in flight, so it comes only after the REST time-out of 120 s.
          lifecycle: {preStop: {exec: {command: [sleep, "130"]}}}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 7Gi} # docs/serving.md has the arithmetic.
          volumeMounts:
            - {name: exports, mountPath: /models/elmo, readOnly: true}
      volumes:
        - name: exports
          persistentVolumeClaim: {claimName: elmo-exports, readOnly: true}
---
apiVersion: v1
kind: Service
metadata:
  name: elmo
spec:
  type: ClusterIP # The server has no authentication: keep it inside the cluster.
  selector: {app: elmo}
  ports:
    - {name: grpc, port: 8500, targetPort: grpc}
    - {name: rest, port: 8501, targetPort: rest}
