"""Train, evaluate, run or export a model of one of the paper's six tasks."""

import json
import sys
from pathlib import Path
from typing import Any

from elmo_cli.flags import Flags, Parser, add_text_flags, number, read_options
from elmo_serving.limits import DEFAULT_MAX_TOKENS

TASKS = "tagging", "classification", "entailment", "qa", "srl", "coref"
_TOKENIZERS = "whitespace", "words", "characters"

# A setting, its type or its choices, and its help.
_READING = [
    ("tokenizer", _TOKENIZERS, "how raw text is split (default: words, or as in training)"),
]
_TRAINING = [
    ("elmo", ("none", "top", "mix"), "no ELMo, its top layer, or a learned mix (default)"),
    ("elmo_at", ("input", "output", "both"), "of the first BiLSTM (default: as in the paper)"),
    ("l2", float, "pulls the mix towards the average (default: 0.001)"),
    ("dropout", float, "on ELMo and on each BiLSTM's input"),
    ("train_fraction", float, "train on this share of the examples, drawn by the seed"),
    ("units", int, "of each direction of a BiLSTM"),
    ("embedding_dim", int, "of the vectors learned for a word and for its spelling"),
    ("epochs", int, "passes over the training data"),
    ("dev_every", int, "epochs between scores on dev"),
    ("batch_size", int, "examples in a step"),
    ("learning_rate", float, "Adam's, at its peak"),
    ("seed", int, "of the weights, the order and dropout (default: 0)"),
]


def add_flags(parser: Parser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(function: Any) -> Any:
        name, text = function.__name__.removeprefix("_"), function.__doc__
        subparser = actions.add_parser(name, help=text, description=text)
        subparser.set_defaults(action=function)
        if function is not _train:
            subparser.add_argument("folder", type=Path, metavar="DIR", help="a trained task")
        if function is not _export:
            add_text_flags(subparser, labels=True)
        _add_settings(subparser, _READING)
        return subparser

    train = action(_train)
    add = train.add_argument
    add("task", type=str.lower, choices=TASKS)
    add("--train", required=True, metavar="FILE")
    add("--dev", required=True, metavar="FILE", help="chooses the best epoch")
    add("--test", metavar="FILE", help="is scored once, with that epoch")
    add("--output", required=True, metavar="DIR", help="a new folder")
    add("--model", help="the biLM: a preset, folder, archive or URL (default: the bundled one)")
    add("--vectors", metavar="FILE", help="pretrained word vectors, as GloVe or word2vec text")
    add("--cache", metavar="DIR", help="keep the biLM's layers here, for later runs on this data")
    add("--phrases", action="store_true", help="train on the phrases of sentiment trees too")
    add("--layer-norm", action="store_true", help="normalise each layer before the mix")
    _add_settings(train, _TRAINING)

    action(_evaluate).add_argument("file", metavar="FILE", help="labelled examples")
    add = action(_predict).add_argument
    add("input", nargs="?", default="-", metavar="INPUT", help="raw text (default: standard input)")
    add("output", nargs="?", default="-", metavar="OUTPUT", help="default: standard output")
    add = action(_export).add_argument
    add("base_dir", metavar="BASE_DIR", help="the folder of numbered versions")
    add(
        "--max-tokens",
        type=number(int, 1),
        metavar="N",
        help=f"of a row (default: {DEFAULT_MAX_TOKENS})",
    )


def _add_settings(parser: Parser, settings: list[Any]) -> None:
    for name, kind, text in settings:
        options: dict[str, Any] = {"type": kind, "metavar": "NAME" if kind is str else "N"}
        if isinstance(kind, tuple):
            options = {"type": str.lower, "choices": kind}
        parser.add_argument(f"--{name.replace('_', '-')}", help=text, **options)


def _chosen(flags: Flags) -> dict[str, Any]:
    names = ["task", "layer_norm", "text_column", "label_column"]
    names += [row[0] for row in _READING + _TRAINING]
    return {name: vars(flags)[name] for name in names if vars(flags).get(name) is not None}


def run(flags: Flags) -> None:
    flags.action(flags)


def _train(flags: Flags) -> None:
    """Train a model, and print its results as JSON."""
    from elmo_tasks.training import Job, train
    from elmo_tf.errors import InputError
    from elmo_tf.formats.paths import local_path
    from elmo_tf.formats.word_vectors import holds_word_vectors

    choices, model, vectors = _chosen(flags), flags.model, flags.vectors
    if model and holds_word_vectors(model):  # They stand in for ELMo, as they do in `probe`.
        if vectors or flags.elmo not in (None, "none"):
            raise InputError(f"{model} holds word vectors, not a biLM. Name it with --vectors.")
        choices, model, vectors = choices | {"elmo": "none"}, None, model
    files = {name: vars(flags)[name] for name in ("train", "dev", "test") if vars(flags)[name]}
    cache = local_path(flags.cache) if flags.cache else None
    output = local_path(flags.output)
    job = Job(files, output, choices, model, vectors, cache, read_options(flags))
    print(json.dumps(train(job)))


def _opened(flags: Flags) -> tuple[Any, Any]:
    from elmo_tasks.folder import read_task

    model = read_task(flags.folder)
    return model, model.settings.model_copy(update=_chosen(flags))


def _evaluate(flags: Flags) -> None:
    """Print a model's scores as JSON. The main one is `score`."""
    from elmo_tasks.data import read_labelled
    from elmo_tasks.predictor import Predictor

    model, settings = _opened(flags)
    examples = read_labelled(flags.file, settings, read_options(flags))
    print(json.dumps({"task": settings.task, **Predictor(model).evaluate(examples, flags.file)}))


def _predict(flags: Flags) -> None:
    """Write a line of JSON for each item of raw text."""
    from elmo_tasks.data import read_raw
    from elmo_tasks.predictor import Predictor
    from elmo_tf.formats.atomic import replacing
    from elmo_tf.formats.paths import checked_output, local_path
    from elmo_tf.text.lines import display_name

    if flags.output != "-":
        checked_output(flags.output, [flags.input])
    model, settings = _opened(flags)
    examples = (example for _, example in read_raw(flags.input, settings, read_options(flags)))
    lines = (
        json.dumps(model.as_json(prediction), ensure_ascii=False).encode() + b"\n"
        for prediction in Predictor(model).predict(examples, display_name(flags.input))
    )
    if flags.output == "-":
        sys.stdout.buffer.writelines(lines)
    else:
        with replacing(local_path(flags.output)) as partial, partial.open("wb") as file:
            file.writelines(lines)


def _export(flags: Flags) -> None:
    """Write a tagger or a classifier as the next version of a SavedModel, for TF-Serving."""
    from elmo_tasks.exporting import export_task

    model, settings = _opened(flags)
    print(export_task(model, flags.base_dir, settings.tokenizer, flags.max_tokens))
