"""The hyperparameters of training, under the names of bilm-tf's options.json where it has them."""

import importlib.resources
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from elmo_tf.errors import InputError, refuse_unused
from elmo_tf.files.json_files import read_json
from elmo_tf.spec.architecture import ENCODERS, STACKS, Section

NAMED_CONFIGS = "mini", "compact", "small", "medium", "original"
VARIANT_CONFIGS = "mini-char-lstm", "mini-words", "mini-transformer", "mini-taglm"
BUILT_IN_CONFIGS = NAMED_CONFIGS + VARIANT_CONFIGS
MAX_COUNTED_VOCABULARY = 2_000_000
DEFAULT_LEARNING_RATES = {"adagrad": 0.2, "adam": 0.002}
# Flags name the paper's parts. In a variant they set the part that takes its place.
_VARIANT_SECTIONS = {"char_cnn": ENCODERS, "lstm": STACKS}
_FLAGS = {  # Those that are not named after their option.
    "n_epochs": "--epochs",
    "n_tokens_vocab": "--vocab-size",
    "n_negative_samples_batch": "--negatives",
    "char_cnn.max_characters_per_token": "--max-characters",
}
MIN_STEPS_PER_EPOCH = 200
SMALLEST_FITTED_BATCH = 4
# At the full rate, the first steps would undo what the encoder and the softmax took from vectors.
RATE_SHARES_WITH_VECTORS = {"encoder_rate_share": 0.03, "softmax_rate_share": 0.3}
WORDS_PER_FIT_STEP, FIT_DRAWS_PER_WORD = 512, 30


class Recipe(Section):
    """The defaults are the paper's. `n_train_tokens` is ignored, since tokens are counted."""

    optimizer: Literal["adagrad", "adam"] = "adagrad"
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    encoder_rate_share: Annotated[float, Field(ge=0)] = 1.0  # Of the learning rate.
    softmax_rate_share: Annotated[float, Field(ge=0)] = 1.0
    fit_steps: Annotated[int, Field(ge=1)] | None = None  # Of the encoder to word vectors.
    warmup_steps: Annotated[int, Field(ge=0)] = 200  # Adam only, as is weight decay.
    weight_decay: Annotated[float, Field(ge=0, lt=1)] = 0.0
    all_clip_norm_val: Annotated[float, Field(gt=0)] | None = 10.0
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    batch_size: Annotated[int, Field(ge=1, le=16_384)] = 128  # Rows on each device.
    unroll_steps: Annotated[int, Field(ge=1, le=4096)] = 20
    reset_state: bool = False
    n_epochs: Annotated[float, Field(gt=0)] = 10
    max_steps: Annotated[int, Field(ge=1)] | None = None
    n_tokens_vocab: Annotated[int, Field(ge=4, le=MAX_COUNTED_VOCABULARY)] = 793_471
    n_negative_samples_batch: Annotated[int, Field(ge=1)] = 8192
    sample_softmax: bool = True
    precision: Literal["float32", "bfloat16"] = "float32"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0

    @property
    def peak_learning_rate(self) -> float:
        return self.learning_rate or DEFAULT_LEARNING_RATES[self.optimizer]

    def samples_from(self, vocabulary_size: int) -> bool:
        return self.sample_softmax and self.n_negative_samples_batch < vocabulary_size

    def batch_size_for(self, predictions_per_device: float) -> int:
        """Its own, halved until an epoch has enough steps to learn from."""
        rows_per_epoch, size = predictions_per_device / self.unroll_steps, self.batch_size
        while rows_per_epoch / size < MIN_STEPS_PER_EPOCH and size // 2 >= SMALLEST_FITTED_BATCH:
            size //= 2
        return size

    def fit_steps_for(self, words: int) -> int:
        return self.fit_steps or max(
            MIN_STEPS_PER_EPOCH, FIT_DRAWS_PER_WORD * words // WORDS_PER_FIT_STEP
        )


def read_config(name_or_path: str) -> dict[str, Any]:
    if name_or_path.lower() in BUILT_IN_CONFIGS:
        configs = Path(str(importlib.resources.files("elmo_training.configs")))
        return read_json(configs / f"{name_or_path.lower()}.json")
    if not Path(name_or_path).is_file():
        raise InputError(
            f"The config {name_or_path!r} is neither an options file nor one of "
            f"{', '.join(BUILT_IN_CONFIGS)}."
        )
    return read_json(Path(name_or_path))


def overridden(options: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Sets values by their dotted names, such as `lstm.dim`."""
    options = dict(options)
    if overrides.get("optimizer") not in (None, options.get("optimizer", "adagrad")):
        options.pop("learning_rate", None)  # One optimiser's rate would ruin the other's run.
    for name, value in overrides.items():
        section, _, rest = name.partition(".")
        if section in _VARIANT_SECTIONS and not options.get(section):
            section = next(filter(options.get, _VARIANT_SECTIONS[section]), "")
            if not section:
                refuse_overrides(overrides, [name], "on a model that has no such part")
        options[section] = overridden(options.get(section, {}), {rest: value}) if rest else value
    return options


def refuse_overrides(overrides: dict[str, Any], unused: list[str], circumstance: str) -> None:
    flags = (_FLAGS.get(name, "--" + name.split(".")[-1].replace("_", "-")) for name in unused)
    refuse_unused(dict(zip(flags, map(overrides.get, unused), strict=True)), circumstance)
