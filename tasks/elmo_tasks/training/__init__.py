"""From a task's examples to its trained folder and its results."""

import contextlib
import dataclasses
import math
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elmo_tasks.arguments import (
    IN_MEMORY,
    Examples,
    as_file,
    checked_keywords,
    checked_path,
    is_path,
    reading_options,
)
from elmo_tasks.data import read_labelled
from elmo_tasks.folder import RESULTS, write_versioned
from elmo_tasks.kinds import KINDS, Kind
from elmo_tasks.settings import Settings
from elmo_tasks.splits import Splits, check_labels, hold_out, labels_of, sample
from elmo_tasks.training.baselines import BASELINES
from elmo_tasks.training.defaults import fitted_to_data, settings_for
from elmo_tf.embedder import Embedder
from elmo_tf.engines.choice import checked_engine
from elmo_tf.errors import ElmoWarning, InputError, refuse_unused
from elmo_tf.files.atomic import remove_abandoned, scratch_folder
from elmo_tf.files.paths import Handle, local_path
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.word_vectors import holds_word_vectors, read_word_vectors
from elmo_tf.readers.formats import check_options_apply
from elmo_tf.readers.read_options import FLAG_NAMES, ReadOptions

KEYWORDS = {*Settings.model_fields, *FLAG_NAMES} - {"task"}


def train(
    task: str,
    train: Examples,
    output: str | os.PathLike,
    *,
    dev: Examples | None = None,
    test: Examples | None = None,
    model: Handle | None = None,
    vectors: str | os.PathLike | None = None,
    cache: str | os.PathLike | None = None,
    engine: str = "auto",
    precision: str = "float32",
    **keywords: Any,
) -> dict[str, Any]:
    """Does what `elmo-tf task train` does, and returns the results that it prints.

    Args:
        task: `"tagging"`, `"classification"`, `"entailment"`, `"qa"`, `"srl"` or `"coref"`.
        train: A file's path, or examples: tuples such as `(text, label)`, dicts, or a pandas frame.
        output: A new folder, which `elmo_tasks.load` opens.
        dev: Chooses the best epoch. By default, a tenth of `train` is held out for it.
        test: Is scored once, with that epoch.
        model: The biLM, by default the bundled one.
        vectors: A file of pretrained word vectors.
        cache: A folder that keeps the biLM's layers for later runs on the same data.
        engine, precision: What runs the biLM, as in `elmo_tf.load`.
        keywords: The command's other flags, such as `epochs=3` or `text_column="review"`.
    """
    started, folder = time.monotonic(), local_path(output)
    choices = checked_keywords(keywords, KEYWORDS) | {"task": task}
    if model and holds_word_vectors(model):  # They stand in for ELMo, as they do in `probe`.
        if vectors or choices.get("elmo", "none") != "none":
            raise InputError(f"{model} holds word vectors, not a biLM. Name it with --vectors.")
        choices, vectors, model = choices | {"elmo": "none"}, model, None
    running = {
        "engine": checked_engine(engine, precision) != "auto",
        "precision": precision != "float32",
    }
    _check_all_have_an_effect(choices | running | {"model": model, "cache": cache})
    _check_is_free(folder)
    bilm = None if choices.get("elmo") == "none" else open_model(model)
    embedder = Embedder(bilm, precision, engine=engine, name=model) if bilm else None
    settings = settings_for(choices, bilm)
    kind = KINDS[settings.task]

    sources = {"train": train, "dev": dev, "test": test}
    reading = reading_options(choices)
    scored, held_out = _read_splits(sources, settings, reading)
    examples = sample(scored.pop("train"), settings.train_fraction, settings.seed)
    instances = [i for one in examples for i in kind.training_instances(one) if any(kind.rows(i))]
    if not instances:
        raise InputError("The training data has no example to learn from.")
    labels = _labels_to_learn(kind, examples)
    pretrained = read_word_vectors(vectors, encoding=reading.vectors_encoding) if vectors else None

    splits = {"train": instances, **scored}
    with _layers_folder(cache, folder) if bilm else contextlib.nullcontext() as layers:
        from elmo_tasks.training import loop  # TensorFlow starts here, after all that is checked.

        settings = fitted_to_data(settings, choices, instances)
        name = str(model) if precision == "float32" else f"{model} {precision}"
        featurizers = loop.featurizers(kind, embedder, name, splits, layers)
        del embedder  # Its engine may take gigabytes, and so may the vectors.
        network = loop.untrained(settings, labels, bilm, pretrained, examples, scored["dev"])
        del pretrained
        history_and_scores = loop.fit(network, bilm, splits, featurizers, folder)
    results = {
        "settings": settings.model_dump(),
        "train_examples": len(examples),
        **({"held_out_examples": held_out} if dev is None else {}),
        "trained_parameters": sum(math.prod(w.shape) for w in network.trainable_weights),
        **history_and_scores,
        "baseline": {
            name: network.score(gold, BASELINES[settings.task](examples, gold))["score"]
            for name, gold in scored.items()
        },
        "layer_weights": network.encoder.layer_weights(),
        "seconds": round(time.monotonic() - started, 1),
    }
    write_versioned(results, folder / RESULTS)
    return results


