# Stock TF-Serving with this project's settings. Mount a folder of versions at /models/elmo.
ARG TF_SERVING_VERSION=2.20.0
FROM tensorflow/serving:${TF_SERVING_VERSION}

COPY config/*.config /etc/elmo/
ENV MODEL_NAME=elmo
# Compose and Kubernetes run these flags too. Never add --enable_batching: see docs/serving.md.
CMD ["--model_config_file=/etc/elmo/models.config", \
     "--monitoring_config_file=/etc/elmo/monitoring.config", \
     "--grpc_max_threads=256", \
     "--rest_api_num_threads=256", \
     "--rest_api_timeout_in_ms=120000"]
