# For `elmo-tf export exports/elmo --model original`.
services:
  elmo:
    build: . # The image has the flags.
    image: elmo-serving
    restart: unless-stopped
    mem_limit: 7g # docs/serving.md has the arithmetic.
    # The server has no authentication, so its ports open on this machine only.
    ports:
      - "127.0.0.1:8500:8500" # gRPC
      - "127.0.0.1:8501:8501" # REST and metrics
    volumes:
      - "${ELMO_EXPORTS:?set it to the absolute path of a folder from elmo-tf export}:/models/elmo:ro"
