"""From a task's files to its trained folder and its results."""

import contextlib
import dataclasses
import math
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from elmo_tasks import loop
from elmo_tasks.baselines import BASELINES
from elmo_tasks.batches import cached_text, plain_text
from elmo_tasks.data import read_labelled
from elmo_tasks.defaults import fitted, settings_for
from elmo_tasks.folder import RESULTS, new_model, write_task, write_versioned
from elmo_tasks.lexicon import Lexicon, repeated_words
from elmo_tasks.models import MODELS
from elmo_tasks.predictor import Predictor
from elmo_tasks.settings import Settings
from elmo_tasks.task_model import TaskModel, TextOf
from elmo_tasks.words import elmo_for
from elmo_tf import Embedder
from elmo_tf.errors import InputError
from elmo_tf.formats.atomic import remove_abandoned, scratch_folder
from elmo_tf.formats.handles import open_model
from elmo_tf.formats.stored_model import StoredModel
from elmo_tf.formats.word_vectors import read_word_vectors
from elmo_tf.text.read_options import ReadOptions

# Files of vectors begin with the most frequent. Rarer ones are kept if the task's files have them.
COMMON_PRETRAINED_WORDS = 200_000


@dataclasses.dataclass(frozen=True)
class Job:
    """What `elmo-tf task train` was asked to do."""

    files: dict[str, str]  # train, dev, and perhaps test
    output: Path
    choices: dict[str, Any]  # Of `Settings`.
    model: str | None = None
    vectors: str | None = None
    cache: Path | None = None
    reading: ReadOptions = dataclasses.field(default_factory=ReadOptions)


def train(job: Job) -> dict[str, Any]:
    """Keeps the epoch that is best on dev, and scores only that one on test."""
    started = time.monotonic()
    _check_is_free(job.output)
    bilm = None if job.choices.get("elmo") == "none" else open_model(job.model)
    settings = settings_for(job.choices, bilm)
    kind = MODELS[settings.task]
    held_out = dataclasses.replace(job.reading, phrases=False)
    splits = {
        name: read_labelled(path, settings, job.reading if name == "train" else held_out)
        for name, path in job.files.items()
    }
    examples = _fraction(splits.pop("train"), settings)
    lessons = [lesson for one in examples for lesson in kind.lessons(one) if any(kind.rows(lesson))]
    if not lessons:
        raise InputError(f"{job.files['train']} has no example to learn from.")
    settings = fitted(settings, job.choices, lessons)
    keras.utils.set_random_seed(settings.seed)
    model = _untrained(job, settings, examples, splits["dev"])

    predictor, history, best = Predictor(model), [], []
    with _cache_folder(job) if bilm else contextlib.nullcontext(job.output) as folder:
        text_of = _texts(kind, bilm, job, {"train": lessons, **splits}, folder)
        dev: dict[str, float] = {"score": -math.inf}
        for number, loss in enumerate(loop.epochs(model, lessons, text_of["train"]), 1):
            if (settings.epochs - number) % settings.dev_every:
                continue
            scores = predictor.evaluate(splits["dev"], job.files["dev"], text_of["dev"])
            history.append({"epoch": number, "loss": loss, "dev": scores["score"]})
            print(f"Epoch {number}: loss {loss:.3f}, dev {scores['score']:.2f}", file=sys.stderr)
            if scores["score"] >= dev["score"]:
                dev, best = scores, [weight.numpy() for weight in model.trainable_weights]
                write_task(model, bilm, job.output)
        for weight, array in zip(model.trainable_weights, best, strict=True):
            weight.assign(array)
        scored = {"dev": dev}
        if "test" in splits:
            scored["test"] = predictor.evaluate(splits["test"], job.files["test"], text_of["test"])

    results = {
        "settings": settings.model_dump(),
        "train_examples": len(examples),
        "trained_parameters": sum(math.prod(w.shape) for w in model.trainable_weights),
        "epochs": history,
        **scored,
        "baseline": {
            name: kind.score(gold, BASELINES[settings.task](examples, gold))["score"]
            for name, gold in splits.items()
        },
        "layer_weights": model.encoder.layer_weights(),
        "seconds": round(time.monotonic() - started, 1),
    }
    write_versioned(results, job.output / RESULTS)
    return results


def _check_is_free(folder: Path) -> None:
    remove_abandoned(folder)
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} exists and is not an empty folder. Choose a new one.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder if folder.exists() else folder.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}.") from None


def _fraction(examples: list[Any], settings: Settings) -> list[Any]:
    count = max(1, round(settings.train_fraction * len(examples)))
    chosen = np.random.default_rng(settings.seed).permutation(len(examples))[:count]
    return [examples[number] for number in sorted(chosen)]


def _untrained(job: Job, settings: Settings, train: list[Any], dev: list[Any]) -> TaskModel:
    kind = MODELS[settings.task]
    labels = sorted({label for example in train for label in kind.labels_in(example)})
    if not kind.min_labels <= len(labels) <= kind.max_labels:
        raise InputError(
            f"The training data has {len(labels):,} distinct labels, and this task needs from "
            f"{kind.min_labels} to {kind.max_labels:,}. Check the file, and --label-column."
        )
    # A row that many examples share, such as a passage, is still one use of its words.
    rows = dict.fromkeys(tuple(row) for example in train for row in kind.rows(example))
    words: list[str] = []
    matrix = np.zeros((0, 0), np.float32)
    if job.vectors:
        tokens = {token for one in train + dev for row in kind.rows(one) for token in row}
        words, matrix = _pretrained(job.vectors, tokens | {token.lower() for token in tokens})
    lexicon = Lexicon(
        labels=labels,
        learned_words=repeated_words(rows),
        pretrained_words=words,
        pretrained_dim=matrix.shape[1],
    )
    model = new_model(settings, lexicon, elmo_for(settings, job.model))
    if words:
        model.encoder.pretrained.assign(np.pad(matrix, [(1, 0), (0, 0)]))
    return model


def _pretrained(path: str, needed: set[str]) -> tuple[list[str], np.ndarray]:
    vectors = read_word_vectors(path)
    kept = [n for n, w in enumerate(vectors.words) if n < COMMON_PRETRAINED_WORDS or w in needed]
    return [vectors.words[number] for number in kept], vectors.matrix[kept]


@contextlib.contextmanager
def _cache_folder(job: Job) -> Iterator[Path]:
    """By default beside the output, as the system's temporary folder is often small."""
    with contextlib.ExitStack() as stack:
        try:
            folder = job.cache or stack.enter_context(scratch_folder(job.output.parent))
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from None
        yield folder


def _texts(
    kind: type[TaskModel], bilm: StoredModel | None, job: Job, splits: dict[str, list], folder: Path
) -> dict[str, TextOf]:
    if bilm is None:
        return dict.fromkeys(splits, plain_text)
    print("Running the biLM once over the data", file=sys.stderr)
    embedder = Embedder(bilm)
    return {
        name: cached_text(
            embedder, str(job.model), (row for one in examples for row in kind.rows(one)), folder
        )
        for name, examples in splits.items()
    }
