"""What a client knows of one version of a served model. It all comes from the signature map."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import grpc

from elmo_serving.client.connection import Connection, ServerError
from elmo_serving.exports.earlier import checks_requests, probed_tokenizer
from elmo_serving.exports.names import KEPT, TOKENIZER_PREFIX, tokenizer_in
from elmo_tf.errors import ModelError
from elmo_tf.spec.arrays import Arrays
from elmo_tf.text.tokenizers import Tokenizer


class ServedModel:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.signatures, self.version = connection.signatures()
        # A user's Keras model has no `tokens` signature, and so nothing here.
        self.outputs = self.signatures["tokens"].outputs if "tokens" in self.signatures else {}
        self.named = next((n for n in self.signatures if n.startswith(TOKENIZER_PREFIX)), None)
        self.is_earlier = not checks_requests(self.signatures)

    def __str__(self) -> str:
        return f"{self._connection.model_name} at {self._connection.address}"

    def is_same(self, other: "ServedModel") -> bool:
        return (self.version, self.signatures) == (other.version, other.signatures)

    @property
    def is_bilm(self) -> bool:
        return "elmo" in self.outputs and "truncated" in self.outputs

    @property
    def num_layers(self) -> int:
        return 1 + sum(name.startswith("lstm_outputs") for name in self.outputs)

    @property
    def dim(self) -> int:
        return self.outputs["elmo"].tensor_shape.dim[-1].size

    @property
    def task(self) -> Literal["tagging", "classification"] | None:
        if "tags" in self.outputs:
            return "tagging"
        return "classification" if "label" in self.outputs else None

    @functools.cached_property
    def labels(self) -> list[str]:
        """In the order of the output `probabilities`. Empty for an export without that output."""
        if "labels" not in self.outputs:
            return []
        outputs = self.predict("tokens", {"tokens": [[""]], "sequence_len": [0]}, ["labels", *KEPT])
        return [label.decode() for label in outputs["labels"][0]]

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        if self.named:
            return tokenizer_in(self.named)
        if not self.outputs:
            raise ModelError(f"{self} does not name its tokenizer. Export the model again.")
        return probed_tokenizer(self.predict)

    def predict(self, signature: str, inputs: Mapping[str, Any], outputs: Sequence[str]) -> Arrays:
        """Fails with `ABORTED` if another version answers."""
        arrays, version = self._connection.predict(signature, inputs, outputs)
        declared = self.signatures[signature].outputs
        # A server that was restarted on other exports may have given this number to another model.
        fits = all(
            dim.size in (-1, size)
            for name, array in arrays.items()
            for dim, size in zip(declared[name].tensor_shape.dim, array.shape, strict=False)
        )
        if version != self.version or not fits:
            message = f"{self} changed to version {version} during the job. Run it again."
            raise ServerError(message, grpc.StatusCode.ABORTED)
        return arrays
