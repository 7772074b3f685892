# For `elmo-tf export exports/elmo --model original --max-tokens 1169`.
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
      containers:
        - name: tf-serving
          # Built from the Dockerfile here, and pushed to your registry. It has the flags,
          # --grpc_max_threads among them, and `args` would replace them all.
          image: elmo-serving
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: rest, containerPort: 8501}
          # A model's metadata is served only while one of its versions is available.
          readinessProbe:
            httpGet: {path: /v1/models/elmo/metadata, port: rest}
            periodSeconds: 5
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 18Gi} # docs/serving.md has the arithmetic, and smaller sizes.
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
