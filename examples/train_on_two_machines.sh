#!/usr/bin/env bash
# Run on both machines, with 0 on the first and 1 on the second, then any arguments of
# `elmo-tf train`. Both must see the text and the output folder at the same paths.
#
#   WORKER_0=first:7000 WORKER_1=second:7000 train_on_two_machines.sh 0 corpus/*.gz --output run
set -euo pipefail

index=$1
shift
export TF_CONFIG="{
  \"cluster\": {\"worker\": [\"$WORKER_0\", \"$WORKER_1\"]},
  \"task\": {\"type\": \"worker\", \"index\": $index}
}"
exec elmo-tf train "$@"
