"""ELMo in production: a SavedModel for TF-Serving, and its client. Only these names are public."""

from elmo_serving.client import Client, ServerError
from elmo_serving.exporting import export

__all__ = ["Client", "ServerError", "export"]
