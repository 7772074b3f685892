"""A biLM's architecture: its parts, under the names of bilm-tf's options.json."""

import dataclasses
import difflib
import json
import math
import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import pydantic
from pydantic import Field

from elmo_tf.errors import ModelError
from elmo_tf.text.spelling import FILL_ID, spell
from elmo_tf.text.vocabulary import MARKERS

if TYPE_CHECKING:
    from elmo_tf.spec.stored_model import StoredModel

# Every part that a model file can hold, by its key in options.json. A new part adds one line.
# The options of a Keras layer `Name` are the class `NameOptions`.
ENCODERS = {
    "char_cnn": "elmo_tf.spec.parts:CharCNNOptions",
    "char_lstm": "elmo_tf.spec.parts:CharLSTMOptions",
    "manylangs_cnn": "elmo_tf.spec.manylangs:ManyLangsCNNOptions",
    "word_table": "elmo_tf.spec.parts:WordTableOptions",  # As in bilm-tf, the key is left out.
}
STACKS = {
    "lstm": "elmo_tf.spec.parts:LSTMStackOptions",
    "transformer": "elmo_tf.spec.parts:TransformerStackOptions",
}

MAX_PARAMETERS = 2_000_000_000  # The original model has 94 million.
START_STATE = "start_state/"  # Before the names of arrays that are not trained, and may be absent.
BACKWARD = "backward/"  # Before the names of a backward direction's own token encoder.

Size = Annotated[int, Field(ge=1, le=65_536)]


class Section(pydantic.BaseModel):
    """A part of an options file. Other tools' keys are ignored."""

    model_config = pydantic.ConfigDict(frozen=True, extra="ignore", allow_inf_nan=False)


AnySection = TypeVar("AnySection", bound=Section)


def validated(section: type[AnySection], values: Any, source: object, key: str = "") -> AnySection:
    """Builds `section`, or says in one line which values of `source` are wrong.

    `key` is where the section stands in `source`, if it is not the whole.
    """
    try:
        return section.model_validate(values)
    except pydantic.ValidationError as error:
        problems = []
        for problem in error.errors()[:3]:
            rule = problem["msg"].removeprefix("Value error, ")
            if isinstance(problem["input"], str | int | float):
                rule += f", not {problem['input']!r:.40}"
            place = ".".join(map(str, [key, *problem["loc"]])).strip(".")
            problems.append(f"{place}: {rule}" if place else rule)
        raise ModelError(f"{source} is not valid. {'; '.join(problems)}.") from None


class Array(NamedTuple):
    """A row of a part's table."""

    name: str  # In weights.hdf5.
    shape: tuple[int, ...]
    # The path of the layer's attribute, such as "lstms[0].bias". "a b" stores two weights of one
    # shape, concatenated along the first axis.
    weights: str


class Part(Section):
    """The options of an encoder or a stack, and the table of the arrays that they call for."""

    layer: ClassVar[str]  # Its Keras layer, as "module:Class", so that a table needs no TensorFlow.
    format_version: ClassVar[int] = 2  # The first version of our files that can hold it.
    for_other_tools: ClassVar[dict[str, Any]] = {}  # Options that are written, but never read.
    # The layer's names for options. It takes each as an argument, and has it in `get_config`.
    argument_names: ClassVar[dict[str, str]] = {
        "dim": "units",
        "n_layers": "num_layers",
        "n_heads": "num_heads",
        "n_highway": "num_highway",
        "max_characters_per_token": "max_characters",
        "use_skip_connections": "skip_connections",
    }

    def layer_arguments(self) -> dict[str, Any]:
        options = self.model_dump()
        return {self.argument_names.get(name, name): value for name, value in options.items()}

    @classmethod
    def options_of(cls, layer: Any) -> dict[str, Any]:
        """The reverse of `layer_arguments`."""
        config = cls.config_of(layer)
        stored = (name for name, field in cls.model_fields.items() if not field.exclude)
        try:
            return {name: config[cls.argument_names.get(name, name)] for name in stored}
        except KeyError as name:
            raise ModelError(f"{cls.layer}.get_config lacks {name}, so it would be lost.") from None

    @classmethod
    def config_of(cls, layer: Any) -> dict[str, Any]:
        """A part adds here any option that its layer takes in another form."""
        return cls.layer_class().get_config(layer)

    @classmethod
    def layer_class(cls) -> Any:
        return pkgutil.resolve_name(cls.layer)

    def facts(self) -> dict[str, Any]:
        """What `elmo-tf info` says of it."""
        options = ", ".join(f"{name} {value}" for name, value in self.model_dump().items())
        return {self.layer.partition(":")[2]: options}


@dataclasses.dataclass(frozen=True, repr=False)
class EncoderData:
    """What an encoder stores beside its arrays, and is too long for options.json.

    Its fields are arguments of the encoder's layer, and are stored as JSON under `name`.
    """

    name: ClassVar[str]

    def fits(self, arrays: Mapping[str, np.ndarray]) -> bool:
        return True

    def arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def to_json(self) -> bytes:
        return json.dumps(self.arguments(), ensure_ascii=False).encode()


