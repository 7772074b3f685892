"""TF-Serving's REST API, through a plain HTTP client.

To run it against a real TF-Serving, serve what test_conformance.py describes with this project's
flags, and set ELMO_TF_REST_SERVER to its REST HOST:PORT.
"""

import base64
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.support import STANDARD, assert_close, recorded

PREDICT = "/v1/models/elmo:predict"
YES = {"instances": ["Yes"]}
OUTPUTS = {"word_emb", "lstm_outputs1", "lstm_outputs2", "elmo", "default"}
OUTPUTS |= {"sequence_len", "truncated"}


@pytest.fixture(scope="module")
def call(request):
    """Sends a GET or, with a body, a POST."""
    address = os.environ.get("ELMO_TF_REST_SERVER")
    address = address or request.getfixturevalue("server").rest_address

    def send(path, body=None):
        content = {"data": body} if isinstance(body, bytes) else {"json": body}
        method = "GET" if body is None else "POST"
        return requests.request(method, f"http://{address}{path}", timeout=60, **content)

    return send


@pytest.mark.parametrize(
    "body",
    [
        YES,
        {"instances": [{"text": "Yes"}]},
        {"instances": [{"b64": base64.b64encode(b"Yes").decode()}]},
        {"instances": [{"text": {"b64": "WWVz"}}], "signature_name": "default"},
        {"instances": [{"tokens": ["Yes"], "sequence_len": 1}], "signature_name": "tokens"},
    ],
)
def test_row_form(call, body):
    reply = call(PREDICT, body)
    assert (reply.status_code, reply.headers["Content-Type"]) == (200, "application/json")
    assert list(reply.json()) == ["predictions"]
    (row,) = reply.json()["predictions"]
    assert (set(row), row["sequence_len"]) == (OUTPUTS, 1)
    assert row["truncated"] is False
    assert_close(row["lstm_outputs2"][:1], recorded(STANDARD)[1][1][2])


@pytest.mark.parametrize(
    "body",
    [
        {"inputs": ["Yes", ""]},
        {"inputs": {"text": ["Yes", {"b64": ""}]}, "signature_name": ""},
        {"inputs": {"tokens": [["Yes"], [""]], "sequence_len": [1, 0]}, "signature_name": "tokens"},
    ],
)
def test_column_form(call, body):
    reply = call(PREDICT, body).json()
    assert (list(reply), set(reply["outputs"])) == (["outputs"], OUTPUTS)
    assert reply["outputs"]["sequence_len"] == [1, 0]
    assert_close(reply["outputs"]["lstm_outputs2"][0][:1], recorded(STANDARD)[1][1][2])


def test_b64_carries_any_bytes(call):
    body = {"inputs": [{"b64": base64.b64encode(b"\xff \xfe\0").decode()}, "naïve 😀 text"]}
    assert call(PREDICT, body).json()["outputs"]["sequence_len"] == [2, 3]


def test_concurrent_callers_get_their_own_rows(call):
    def top_layer(tokens):
        row = {"tokens": tokens, "sequence_len": len(tokens)}
        reply = call(PREDICT, {"signature_name": "tokens", "instances": [row]})
        return reply.json()["predictions"][0]["lstm_outputs2"][: len(tokens)]

    sentences, layers = recorded(STANDARD)
    with ThreadPoolExecutor(8) as pool:
        assert_close(list(pool.map(top_layer, sentences * 2)), [array[2] for array in layers] * 2)


def test_status_and_a_pinned_version(call):
    statuses = call("/v1/models/elmo").json()["model_version_status"]
    (status,) = [status for status in statuses if status["state"] == "AVAILABLE"]
    assert status["status"] == {"error_code": "OK", "error_message": ""}
    assert status["version"].isdecimal()
    pinned = f"/v1/models/elmo/versions/{status['version']}"
    assert call(pinned).json() == {"model_version_status": [status]}
    assert call(f"{pinned}/metadata").json()["model_spec"]["version"] == status["version"]
    assert call(f"{pinned}:predict", YES).ok


def test_metadata(call):
    reply = call("/v1/models/elmo/metadata").json()
    assert (reply["model_spec"]["name"], reply["model_spec"]["signature_name"]) == ("elmo", "")
    signature = reply["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert (signature["method_name"], set(signature["outputs"])) == (
        "tensorflow/serving/predict",
        OUTPUTS,
    )
    assert signature["inputs"]["text"] == {
        "dtype": "DT_STRING",
        "tensor_shape": {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False},
        "name": "serving_default_text:0",
    }


def tokens(**inputs):
    return {"signature_name": "tokens", "inputs": inputs}


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v1/models/other:predict", YES, 404),
        ("/v1/models/other", None, 404),
        ("/v1/models/other/metadata", None, 404),
        ("/v1/models/elmo/versions/999:predict", YES, 404),
        ("/v1/models/elmo/versions/999", None, 404),
        ("/v1/models/elmo/labels/stable:predict", YES, 400),
        ("/v1/models", None, 400),
        ("/v1/models/elmo", YES, 400),
        ("/v1/models/elmo:other", YES, 400),
        (PREDICT, None, 400),
        (PREDICT, b"", 400),
        (PREDICT, b'{"instances": ["Yes"]', 400),
        (PREDICT, ["Yes"], 400),
        (PREDICT, {}, 400),
        (PREDICT, YES | {"inputs": ["Yes"]}, 400),
        (PREDICT, YES | {"signature_name": "other"}, 400),
        (PREDICT, YES | {"signature_name": 1}, 400),
        (PREDICT, YES | {"signature_name": "tokens"}, 400),
        (PREDICT, {"instances": []}, 400),
        (PREDICT, {"instances": "Yes"}, 400),
        (PREDICT, {"instances": [1]}, 400),
        (PREDICT, {"instances": [None]}, 400),
        (PREDICT, {"instances": ["Yes", ["Yes"]]}, 400),
        (PREDICT, {"instances": ["Yes", {"text": "Yes"}]}, 400),
        (PREDICT, {"instances": [{"text": "Yes", "more": "Yes"}]}, 400),
        (PREDICT, {"instances": [{"b64": "!!"}]}, 400),
        (PREDICT, {"instances": ["a"] * 40_000}, 400),
        (PREDICT, {"inputs": {"txt": ["Yes"]}}, 400),
        (PREDICT, tokens(tokens=[["a"], ["a", "b"]], sequence_len=[1, 2]), 400),
        (PREDICT, tokens(tokens=[["a"]], sequence_len=[1.5]), 400),
        (PREDICT, tokens(tokens=[["a"]], sequence_len=[True]), 400),
        (PREDICT, tokens(tokens=[["a"]], sequence_len=[2**31]), 400),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_errors(call, path, body, status):
    reply = call(path, body)
    assert (reply.status_code, list(reply.json())) == (status, ["error"])
    assert reply.json()["error"].strip()


def test_metrics_count_requests(call):
    def count():
        lines = call("/monitoring/prometheus/metrics").text.splitlines()
        own = [line for line in lines if 'model_name="elmo"' in line and '"REST"' in line]
        name = ":tensorflow:serving:request_latency_count{"
        return sum(float(line.split()[-1]) for line in own if line.startswith(name))

    before = count()
    assert call(PREDICT, YES).ok
    assert count() == before + 1
