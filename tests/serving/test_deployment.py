"""The files that run stock TF-Serving."""

import json
import math
import re

import yaml
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from tensorflow_serving.config import model_server_config_pb2

from elmo_serving import tf_serving
from elmo_serving.limits import MAX_POSITIONS
from elmo_serving.server.rest_api import METRICS_PATH
from tests.support import ROOT

SERVING = ROOT / "serving"

# tensorflow-serving-api does not ship monitoring_config.proto, so its fields are declared here.
MESSAGES = {
    "PrometheusConfig": {"enable": {"type": "TYPE_BOOL"}, "path": {"type": "TYPE_STRING"}},
    "MonitoringConfig": {"prometheus_config": {"type_name": ".PrometheusConfig"}},
}


def parse(name, message):
    if isinstance(message, str):
        pool = descriptor_pool.DescriptorPool()
        file = descriptor_pb2.FileDescriptorProto(name="config")
        for message_name, fields in MESSAGES.items():
            declared = file.message_type.add(name=message_name)
            for number, (field, kind) in enumerate(fields.items(), 1):
                declared.field.add(name=field, number=number, label="LABEL_OPTIONAL", **kind)
        pool.Add(file)
        message = message_factory.GetMessageClass(pool.FindMessageTypeByName(message))()
    return text_format.Parse((SERVING / "config" / name).read_text(), message)


def test_metrics_are_where_the_local_server_has_them():
    prometheus = parse("monitoring.config", "MonitoringConfig").prometheus_config
    assert (prometheus.enable, prometheus.path) == (True, METRICS_PATH)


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

    assert json.loads(command)[1:] == tf_serving.shared_flags("/etc/elmo")
    assert not {"command", "entrypoint", "args"} & {*service, *container}  # Both run those flags.
    flags = dict(flag.split("=") for flag in json.loads(command))
    assert not [flag for flag in flags if "batching" in flag]

    _, pause = container["lifecycle"]["preStop"]["exec"]["command"]
    grace = deployment["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]
    assert int(flags["--rest_api_timeout_in_ms"]) / 1000 < int(pause) < grace

    outputs = MAX_POSITIONS * 4 * (512 + 3 * 1024) / 2**30  # The arithmetic of docs/serving.md.
    gib = math.ceil(2 * 5.6 * outputs + 2)
    assert (service["mem_limit"], container["resources"]["limits"]["memory"]) == (
        f"{gib}g",
        f"{gib}Gi",
    )