class EncoderOptions(Part):
    """By default an encoder reads bilm-tf's character ids, and has `max_characters_per_token`."""

    markers: ClassVar[tuple[str, str]] = MARKERS  # The tokens before and after each sentence.
    reads_words: ClassVar[bool] = False  # Whether it has a row for each word of the vocabulary.
    data_class: ClassVar[type[EncoderData] | None] = None

    @property
    def max_characters(self) -> int | None:
        """How many of bilm-tf's character ids it reads for a token, if it reads those."""
        return getattr(self, "max_characters_per_token", None)

    @property
    def token_limit(self) -> tuple[int, str] | None:
        """How much it reads of a token, and in what unit."""
        return (self.max_characters - 2, "bytes") if self.max_characters else None

    def ids(self, words: Sequence[str], model: "StoredModel") -> np.ndarray:
        """What its layer's `ids` gives, in NumPy: int32 `[N, ids]`."""
        return spell(words, self.max_characters or 0)

    def fill_id(self, model: "StoredModel") -> int:
        """The id that follows a word's end, up to the full number of characters."""
        return FILL_ID

    def arrays(self, size: int, words: int) -> Iterator[Array]:
        """`size` is that of its output, and `words` that of the vocabulary."""
        raise NotImplementedError


class StackOptions(Part):
    is_recurrent: ClassVar[bool] = True  # Whether it has a state that can be carried or primed.

    dim: Size  # The inner size: an LSTM's cells, or a transformer's feed-forward width.
    projection_dim: Size  # The size of its inputs and outputs.
    n_layers: Annotated[int, Field(ge=1, le=64)] = 1

    def arrays(self, direction: int) -> Iterator[Array]:
        """Direction 0 is forward, and 1 backward. Their arrays need different names."""
        raise NotImplementedError


class _Wiring(Section):
    separate_directions: bool = False
    sentence_markers: bool = True


@dataclasses.dataclass(frozen=True)
class Architecture:
    encoder_key: str
    encoder: EncoderOptions
    stack_key: str
    stack: StackOptions
    separate_directions: bool = False  # Each has its own token encoder and softmax.
    sentence_markers: bool = True  # Whether a sentence is read between <S> and </S>.

    @classmethod
    def from_options(cls, options: dict[str, Any], source: object = "The config") -> Self:
        encoders, stacks = (
            [key for key in kinds if options.get(key) is not None] for kinds in (ENCODERS, STACKS)
        )
        if fault := _fault_in_keys(options, encoders, stacks):
            raise ModelError(f"{source} is not valid: {fault}.")
        parts: list[Any] = []
        for key in (encoders or ["word_table"]) + stacks:
            parts += [key, validated(part_class(key), options.get(key) or {}, source, key)]
        architecture = cls(*parts, **dict(validated(_Wiring, options, source)))
        if architecture.parameters > MAX_PARAMETERS:
            raise ModelError(
                f"{source} is not valid: the model would have {architecture.parameters:,} "
                f"parameters, and the limit is {MAX_PARAMETERS:,}."
            )
        return architecture

    def as_options(self) -> dict[str, Any]:
        """Only what it has: other tools test for keys, and stored digests cover this very text."""
        options = {
            self.encoder_key: self.encoder.model_dump(mode="json"),
            self.stack_key: self.stack.model_dump(mode="json"),
            "separate_directions": self.separate_directions,
        }
        options = {key: value for key, value in options.items() if value}
        return options if self.sentence_markers else options | {"sentence_markers": False}

    def arrays(self, words: int = 0) -> Iterator[Array]:
        """The parts' tables, joined. `words` is the length of the word table, if there is one."""

        def within(layer: str, array: Array, prefix: str = "") -> Array:
            weights = " ".join(f"{layer}.{path}" for path in array.weights.split())
            return Array(prefix + array.name, array.shape, weights)

        encoders = {"token_encoder": ""}
        if self.separate_directions:
            encoders = {
                "token_encoder.forward_encoder": "",
                "token_encoder.backward_encoder": BACKWARD,
            }
        for layer, prefix in encoders.items():
            for array in self.encoder.arrays(self.stack.projection_dim, words):
                yield within(layer, array, prefix)
        for direction, layer in enumerate(["forward_stack", "backward_stack"]):
            yield from (within(layer, array) for array in self.stack.arrays(direction))

    @property
    def parameters(self) -> int:
        """Without a word table, whose length is that of a vocabulary."""
        trained = (array for array in self.arrays() if not array.name.startswith(START_STATE))
        return sum(math.prod(array.shape) for array in trained)

    @property
    def format_version(self) -> int:
        """The lowest that holds it, so that older releases open all that they can."""
        wiring = 1 + self.separate_directions if self.sentence_markers else 5
        return max(self.encoder.format_version, self.stack.format_version, wiring)


def part_class(key: str) -> type[Part]:
    return pkgutil.resolve_name((ENCODERS | STACKS)[key])


def import_layers() -> dict[type, str]:
    """Each part's Keras layer, with the part's key."""
    return {part_class(key).layer_class(): key for key in ENCODERS | STACKS}


def architecture_keys() -> list[str]:
    return [*ENCODERS, *STACKS, *_Wiring.model_fields]


def _fault_in_keys(options: dict[str, Any], encoders: list[str], stacks: list[str]) -> str | None:
    # Unknown keys are ignored, so a slip here would quietly give another kind of model.
    meant = [*_Wiring.model_fields, *([] if encoders else ENCODERS.keys() - {"word_table"})]
    for key in sorted(options.keys() - architecture_keys()):
        for name in difflib.get_close_matches(key.lower(), meant, 1, cutoff=0.75):
            return f"it has the unknown key {key!r}; write {name!r}"
    if len(encoders) > 1:
        return f"it has both {encoders[0]} and {encoders[1]}; keep one"
    if len(stacks) != 1:
        return f"it needs one of {' and '.join(STACKS)}, and only one"
    return None
