"""A TensorFlow 1 Hub module as an ordinary model, once it has been shown to compute the same."""

import contextlib
import dataclasses
import functools
import hashlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from elmo_tf.errors import ModelError
from elmo_tf.files.downloads import cache_folder
from elmo_tf.layers.tensorflow_1 import as_tensorflow_2
from elmo_tf.loaders.export import SAVED_MODEL, VARIABLES
from elmo_tf.loaders.hub.graph import Graph
from elmo_tf.loaders.hub.roles import NotElmo, Roles
from elmo_tf.loaders.tf1_checkpoint import open_variables
from elmo_tf.spec.architecture import Architecture
from elmo_tf.spec.arrays import MIX, read_checked_arrays
from elmo_tf.spec.stored_model import StoredModel
from elmo_tf.text.padding import padded_rows

# Of unequal lengths, with bytes above 127, and with a token that is cut inside a character.
PROOF_SENTENCES = (
    "The bank raised its rates by 0.25 % on Monday , and the river rose .",
    "Yes",
    "It rained .",
    f"naïve Привет 深度 a{'语' * 20} (x)",
)
PROOF_TOLERANCE = 1e-4  # Times an output's largest value, where that is over 1.
# Large weights amplify rounding at each step. So a token may also differ by a few times as much as
# the module's own vector moves when its weights grow by this part. Short sentences move little.
NUDGE, NUDGES_ALLOWED = 1e-5, 4


def read_hub_module(folder: Path, source: object, shapes_only: bool = False) -> StoredModel:
    """Only running the graph shows whether it reads `<S>` and `</S>`.

    With `shapes_only` it is not run, and is taken to read them unless an earlier proof says not.
    """
    variables = folder / VARIABLES
    try:
        saved_model = (folder / SAVED_MODEL).read_bytes()
        index = variables.with_suffix(".index").read_bytes()
    except OSError as error:
        name = Path(error.filename).name
        raise ModelError(f"Cannot read {name} of {source}: {error.strerror}.") from None
    with _explaining_graph_faults(source):
        graph = Graph(saved_model, source)
        roles = Roles(graph)
    read = _variable_reader(variables, graph, source)
    model = _stored_model(graph, roles, read, source, shapes_only)

    unmarked = dataclasses.replace(model.architecture, sentence_markers=False)
    readings = [model, dataclasses.replace(model, architecture=unmarked)]

    def record_of(reading: StoredModel) -> Path:
        # The index has a checksum of each variable, which reading it verifies.
        digest = hashlib.sha256(saved_model + index + repr(vars(reading.architecture)).encode())
        return cache_folder() / f"{digest.hexdigest()[:32]}.proved"

    proved = [reading for reading in readings if os.path.exists(record_of(reading))]
    if proved or shapes_only:
        return (proved or readings)[0]
    # A new thread is outside any graph, tape or distribution strategy of the caller's.
    with ThreadPoolExecutor(1) as thread:
        model = thread.submit(_proved, readings, graph, read, source).result()
    with contextlib.suppress(OSError):  # Then it is proved again next time.
        record_of(model).parent.mkdir(parents=True, exist_ok=True)
        record_of(model).touch()
    return model


@contextlib.contextmanager
def _explaining_graph_faults(source: object) -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except (NotElmo, LookupError, ValueError, TypeError, tf.errors.OpError) as error:
        cause = " ".join(str(getattr(error, "message", error)).split())[:200]
        if not isinstance(error, NotElmo):
            cause = f"its graph is damaged, or wired in an unknown way ({cause})"
        raise ModelError(f"{source} is a Hub module, but not ELMo: {cause}.") from None


def _variable_reader(prefix: Path, graph: Graph, source: object) -> Callable[[str], np.ndarray]:
    stored, read = open_variables(prefix, source)
    for name, shape in graph.variables().items():
        if stored.get(name) != tuple(shape):
            actual = f"have it as {list(stored[name])}" if name in stored else "lack it"
            raise ModelError(
                f"The graph of {source} calls for {name!r} of shape {list(shape)}, but its "
                f"variables {actual}. They belong to different modules; fetch it again."
            )
    return read


