# Stock TF-Serving with this project's settings. Mount a folder of versions at /models/elmo.
ARG TF_SERVING_VERSION=2.20.0
FROM tensorflow/serving:${TF_SERVING_VERSION}

COPY config/*.config /etc/elmo/
ENV MODEL_NAME=elmo
CMD ["--model_config_file=/etc/elmo/models.config", \
     "--enable_batching=true", \
     "--batching_parameters_file=/etc/elmo/batching.config", \
     "--monitoring_config_file=/etc/elmo/monitoring.config"]
