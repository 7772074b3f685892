"""The folders of ELMoForManyLangs (Che et al. 2018), read into bilm-tf's names and layouts."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from elmo_tf.errors import ModelError
from elmo_tf.files.json_files import read_json
from elmo_tf.loaders.manylangs.torch_file import Tensor, open_tensors
from elmo_tf.loaders.model_format import ModelFormat, Wanted
from elmo_tf.spec.architecture import START_STATE, Architecture, Section, Size, validated
from elmo_tf.spec.arrays import Shape, read_checked_arrays
from elmo_tf.spec.manylangs import WORD_EMBEDDINGS, Dictionaries
from elmo_tf.spec.parts import lstm_prefix
from elmo_tf.spec.stored_model import StoredModel

ENCODER_FILE, STACKS_FILE = "token_embedder.pkl", "encoder.pkl"
CONFIG, CHARACTERS, WORDS = "config.json", "char.dic", "word.dic"
MAX_DICTIONARY_BYTES = 500_000_000

# Published models name one of these files, which come with that package and not with the model.
_STOCK_NAMES = "cnn_50_100_512_4096_sample.json", "cnn_0_100_512_4096_sample.json"
_STOCK_CONFIG = {
    "token_embedder": {
        "name": "cnn",
        "activation": "relu",
        "filters": [[1, 32], [2, 32], [3, 64], [4, 128], [5, 256], [6, 512], [7, 1024]],
        "n_highway": 2,
        "word_dim": 100,
        "char_dim": 50,
        "max_characters_per_token": 50,
    },
    "encoder": {
        "name": "elmo",
        "dim": 4096,
        "projection_dim": 512,
        "n_layers": 2,
        "cell_clip": 3,
        "proj_clip": 3,
    },
}


class _Sizes(Section):
    """What is needed of the config before our own options can be made of it."""

    class TokenEmbedder(Section):
        char_dim: Size
        word_dim: int

    class Encoder(Section):
        dim: Size
        projection_dim: Size

    token_embedder: TokenEmbedder
    encoder: Encoder


class _Conversion(NamedTuple):
    name: str  # Our array.
    tensors: Mapping[str, Shape]  # Those that it is made of.
    convert: Callable[..., np.ndarray] = np.asarray


def _read(folder: Path, source: object, wanted: Wanted) -> StoredModel:
    config, config_source = _read_config(folder, source)
    _check_kinds(config, config_source)
    sizes = validated(_Sizes, config, config_source)
    characters = _read_dictionary(folder / CHARACTERS, source)
    words = _read_dictionary(folder / WORDS, source) if sizes.token_embedder.word_dim else []
    dictionaries = Dictionaries(characters, words)
    architecture = Architecture.from_options(_options(config, sizes, dictionaries), config_source)
    of_encoder = list(_encoder_conversions(architecture))
    of_stacks = list(_stack_conversions(architecture, sizes.encoder.dim))
    with (
        open_tensors(folder / ENCODER_FILE, f"{ENCODER_FILE} of {source}") as encoder,
        open_tensors(folder / STACKS_FILE, f"{STACKS_FILE} of {source}") as stacks,
    ):
        _check_shapes(of_encoder, encoder, f"{ENCODER_FILE} of {source}")
        _check_shapes(of_stacks, stacks, f"{STACKS_FILE} of {source}")
        tensors, conversions = encoder | stacks, {c.name: c for c in of_encoder + of_stacks}

        def read(name: str) -> np.ndarray:
            _, parts, convert = conversions[name]
            return np.array(convert(*(tensors[part].read() for part in parts)), order="C")

        shapes = {a.name: a.shape for a in architecture.arrays() if START_STATE not in a.name}
        arrays = read_checked_arrays(architecture, shapes, read, source, wanted.shapes_only)
    return StoredModel(
        architecture, arrays, source_format="ELMoForManyLangs", encoder_data=dictionaries
    )


def _read_config(folder: Path, source: object) -> tuple[dict[str, Any], str]:
    """config.json only names the architecture's file, often by a path on its author's machine."""
    named = read_json(folder / CONFIG, f"{CONFIG} of {source}").get("config_path")
    if not isinstance(named, str):
        raise ModelError(f"{CONFIG} of {source} lacks config_path, the architecture's file.")
    path = PureWindowsPath(named)  # It knows both kinds of separator.
    inside = [] if path.anchor or ".." in path.parts else [folder.joinpath(*path.parts)]
    for file in filter(os.path.isfile, [*inside, folder / path.name]):
        return read_json(file, f"{path.name} of {source}"), f"{path.name} of {source}"
    if path.name in _STOCK_NAMES:
        return _STOCK_CONFIG, path.name
    raise ModelError(
        f"{source} lacks {path.name!r}, the architecture's file that its {CONFIG} names. Copy "
        "that file into the model's folder."
    )


def _check_kinds(config: dict[str, Any], source: object) -> None:
    remedy = "Use the package elmoformanylangs for this model."
    for section, known in [("token_embedder", "cnn"), ("encoder", "elmo")]:
        values = config.get(section)
        kind = values.get("name") if isinstance(values, dict) else None
        if str(kind).lower() != known:
            raise ModelError(
                f"In {source}, the {section} is {kind!r:.40}, and only {known!r} is read, as in "
                f"all the published models. {remedy}"
            )
    if config["token_embedder"].get("char_dim") == 0:
        raise ModelError(f"In {source}, char_dim is 0, and only a CNN is read. {remedy}")


def _options(config: dict[str, Any], sizes: _Sizes, dictionaries: Dictionaries) -> dict[str, Any]:
    encoder = config["token_embedder"] | {
        "embedding": {"dim": sizes.token_embedder.char_dim},
        "n_characters": len(dictionaries.characters),
        "n_words": len(dictionaries.words),
    }
    stack = config["encoder"] | {
        # Their LSTM always projects, and bilm-tf's only if it narrows. Idle cells make it narrow.
        "dim": max(sizes.encoder.dim, sizes.encoder.projection_dim + 1),
        "use_skip_connections": True,
        **{clip: config["encoder"].get(clip) or None for clip in ("cell_clip", "proj_clip")},
    }
    return {"manylangs_cnn": encoder, "lstm": stack}


def _read_dictionary(path: Path, model: object) -> list[str]:
    """Lines of `entry TAB id`. An entry may be any character, a byte order mark too."""
    source, remedy = f"{path.name} of {model}", "Fetch the model again."
    try:
        if path.stat().st_size > MAX_DICTIONARY_BYTES:
            raise ModelError(f"{source} has over {MAX_DICTIONARY_BYTES:,} bytes. {remedy}")
        text = path.read_text("utf-8")
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", "it is not UTF-8")
        raise ModelError(f"Cannot read {source}: {reason}. {remedy}") from None
    if not text.startswith("\ufeff\t"):
        text = text.removeprefix("\ufeff")
    lines = [line.rstrip().rpartition("\t") for line in text.split("\n")]
    written = {entry for entry, _, _ in lines}
    rows: dict[str, int] = {}
    for number, (entry, tab, row) in enumerate(lines, 1):
        if not row:
            continue
        # That package strips each line, and takes an entry that vanishes for U+3000.
        line, stripped = entry + tab + row, entry.lstrip() or "\u3000"
        if stripped not in written and stripped not in rows:
            entry = stripped
        if not row.isdecimal() or len(row) > 9 or entry in rows:
            raise ModelError(
                f"{source}, line {number} is not a new entry, a tab and an id: "
                f"{line!r:.60}. {remedy}"
            )
        rows[entry] = int(row)
    if not rows or sorted(rows.values()) != list(range(len(rows))):
        raise ModelError(f"The ids in {source} do not count up from 0, each once. {remedy}")
    return sorted(rows, key=rows.__getitem__)


def _check_shapes(
    conversions: list[_Conversion], tensors: dict[str, Tensor], source: object
) -> None:
    expected = {name: shape for c in conversions for name, shape in c.tensors.items()}
    for name in expected | tensors:
        shape, found = expected.get(name), tensors[name].shape if name in tensors else None
        if shape != found:
            wanted = f"no {name!r:.80}" if shape is None else f"{name} of shape {list(shape)}"
            actual = "lacks it" if found is None else f"has it as {list(found)}"
            raise ModelError(
                f"The config and the dictionaries call for {wanted}, but {source} {actual}. Use "
                "the files that were made together, whole."
            )


def _encoder_conversions(architecture: Architecture) -> Iterator[_Conversion]:
    """PyTorch's matrices are `[out, in]`, and its convolutions `[count, E, width]`."""
    shapes = {array.name: array.shape for array in architecture.arrays()}
    for name, theirs in [("char_embed", "char"), (WORD_EMBEDDINGS, "word")]:
        if name in shapes:
            yield _Conversion(name, {f"{theirs}_emb_layer.embedding.weight": shapes[name]})
    encoder: Any = architecture.encoder
    for k, (width, count) in enumerate(encoder.filters):
        kernel = {f"convolutions.{k}.weight": (count, encoder.embedding.dim, width)}
        yield _Conversion(f"CNN/W_cnn_{k}", kernel, lambda weight: weight.T[None])
        yield _Conversion(f"CNN/b_cnn_{k}", {f"convolutions.{k}.bias": (count,)})
    n = encoder.features
    for k in range(encoder.n_highway):
        for ours, theirs, shape in [("W", "weight", (2 * n, n)), ("b", "bias", (2 * n,))]:
            both = {f"highways._layers.{k}.{theirs}": shape}
            yield _Conversion(f"CNN_high_{k}/{ours}_transform", both, lambda t: t[:n].T)
            # Their gate opens for the input, and ours for the transform: 1 - s(z) = s(-z).
            yield _Conversion(f"CNN_high_{k}/{ours}_carry", both, lambda t: -t[n:].T)
    for ours, theirs in [("CNN_proj/W_proj", "weight"), ("CNN_proj/b_proj", "bias")]:
        yield _Conversion(ours, {f"projection.{theirs}": shapes[ours][::-1]}, np.transpose)


