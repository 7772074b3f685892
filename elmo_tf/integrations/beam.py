"""ELMo as a step of an Apache Beam pipeline."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from elmo_tf.errors import InputError, check_count
from elmo_tf.files.paths import Handle
from elmo_tf.integrations.model_source import ModelSource
from elmo_tf.text.sentence_encoder import Layers, mean_over_tokens
from elmo_tf.text.token_lists import Sentence

try:
    from apache_beam.ml.inference.base import ModelHandler, PredictionResult
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ElmoModelHandler needs the extra `beam`: pip install '.[beam]' in a clone of elmo-tf.",
        name=error.name,
    ) from None

__all__ = ["ElmoModelHandler"]

Embed = Callable[[Sequence[Sentence]], list[np.ndarray]]


class ElmoModelHandler(ModelHandler[Sentence, PredictionResult, Embed]):
    """For `RunInference`. Each sentence gives a `PredictionResult` with its vectors as `inference`.

    Each worker process loads the model once, and its threads share it.

    Args:
        model: A preset's name, or a path or URL that every worker can read. The URL may be on any
            of Beam's file systems. By default, the bundled model.
        layers: As for `Embedder.embed`.
        pooled: Give the mean over a sentence's tokens, in place of a vector for each.
        batch_tokens: The most tokens in a batch. A longer sentence is a batch by itself.
        engine, precision, tokenizer, vocab, options, weights: As for `elmo_tf.load`.
    """

    def __init__(
        self,
        model: Handle | None = None,
        layers: Layers = "average",
        *,
        pooled: bool = False,
        batch_tokens: int = 8192,
        engine: str | None = "auto",
        precision: str = "float32",
        tokenizer: str | None = None,
        vocab: Handle | None = None,
        options: Handle | None = None,
        weights: Handle | None = None,
    ) -> None:
        check_count("batch_tokens", batch_tokens)
        # With a lower minimum, Beam would shrink batches to make each take less time.
        super().__init__(
            min_batch_size=batch_tokens, max_batch_size=batch_tokens, element_size_fn=_token_count
        )
        self._source = ModelSource(
            {"model": model, "options": options, "weights": weights, "vocab": vocab},
            {"engine": engine, "precision": precision, "tokenizer": tokenizer},
        )
        self._layers, self._pooled = layers, pooled

    def load_model(self) -> Embed:
        """A plain function, as Beam may keep it in another process and call it through a proxy."""
        model, layers, pooled = self._source.load(), self._layers, self._pooled

        def embed(batch: Sequence[Sentence]) -> list[np.ndarray]:
            arrays = model.embed_iter(batch, layers)
            return list(map(mean_over_tokens, arrays) if pooled else arrays)

        return embed

    def update_model_path(self, model_path: str | None = None) -> None:
        """For `RunInference`'s `model_metadata_pcoll`."""
        if model_path:
            self._source = dataclasses.replace(self._source, handles={"model": model_path})

    def run_inference(
        self,
        batch: Sequence[Sentence],
        model: Embed,
        inference_args: dict[str, Any] | None = None,
    ) -> Iterable[PredictionResult]:
        if pair := next(filter(_is_keyed, batch), None):
            raise InputError(
                f"{pair!r:.60} looks like a key and a sentence. Wrap ElmoModelHandler in Beam's "
                "KeyedModelHandler or, if these are two tokens, pass them as a list."
            )
        return [PredictionResult(*pair) for pair in zip(batch, model(batch), strict=True)]

    def validate_inference_args(self, inference_args: dict[str, Any] | None) -> None:
        if inference_args:
            raise InputError("ELMo takes no inference_args. Give ElmoModelHandler the settings.")

    def get_metrics_namespace(self) -> str:
        return "elmo_tf"


def _is_keyed(element: Any) -> bool:
    """Such a pair would otherwise be embedded as a sentence of two tokens."""
    return isinstance(element, tuple) and len(element) == 2 and _token_count(element[1]) > 1


def _token_count(element: Any) -> int:
    """A string counts as its words, as the tokenizer is known only once the model is loaded."""
    if isinstance(element, str):
        return max(1, len(element.split()))
    # What is no sentence is refused later, where RunInference's exception handling applies.
    return max(1, len(element)) if hasattr(element, "__len__") else 1
