"""ELMo as a step of a scikit-learn pipeline."""

import copy
import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from elmo_tf import presets
from elmo_tf.embedder import Embedder, load
from elmo_tf.errors import InputError
from elmo_tf.files.paths import Handle
from elmo_tf.text.sentence_encoder import Layers, layer_indices, vector_shape
from elmo_tf.text.token_lists import Sentence

try:
    from sklearn.base import BaseEstimator, TransformerMixin, clone
    from sklearn.utils.validation import check_is_fitted
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ElmoVectorizer needs the extra `sklearn`: pip install '.[sklearn]' in a clone of elmo-tf.",
        name=error.name,
    ) from None

__all__ = ["ElmoVectorizer"]

_UNSET = "float32", "auto", None, None


class ElmoVectorizer(TransformerMixin, BaseEstimator):
    """Turns each text into one row of features: the mean of its tokens' vectors.

    `fit` learns nothing from the texts. It loads the model, which a fitted vectorizer's pickle
    then holds.

    Args:
        model: Anything that `elmo_tf.load` opens or returns. By default, the bundled model.
        layers: As in `Embedder.embed`. `"all"` puts the layers side by side.
        tokenizer, precision, batch_size, engine: As in `elmo_tf.load`.
    """

    engine: str | None = "auto"  # For pickles that were made before there was a choice.

    def __init__(
        self,
        model: Handle | Embedder | None = None,
        layers: Layers = "average",
        tokenizer: str | None = None,
        precision: str = "float32",
        batch_size: int | None = None,
        engine: str | None = "auto",
    ) -> None:
        self.model = model
        self.layers = layers
        self.tokenizer = tokenizer
        self.precision = precision
        self.batch_size = batch_size
        self.engine = engine

    def __sklearn_clone__(self) -> Self:
        """Clones share a loaded model. A copy would be built and traced again in every fold."""
        if not isinstance(self.model, Embedder) or self.model._stateful:
            return super().__sklearn_clone__()
        return clone(copy.copy(self).set_params(model=None)).set_params(model=self.model)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"default_model": presets.DEFAULT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle that names no model keeps the default of its day, also when fitted again."""
        state = dict(state)
        default = state.pop("default_model", presets.FIRST_DEFAULT)
        if state["model"] is None and default != presets.DEFAULT:
            state["model"] = default
        super().__setstate__(state)

    def fit(self, X: Any = None, y: Any = None) -> Self:
        settings: dict[str, Any] = {"tokenizer": self.tokenizer, "batch_size": self.batch_size}
        if not isinstance(self.model, Embedder):
            embedder = load(self.model, self.precision, engine=self.engine, **settings)
        elif (self.precision, self.engine or "auto", *settings.values()) == _UNSET:
            embedder = self.model
        else:
            raise InputError("The model is loaded already. Give these settings to elmo_tf.load.")
        layer_indices(self.layers, embedder.num_layers)
        self.embedder_ = embedder
        return self

    def transform(self, X: Iterable[Sentence]) -> np.ndarray:
        """Takes a list, an array or a pandas column of texts. Gives `[texts, features]`."""
        check_is_fitted(self)
        if isinstance(X, np.ndarray) and X.shape[1:] == (1,):  # Each text would be one token.
            raise InputError(f"Expected a flat array of texts, not shape {X.shape}. Use X.ravel().")
        return self.embedder_.embed_pooled(X, self.layers).reshape(-1, self._num_features)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([f"elmo{index}" for index in range(self._num_features)], object)

    @property
    def _num_features(self) -> int:
        return math.prod(vector_shape(self.layers, self.embedder_.num_layers, self.embedder_.dim))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.transformer_tags.preserves_dtype = []
        return tags
