"""The choices that shape a task's model and its training. Each model overrides some defaults."""

from typing import Annotated, Literal

from pydantic import Field

from elmo_tf.spec.architecture import Section
from elmo_tf.text.tokenizers import Tokenizer


class Settings(Section):
    task: Literal["tagging", "classification", "entailment", "qa", "srl", "coref"]
    elmo: Literal["none", "top", "mix"] = "mix"
    elmo_at: Literal["input", "output", "both"] = "input"
    l2: Annotated[float, Field(ge=0)] = 0.001
    layer_norm: bool = False
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    units: Annotated[int, Field(ge=1, le=2048)] = 64  # Of one direction of an LSTM.
    embedding_dim: Annotated[int, Field(ge=1, le=2048)] = 48
    # Makes the learned word vectors move faster, for tasks with only one label to a sentence.
    embedding_scale: Annotated[float, Field(gt=0)] = 1.0
    train_fraction: Annotated[float, Field(gt=0, le=1)] = 1.0
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 5
    dev_every: Annotated[int, Field(ge=1)] = 1
    batch_size: Annotated[int, Field(ge=1, le=4096)] = 32
    learning_rate: Annotated[float, Field(gt=0, le=10)] = 0.004
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    # How files are read. `evaluate` and `predict` go on reading them in the same way.
    tokenizer: Tokenizer = "auto"
    text_column: str | None = None
    label_column: str | None = None
    tag_scheme: Literal["io", "plain"] | None = None

    @property
    def elmo_places(self) -> list[str]:
        if self.elmo == "none":
            return []
        return ["input", "output"] if self.elmo_at == "both" else [self.elmo_at]


class Lexicon(Section):
    """The labels that a model can give, and the words that it has vectors for."""

    labels: list[str]
    learned_words: list[str]  # In lower case.
    pretrained_words: list[str]
    pretrained_dim: Annotated[int, Field(ge=0, le=65_536)]
