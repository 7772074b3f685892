"""What the page shows of the sentences typed into it, as plain data."""

import math
from typing import Any

import numpy as np

from elmo_paper.analysis import normalised
from elmo_paper.analysis.neighbours import excerpt, positions_of
from elmo_paper.explore.concordance import EXCERPT, Concordance
from elmo_tf.embedder import Embedder
from elmo_tf.errors import InputError, ModelError
from elmo_tf.text.sentence_encoder import layer_indices

MAX_CHARACTERS = 5000
SUBSTITUTES = 6
DIRECTIONS = "forward", "backward", "both"


class Explorer:
    """Each line of a text is a sentence. A word is named by its sentence and position, from 0."""

    def __init__(self, model: Embedder, name: str, corpus: Concordance | None = None) -> None:
        self._model, self._name, self._corpus = model, name, corpus
        model.embed([["ELMo", "starts"]])  # The engine starts now, not with the first question.
        self._why_no_scores = None
        try:
            model.score([["ELMo", "starts"]])
        except ModelError as error:
            self._why_no_scores = str(error)

    def about(self) -> dict[str, Any]:
        return {
            "model": self._name,
            "layers": self._model.num_layers,
            "dim": self._model.dim,
            "max_characters": MAX_CHARACTERS,
            "why_no_scores": self._why_no_scores,
            "corpus": self._corpus and self._corpus.about(),
        }

    def sentences(self, text: str) -> list[list[dict[str, Any]]]:
        """Each token, with its surprisals in bits if the model has a softmax."""
        sentences = self._split(text)
        rows: list[list[dict[str, Any]]] = [[{"word": t} for t in tokens] for tokens in sentences]
        if not self._why_no_scores:
            for row, score in zip(rows, self._model.score(sentences), strict=True):
                bits = (score.surprisal / math.log(2)).tolist()
                for token, (ahead, behind), unknown in zip(
                    row, bits, score.is_unknown, strict=True
                ):
                    token.update(forward=ahead, backward=behind, unknown=bool(unknown))
        return rows

    def word(self, text: str, sentence: int, position: int) -> dict[str, Any]:
        """Its substitutes, and its cosine in each layer with the word's other uses in the text."""
        sentences = self._split(text)
        tokens = _chosen(sentences, sentence, position)
        found = {k: positions_of(tokens[position], other) for k, other in enumerate(sentences)}
        holding = [k for k in found if found[k]]
        arrays = self._model.embed([sentences[k] for k in holding], "all")
        vectors = dict(zip(holding, map(normalised, arrays), strict=True))
        own = vectors[sentence][:, position]  # [layers, dim]
        uses = [
            {
                "excerpt": excerpt(sentences[k], at, EXCERPT),
                "cosines": np.einsum("ld,ld->l", vectors[k][:, at], own).tolist(),
            }
            for k in holding
            for at in found[k]
            if (k, at) != (sentence, position)
        ]
        substitutes = {
            direction: self._model.substitutes(tokens, position, SUBSTITUTES, direction)
            for direction in ([] if self._why_no_scores else DIRECTIONS)
        }
        context = excerpt(tokens, position, EXCERPT)
        return {"excerpt": context, "substitutes": substitutes, "uses": uses}

    def corpus(self, text: str, sentence: int, position: int, layer: int) -> dict[str, Any]:
        """Its nearest uses in the corpus, and the map of its senses there."""
        if self._corpus is None:
            raise InputError("There is no corpus. Name one: elmo-tf explore corpus.txt")
        tokens = _chosen(self._split(text), sentence, position)
        (layer,) = layer_indices(layer, self._model.num_layers)
        vector = normalised(self._model.embed([tokens], layer)[0][position])
        return self._corpus.look_up(tokens[position], vector, layer)

    def _split(self, text: str) -> list[list[str]]:
        if len(text) > MAX_CHARACTERS:
            raise too_long()
        located = self._model.tokenize(text.split("\n"))
        return [[token.text for token in tokens] for tokens in located if tokens]


def too_long() -> InputError:
    return InputError(
        f"The limit is {MAX_CHARACTERS:,} characters. Shorten the text, or give it to "
        "`elmo-tf score` as a file."
    )


def _chosen(sentences: list[list[str]], sentence: int, position: int) -> list[str]:
    if not (0 <= sentence < len(sentences) and 0 <= position < len(sentences[sentence])):
        raise InputError(f"The text has no word {position} in sentence {sentence}.")
    return sentences[sentence]