def _stack_conversions(architecture: Architecture, cells: int) -> Iterator[_Conversion]:
    size, idle = architecture.stack.projection_dim, architecture.stack.dim - cells

    def with_idle_cells(rows: np.ndarray) -> np.ndarray:
        return np.pad(rows, [(0, idle)] + [(0, 0)] * (rows.ndim - 1)) if idle else rows

    def gates(*tensors: np.ndarray, forget_bias: int = 0) -> np.ndarray:
        """Theirs are i, f, j, o, and ours i, j, f, o. Our step adds 1 to f."""
        i, f, j, o = map(with_idle_cells, np.split(np.concatenate(tensors, -1, dtype="f4"), 4))
        return np.concatenate([i, j, f - forget_bias, o]).T

    for direction, side in enumerate(["forward", "backward"]):
        for k in range(architecture.stack.n_layers):
            ours, theirs = lstm_prefix(direction, k), f"{side}_layer_{k}"
            kernels = [f"{theirs}.{part}_linearity.weight" for part in ("input", "state")]
            bias = {f"{theirs}.state_linearity.bias": (4 * cells,)}
            projection = {f"{theirs}.state_projection.weight": (size, cells)}
            yield _Conversion(f"{ours}/W_0", dict.fromkeys(kernels, (4 * cells, size)), gates)
            yield _Conversion(f"{ours}/B", bias, functools.partial(gates, forget_bias=1))
            yield _Conversion(f"{ours}/W_P_0", projection, lambda t: with_idle_cells(t.T))


FORMAT = ModelFormat(
    "an ELMoForManyLangs model",
    _read,
    marks=(ENCODER_FILE, STACKS_FILE),
    others=(CONFIG, CHARACTERS, WORDS),
    json_keys=("token_embedder", "config_path"),
)