def _check_all_have_an_effect(given: dict[str, Any]) -> None:
    task, elmo = given["task"], given.get("elmo")
    idle = {
        "without ELMo": "model engine precision cache elmo_at l2 layer_norm"
        if elmo == "none"
        else ""
    }
    idle["with only ELMo's top layer"] = "l2" if elmo == "top" else ""
    idle["outside tagging"] = "tag_scheme" if task != "tagging" else ""
    idle["outside classification"] = "phrases" if task != "classification" else ""
    for circumstance, names in idle.items():
        refuse_unused(
            {f"--{n.replace('_', '-')}": given.get(n) for n in names.split()}, circumstance
        )


def _check_is_free(folder: Path) -> None:
    remove_abandoned(folder)
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} exists and is not an empty folder. Choose a new one.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder if folder.exists() else folder.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}.") from None


def _read_splits(
    sources: dict[str, Examples | None], settings: Settings, reading: ReadOptions
) -> tuple[Splits, int]:
    """Returns the splits, and how many of train's examples were held out as dev."""
    if reading.phrases and sources["dev"] is None:
        raise InputError("--phrases would train on parts of held-out sentences. Give --dev too.")
    for source in filter(is_path, sources.values()):
        checked_path(source)  # Not after the files before it have been read.
    files = [str(s) if is_path(s) else IN_MEMORY for s in sources.values() if s is not None]
    check_options_apply(reading, files, has_parts=True)
    kind, splits = KINDS[settings.task], Splits()
    for name, source in sources.items():
        if source is None and name != "train":
            continue
        options = dataclasses.replace(reading, phrases=reading.phrases and name == "train")
        with as_file(source, settings.task, options, name, labelled=True) as (path, options):
            splits[name] = read_labelled(path, settings, options)
        check_labels(labels_of(kind, splits[name]), labels_of(kind, splits["train"]), name)
    if "dev" in splits:
        return splits, 0
    splits["train"], dev = hold_out(kind, splits["train"], settings.seed)
    if dev:
        total = len(dev) + len(splits["train"])
        print(f"Holding out {len(dev):,} of {total:,} examples as dev", file=sys.stderr)
    else:
        warnings.warn(
            "The training data is too small to hold any out, so the dev score is on the very "
            "examples that are trained on. Give --dev for a fair one.",
            ElmoWarning,
            stacklevel=3,
        )
    return splits | {"dev": dev or splits["train"]}, len(dev)


def _labels_to_learn(kind: type[Kind], train: list[Any]) -> list[str]:
    labels = labels_of(kind, train)
    if not kind.min_labels <= len(labels) <= kind.max_labels:
        raise InputError(
            f"The training data has {len(labels):,} distinct labels, and this task needs from "
            f"{kind.min_labels} to {kind.max_labels:,}. Check the file, and --label-column."
        )
    return labels


@contextlib.contextmanager
def _layers_folder(cache: str | os.PathLike | None, output: Path) -> Iterator[Path]:
    """By default the layers lie beside the output, as the system's temporary folder is small."""
    with contextlib.ExitStack() as stack:
        try:
            folder = (
                local_path(cache) if cache else stack.enter_context(scratch_folder(output.parent))
            )
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from None
        yield folder