def _stored_model(
    graph: Graph,
    roles: Roles,
    read: Callable[[str], np.ndarray],
    source: object,
    shapes_only: bool,
) -> StoredModel:
    architecture = Architecture.from_options(roles.options, f"The graph of {source}")
    stored = graph.variables()
    shapes = {name: stored[variable] for name, variable in roles.variables.items()} | {MIX[1]: ()}
    rows, size = shapes["char_embed"][:2]
    if has_padding_row := rows == 262:
        shapes["char_embed"] = 261, size

    def array(name: str) -> np.ndarray:
        value = read(roles.variables[name])
        value = value[1:] if name == "char_embed" and has_padding_row else value
        return value.reshape(shapes[name])

    pooled = graph.outputs.get("default", graph.outputs["elmo"])
    return StoredModel(
        architecture,
        read_checked_arrays(architecture, shapes, array, source, shapes_only),
        source_format="TensorFlow 1 Hub module",
        pools_without_gamma=roles.variables[MIX[1]] not in graph.variables(upstream_of=pooled),
    )


def _proved(
    readings: list[StoredModel], graph: Graph, read: Callable[[str], np.ndarray], source: object
) -> StoredModel:
    """The first model that gives what the module's own graph gives from a zero state."""
    rows = [sentence.split() for sentence in PROOF_SENTENCES]
    padded = padded_rows(rows, "")
    inputs: dict[str, Any] = {"tokens": padded, "sequence_len": list(map(len, rows))}
    if "tokens" not in graph.inputs:
        inputs = dict.fromkeys(graph.inputs, PROOF_SENTENCES)

    @functools.cache
    def theirs(names: frozenset[str], nudge: float) -> dict[str, np.ndarray]:
        def nudged(name: str) -> np.ndarray:
            value = read(name)
            return np.asarray(value * (1 + nudge), value.dtype)

        outputs = graph.run(inputs, names & graph.outputs.keys(), nudged)
        return {name: output[padded != ""] for name, output in sorted(outputs.items())}

    faults = []
    for model in readings:
        ours = _our_outputs(model)
        with _explaining_graph_faults(source):
            fault = _first_fault(ours, functools.partial(theirs, frozenset(ours)))
        if fault is None:
            return model
        faults.append(fault)
    difference, name = min(faults)
    raise ModelError(
        f"{source} does not compute the ELMo that its graph was read as, with <S> and </S> or "
        f"without: its output {name} differs from ours by {difference:.2g}. Use the options.json "
        "and weights that it was made from or, for Google's module, the preset 'original'."
    )


def _our_outputs(model: StoredModel) -> dict[str, np.ndarray]:
    from elmo_tf.layers.scalar_mix import mix_layers
    from elmo_tf.loaders.keras_weights import build_bilm

    with as_tensorflow_2(), tf.device("CPU"):  # A GPU may round its products.
        layers = build_bilm(model, "float32").run_plainly(tf.strings.split(PROOF_SENTENCES)).layers
        outputs = {f"lstm_outputs{k}": layer for k, layer in enumerate(layers) if k}
        outputs["word_emb"] = layers[0][:, : model.architecture.stack.projection_dim]
        outputs["elmo"] = mix_layers(layers, *(model.arrays[name] for name in MIX))
        return {name: vectors.numpy() for name, vectors in outputs.items()}


def _first_fault(
    ours: dict[str, np.ndarray], theirs: Callable[[float], dict[str, np.ndarray]]
) -> tuple[float, str] | None:
    """By how much an output differs, and its name. `theirs` takes a nudge."""
    for name, expected in theirs(0).items():
        differences = np.abs(ours[name] - expected).max(1)
        close = differences <= PROOF_TOLERANCE * max(1, np.abs(expected).max())
        if not close.all():
            close |= differences <= NUDGES_ALLOWED * np.abs(theirs(NUDGE)[name] - expected).max(1)
        if not close.all():
            return differences[~close].max(), name
    return None
