# A worker for `elmo-tf pipeline` on a cluster. Build it from the repository's root:
#   docker build -f pipeline/worker.Dockerfile -t elmo-worker .
# The machine that submits jobs needs the same Python, Beam and elmo-tf as the image.
ARG PYTHON_VERSION=3.11
ARG BEAM_VERSION=2.79.0
FROM apache/beam_python${PYTHON_VERSION}_sdk:${BEAM_VERSION} AS beam

FROM python:${PYTHON_VERSION}-slim
ARG BEAM_VERSION
# Beam's extras for the file systems in use: gcp, aws, azure or hadoop.
ARG FILE_SYSTEMS=gcp,aws
COPY . /tmp/elmo-tf
RUN pip install --no-cache-dir "/tmp/elmo-tf[beam]" "apache-beam[${FILE_SYSTEMS}]==${BEAM_VERSION}"

# A preset is downloaded once, here, and not by every worker.
ARG MODEL=mini
ENV ELMO_TF_CACHE=/opt/elmo-tf
RUN elmo-tf info --model "${MODEL}"

COPY --from=beam /opt/apache/beam /opt/apache/beam
ENTRYPOINT ["/opt/apache/beam/boot"]
