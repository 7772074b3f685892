import types
import warnings

import pytest
import tensorflow as tf

from elmo_tf.engines import choice as precision


@pytest.mark.parametrize(
    ("device", "details", "mode", "blamed"),
    [
        ("GPU", {"compute_capability": (7, 5)}, "bfloat16", ["GPU"]),
        ("GPU", {"compute_capability": (8, 0)}, "bfloat16", []),
        ("GPU", {}, "bfloat16", []),  # Not NVIDIA's.
        ("CPU", {"compute_capability": (9, 0)}, "bfloat16", ["machine"]),  # In tf.device("CPU").
        ("GPU", {"compute_capability": (9, 0)}, "int8", ["machine"]),  # It runs on the CPU.
    ],
)
def test_it_judges_the_device_in_use(monkeypatch, device, details, mode, blamed):
    """Beside a GPU, on a CPU that is fastest in float32."""
    monkeypatch.setattr(precision, "_product_seconds", lambda _, name: 1 + (name != "float32"))
    monkeypatch.setattr(tf, "add", lambda *_: types.SimpleNamespace(device=f"/device:{device}:0"))
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: ["a GPU"])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: details)
    with warnings.catch_warnings(record=True, action="always") as caught:
        precision.warn_if_slower(mode)
    assert [str(warning.message).split()[1] for warning in caught] == blamed
