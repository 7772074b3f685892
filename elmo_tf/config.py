"""A biLM's architecture, under the names of bilm-tf's options.json."""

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


class Architecture(Section):
    char_cnn: CharCNNOptions
    lstm: LSTMOptions

    @pydantic.model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.parameters > MAX_PARAMETERS:
            raise ValueError(
                f"the model would have {self.parameters:,} parameters, and the limit is "
                f"{MAX_PARAMETERS:,}"
            )
        return self

    @property
    def parameters(self) -> int:
        cnn, cells, size = self.char_cnn, self.lstm.dim, self.lstm.projection_dim
        encoder = (
            (261 + sum(width * count for width, count in cnn.filters)) * cnn.embedding.dim
            + cnn.features * (1 + 2 * cnn.n_highway * (cnn.features + 1))
            + (cnn.features + 1) * size * (cnn.features != size)
        )
        lstm = (2 * size + 1) * 4 * cells + cells * size * (cells != size)
        return encoder + 2 * self.lstm.n_layers * lstm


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
