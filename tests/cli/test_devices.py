"""What the commands set for GPUs. The settings are global, and can be read without a GPU."""

import os

import pytest
import tensorflow as tf
from tensorflow.python.framework.config import disable_op_determinism, is_op_determinism_enabled

import elmo_tf
from elmo_cli import score, train
from tests.support import STANDARD

VARIABLES = "TF_FORCE_GPU_ALLOW_GROWTH", "NVIDIA_TF32_OVERRIDE"


def settings():
    tf32 = tf.config.experimental.tensor_float_32_execution_enabled()
    return tf32, is_op_determinism_enabled(), *map(os.environ.get, VARIABLES)


@pytest.fixture(autouse=True)
def tensorflows_defaults(monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    for command in (score, train):
        monkeypatch.setattr(command, "run", lambda _: None)
    tf.config.experimental.enable_tensor_float_32_execution(True)
    yield
    disable_op_determinism()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("score in", (False, False, "true", "0")),
        ("score in --tf32", (True, False, "true", None)),
        ("train in --output out --deterministic", (False, True, "true", "0")),
    ],
)
def test_commands_keep_float32_whole_and_take_memory_as_they_need_it(cli, command, expected):
    cli(*command.split())
    assert settings() == expected


def test_a_user_can_turn_memory_growth_off(cli, monkeypatch):
    monkeypatch.setenv("TF_FORCE_GPU_ALLOW_GROWTH", "false")
    cli("score", "in")
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "false"


def test_commands_turn_onednn_on_unless_the_user_has_chosen(cli, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    cli("score", "in")
    assert os.environ.pop("TF_ENABLE_ONEDNN_OPTS") == "0"
    cli("score", "in")
    assert os.environ["TF_ENABLE_ONEDNN_OPTS"] == "1"


def test_the_library_changes_no_setting():
    elmo_tf.load(STANDARD, engine="tensorflow").embed(["a b"])
    assert settings() == (True, False, None, None)
