# Stock TF-Serving with this project's settings. Mount a folder of versions at /models/elmo.
ARG TF_SERVING_VERSION=2.20.0
FROM tensorflow/serving:${TF_SERVING_VERSION}

COPY config/*.config /etc/elmo/
ENV MODEL_NAME=elmo
# Compose and Kubernetes run these flags too. They are elmo_serving.tf_serving's, where the threads
# are max_batch_size times num_batch_threads, and a test keeps the two the same.
CMD ["--model_config_file=/etc/elmo/models.config", \
     "--enable_batching=true", \
     "--batching_parameters_file=/etc/elmo/batching.config", \
     "--monitoring_config_file=/etc/elmo/monitoring.config", \
     "--grpc_max_threads=256", \
     "--rest_api_num_threads=256"]
