"""ELMo in production: a SavedModel for TF-Serving, and its client. Only these names are public."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elmo_serving.client import Client
    from elmo_serving.client.connection import ServerError
    from elmo_serving.exports.exporting import export

__all__ = ["Client", "ServerError", "export"]

_MODULES = {"Client": "client", "ServerError": "client.connection", "export": "exports.exporting"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `elmo-tf --help` reads `limits` without TensorFlow."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
