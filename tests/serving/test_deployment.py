"""The files that run stock TF-Serving."""

import json
import re

import pytest
import yaml
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    wrappers_pb2,
)
from tensorflow_serving.config import model_server_config_pb2

import elmo_serving
import elmo_tf
from elmo_serving import tf_serving
from elmo_serving.client import ROWS_PER_REQUEST
from elmo_serving.server.rest_api import METRICS_PATH
from tests import numpy_elmo
from tests.support import ROOT, STANDARD, read_json, write_model

SERVING = ROOT / "serving"

# tensorflow-serving-api ships neither of these messages, so the fields that we use are declared
# here, with the names and types of session_bundle_config.proto and monitoring_config.proto.
INT64 = {"type_name": f".{wrappers_pb2.Int64Value.DESCRIPTOR.full_name}"}
MESSAGES = {
    "BatchingParameters": {
        "max_batch_size": INT64,
        "batch_timeout_micros": INT64,
        "max_enqueued_batches": INT64,
        "num_batch_threads": INT64,
        "pad_variable_length_inputs": {"type": "TYPE_BOOL"},
    },
    "PrometheusConfig": {"enable": {"type": "TYPE_BOOL"}, "path": {"type": "TYPE_STRING"}},
    "MonitoringConfig": {"prometheus_config": {"type_name": ".PrometheusConfig"}},
}


def parse(name, message):
    if isinstance(message, str):
        pool = descriptor_pool.DescriptorPool()
        pool.AddSerializedFile(wrappers_pb2.DESCRIPTOR.serialized_pb)
        file = descriptor_pb2.FileDescriptorProto(
            name="config", dependency=[wrappers_pb2.DESCRIPTOR.name]
        )
        for message_name, fields in MESSAGES.items():
            declared = file.message_type.add(name=message_name)
            for number, (field, kind) in enumerate(fields.items(), 1):
                declared.field.add(name=field, number=number, label="LABEL_OPTIONAL", **kind)
        pool.Add(file)
        message = message_factory.GetMessageClass(pool.FindMessageTypeByName(message))()
    return text_format.Parse((SERVING / "config" / name).read_text(), message)


def test_configs():
    batching = parse("batching.config", "BatchingParameters")
    assert (batching.max_batch_size.value, batching.pad_variable_length_inputs) == (
        ROWS_PER_REQUEST,
        True,
    )
    assert parse("monitoring.config", "MonitoringConfig").prometheus_config.enable
    assert parse("monitoring.config", "MonitoringConfig").prometheus_config.path == METRICS_PATH
    threads = batching.max_batch_size.value * batching.num_batch_threads.value
    assert f"--grpc_max_threads={threads}" in tf_serving.tuning_flags("")


def test_the_files_agree_with_each_other():
    (model,) = parse(
        "models.config", model_server_config_pb2.ModelServerConfig()
    ).model_config_list.config
    command = (SERVING / "Dockerfile").read_text().partition("CMD")[2].replace("\\\n", "")
    named = re.findall(r"/etc/elmo/(\S+)", " ".join(json.loads(command)))
    assert sorted(named) == sorted(path.name for path in SERVING.glob("config/*.config"))

    service = yaml.safe_load((SERVING / "compose.yaml").read_text())["services"]["elmo"]
    assert service["volumes"][0].endswith(f":{model.base_path}:ro")
    assert all(port.startswith("127.0.0.1:") for port in service["ports"])
    deployment, _ = yaml.safe_load_all((SERVING / "kubernetes.yaml").read_text())
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert container["volumeMounts"][0]["mountPath"] == model.base_path
    assert container["readinessProbe"]["httpGet"]["path"].startswith(f"/v1/models/{model.name}/")

    assert json.loads(command)[1:] == tf_serving.tuning_flags("/etc/elmo")
    assert not {"command", "entrypoint", "args"} & {*service, *container}  # Both run those flags.


def test_export_names_the_longest_row_that_fits_and_the_examples_use_it(cli, tmp_path):
    options = read_json(STANDARD / "options.json")
    options["lstm"] |= {"dim": 512, "projection_dim": 512}  # Outputs as wide as `original`'s.
    model = write_model(tmp_path / "wide", options, numpy_elmo.random_weights(options))
    with pytest.warns(elmo_tf.ElmoWarning, match=r"2 GiB.*--max-tokens 1169\."):
        elmo_serving.export(model, tmp_path / "base")
    assert not cli("export", tmp_path / "base", "--model", model, "--max-tokens", 1169).err
    per_token, per_row = 4 * (512 + 3 * 1024), 4 * 1024
    assert 128 * (1169 * per_token + per_row) < 2**31 <= 128 * (1170 * per_token + per_row)

    gib = tf_serving.BATCH_THREADS * 4 * 2 + 2  # The arithmetic of docs/serving.md.
    for name, size in [("compose.yaml", f"mem_limit: {gib}g"), ("kubernetes.yaml", f"{gib}Gi}}")]:
        text = (SERVING / name).read_text()
        assert "--model original --max-tokens 1169" in text
        assert size in text
