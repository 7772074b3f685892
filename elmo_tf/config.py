"""A biLM's architecture, under the names of bilm-tf's options.json."""

import difflib
from typing import Annotated, Any, Literal, Self, TypeVar

import pydantic
from pydantic import Field

from elmo_tf.errors import ModelError

# The original model has 94 million.
MAX_PARAMETERS = 2_000_000_000

Size = Annotated[int, Field(ge=1, le=65_536)]
Clip = Annotated[float, Field(gt=0)] | None


class Section(pydantic.BaseModel):
    """A part of an options file. Other tools' keys are ignored."""

    model_config = pydantic.ConfigDict(frozen=True, extra="ignore", allow_inf_nan=False)


class CharacterEmbedding(Section):
    dim: Size


class CharCNNOptions(Section):
    activation: Literal["relu", "tanh"]
    embedding: CharacterEmbedding
    filters: Annotated[tuple[tuple[Size, Size], ...], Field(min_length=1, max_length=64)]
    max_characters_per_token: Annotated[int, Field(ge=3, le=1024)]
    # 261 in training and 262 once published. The weights are the same.
    n_characters: Literal[261, 262] = Field(262, exclude=True)
    n_highway: Annotated[int, Field(ge=0, le=64)] = 0

    @pydantic.field_validator("n_highway", mode="before")
    @classmethod
    def _null_is_none_at_all(cls, value: Any) -> Any:
        return 0 if value is None else value

    @pydantic.model_validator(mode="after")
    def _filters_fit_a_token(self) -> Self:
        widest = max(width for width, _ in self.filters)
        if widest > self.max_characters_per_token:
            raise ValueError(
                f"a filter of width {widest} is wider than max_characters_per_token, "
                f"{self.max_characters_per_token}"
            )
        return self

    @property
    def features(self) -> int:
        return sum(count for _, count in self.filters)

    @property
    def reader_parameters(self) -> int:
        return sum((width * self.embedding.dim + 1) * count for width, count in self.filters)


class CharLSTMOptions(Section):
    embedding: CharacterEmbedding
    dim: Size  # Cells in each direction.
    max_characters_per_token: Annotated[int, Field(ge=3, le=1024)]
    n_highway: Annotated[int, Field(ge=0, le=64)] = 0

    @property
    def features(self) -> int:
        return 2 * self.dim

    @property
    def reader_parameters(self) -> int:
        return 2 * (self.embedding.dim + self.dim + 1) * 4 * self.dim


class LSTMOptions(Section):
    dim: Size
    projection_dim: Size
    n_layers: Annotated[int, Field(ge=1, le=64)] = 1
    cell_clip: Clip = None
    proj_clip: Clip = None
    use_skip_connections: bool = False

    @pydantic.model_validator(mode="after")
    def _projection_narrows(self) -> Self:
        if self.projection_dim > self.dim:
            raise ValueError(f"projection_dim, {self.projection_dim}, exceeds dim, {self.dim}")
        return self

    @property
    def parameters(self) -> int:
        cells, size = self.dim, self.projection_dim
        return self.n_layers * ((2 * size + 1) * 4 * cells + cells * size * (cells != size))


class TransformerOptions(Section):
    dim: Size  # The width of the feed-forward networks.
    projection_dim: Size
    n_layers: Annotated[int, Field(ge=1, le=64)] = 1
    n_heads: Size
    window: Annotated[int, Field(ge=2, le=1024)]

    @pydantic.model_validator(mode="after")
    def _heads_share_a_vector(self) -> Self:
        if self.projection_dim % self.n_heads:
            raise ValueError(
                f"n_heads, {self.n_heads}, does not divide projection_dim, {self.projection_dim}"
            )
        return self

    @property
    def parameters(self) -> int:
        size = self.projection_dim
        attention = 4 * (size + 1) * size + self.window * self.n_heads
        feed_forward, norm = (2 * size + 1) * self.dim + size, 2 * size
        return self.n_layers * (attention + feed_forward + 2 * norm) + norm


class Architecture(Section):
    """With neither way to read characters, the token encoder is a table of words, as in bilm-tf."""

    char_cnn: CharCNNOptions | None = None
    char_lstm: CharLSTMOptions | None = None
    lstm: LSTMOptions | None = None
    transformer: TransformerOptions | None = None
    separate_directions: bool = False  # Each has its own token encoder and softmax.

    @pydantic.model_serializer(mode="wrap")
    def _only_what_it_has(self, dump: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Other tools test for keys, and stored digests cover this very text."""
        return {name: value for name, value in dump(self).items() if value}

    @pydantic.model_validator(mode="before")
    @classmethod
    def _no_misspelt_part(cls, values: Any) -> Any:
        """Unknown keys are ignored, so a slip here would quietly give another kind of model."""
        given = values if isinstance(values, dict) else {}
        meant = ["separate_directions"]
        if not (given.get("char_cnn") or given.get("char_lstm")):
            meant += ["char_cnn", "char_lstm"]
        for key in given.keys() - cls.model_fields.keys():
            for name in difflib.get_close_matches(key.lower(), meant, 1, cutoff=0.75):
                raise ValueError(f"it has the unknown key {key!r}; write {name!r}")
        return values

    @pydantic.model_validator(mode="after")
    def _one_of_each_part(self) -> Self:
        if self.char_cnn and self.char_lstm:
            raise ValueError("it has both char_cnn and char_lstm; keep one")
        if bool(self.lstm) == bool(self.transformer):
            raise ValueError("it needs one of lstm and transformer, and only one")
        return self

    @pydantic.model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.parameters > MAX_PARAMETERS:
            raise ValueError(
                f"the model would have {self.parameters:,} parameters, and the limit is "
                f"{MAX_PARAMETERS:,}"
            )
        return self

    @property
    def characters(self) -> CharCNNOptions | CharLSTMOptions | None:
        return self.char_cnn or self.char_lstm

    @property
    def reads_words(self) -> bool:
        return self.characters is None

    @property
    def stack(self) -> LSTMOptions | TransformerOptions:
        stack = self.lstm or self.transformer
        assert stack is not None
        return stack

    @property
    def is_variant(self) -> bool:
        """Whether it departs from the paper's character CNN, LSTMs and shared weights."""
        return not (self.char_cnn and self.lstm) or self.separate_directions

    @property
    def parameters(self) -> int:
        """Without a word table, whose length is that of a vocabulary."""
        encoder, size = 0, self.stack.projection_dim
        if characters := self.characters:
            features = characters.features
            encoder = (
                261 * characters.embedding.dim
                + characters.reader_parameters
                + 2 * characters.n_highway * (features + 1) * features
                + (features + 1) * size * (features != size)
            )
        return encoder * (1 + self.separate_directions) + 2 * self.stack.parameters


AnySection = TypeVar("AnySection", bound=Section)


def validated(section: type[AnySection], values: Any, source: object) -> AnySection:
    """Builds `section`, or says in one line which values of `source` are wrong."""
    try:
        return section.model_validate(values)
    except pydantic.ValidationError as error:
        problems = []
        for problem in error.errors()[:3]:
            rule = problem["msg"].removeprefix("Value error, ")
            if isinstance(problem["input"], str | int | float):
                rule += f", not {problem['input']!r:.40}"
            problems.append(": ".join(filter(None, [".".join(map(str, problem["loc"])), rule])))
        raise ModelError(f"{source} is not valid. {'; '.join(problems)}.") from None
