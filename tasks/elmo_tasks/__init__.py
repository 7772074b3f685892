"""The six tasks of the paper, as `elmo-tf task` runs them. Only the names here are public."""

from typing import TYPE_CHECKING, Any

try:
    from elmo_tasks import metrics  # noqa: F401 (a missing extra shows now)
    from elmo_tasks.trained import TrainedTask, load
    from elmo_tasks.training import train
except ModuleNotFoundError as error:
    error.add_note("The tasks need the extra `paper`: pip install '.[paper]' in a clone.")
    raise

if TYPE_CHECKING:
    from elmo_tasks.keras_tagging import CRF, CRFLoss, SpanF1

__all__ = ["CRF", "CRFLoss", "SpanF1", "TrainedTask", "load", "train"]


def __getattr__(name: str) -> Any:
    """The Keras classes are imported on first use, since TensorFlow takes seconds."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from elmo_tasks import keras_tagging

    return getattr(keras_tagging, name)
