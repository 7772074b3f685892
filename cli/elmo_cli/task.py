"""Train, evaluate, run or export a model of one of the paper's six tasks."""

import json
import sys
from pathlib import Path
from typing import Any

from elmo_cli.flags import TOKENIZERS, Flags, Parser, number, values_of
from elmo_serving.limits import DEFAULT_MAX_TOKENS
from elmo_tf.errors import InputError, check_count

TASKS = "tagging", "classification", "entailment", "qa", "srl", "coref"
_RUNNING = "engine", "precision"

# A setting, its type or its choices, and its help.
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
        if function is _predict:
            text = "a trained task; with --server it may be left out"
            subparser.add_argument("folder", nargs="?", metavar="DIR", help=text)
        elif function is not _train:
            subparser.add_argument("folder", type=Path, metavar="DIR", help="a trained task")
        if function is not _export:
            subparser.add_text_flags(labels=True)
            subparser.add_engine_flags()
        splitting = "how raw text is split (default: as the training data is split)"
        subparser.add_choice("--tokenizer", TOKENIZERS, splitting)
        return subparser

    train = action(_train)
    add = train.add_argument
    add("task", type=str.lower, choices=TASKS)
    add("--train", required=True, metavar="FILE")
    add("--dev", metavar="FILE", help="chooses the best epoch (default: a tenth of --train)")
    add("--test", metavar="FILE", help="is scored once, with that epoch")
    add("--output", required=True, metavar="DIR", help="a new folder")
    add("--model", help="the biLM: a preset, folder, archive or URL (default: the bundled one)")
    add("--vectors", metavar="FILE", help="pretrained word vectors, as GloVe or word2vec text")
    add("--cache", metavar="DIR", help="keep the biLM's layers here, for later runs on this data")
    add("--phrases", action="store_true", help="train on the phrases of sentiment trees too")
    add("--layer-norm", action="store_true", help="normalise each layer before the mix")
    train.add_shared("--vectors-encoding")
    for name, kind, text in _TRAINING:
        flag = f"--{name.replace('_', '-')}"
        if isinstance(kind, tuple):
            train.add_choice(flag, kind, text)
        else:
            train.add_argument(flag, type=kind, metavar="N", help=text)

    add = action(_evaluate).add_argument
    add("file", metavar="FILE", help="labelled examples")
    add("--report", action="store_true", help="print tables to read, in place of JSON")
    predict = action(_predict)
    predict.add_shared("--overwrite")
    add = predict.add_argument
    add("input", nargs="?", default="-", metavar="INPUT", help="raw text (default: standard input)")
    add(
        "output",
        nargs="?",
        default="-",
        metavar="OUTPUT",
        help="a .jsonl, .csv, .tsv or .parquet file (default: JSON lines on standard output)",
    )
    predict.add_choice("--output-format", ["jsonl", "csv", "tsv", "parquet"], "default: by name")
    add("--server", metavar="HOST:PORT", help="ask a server that has the task's export")
    predict.add_shared("--model-name")
    add = action(_export).add_argument
    add("base_dir", metavar="BASE_DIR", help="the folder of numbered versions")
    add(
        "--max-tokens",
        type=number(int, 1),
        metavar="N",
        help=f"of a row (default: {DEFAULT_MAX_TOKENS})",
    )
    add(
        "--truncate", action="store_true", help="cut a longer row, in place of refusing its request"
    )


def _reading(flags: Flags) -> dict[str, Any]:
    """The flags about files, as keywords. Without --tokenizer, the task chooses one."""
    from elmo_tf.readers.read_options import FLAG_NAMES

    return {name: vars(flags).get(name) for name in FLAG_NAMES}


def run(flags: Flags) -> None:
    flags.action(flags)


def _train(flags: Flags) -> None:
    """Train a model, and print its results as JSON."""
    import elmo_tasks

    names = ["task", "train", "dev", "test", "output", "model", "vectors", "cache", "layer_norm"]
    arguments = values_of(flags, *names, *_RUNNING, *(row[0] for row in _TRAINING))
    print(json.dumps(elmo_tasks.train(**arguments, **_reading(flags))))


def _evaluate(flags: Flags) -> None:
    """Print a model's scores as JSON. The main one is `score`."""
    import elmo_tasks
    from elmo_tasks.results import write_report

    trained = elmo_tasks.load(flags.folder, **values_of(flags, *_RUNNING))
    scores = trained.evaluate(flags.file, **_reading(flags))
    if flags.report:
        write_report(scores, sys.stdout)
    else:
        print(json.dumps(scores))


def _predict(flags: Flags) -> None:
    """Write a prediction for each record of raw text, under its key."""
    import elmo_tasks
    from elmo_tasks.results import PREDICTIONS, prediction_format, write_predictions
    from elmo_tasks.trained import ServedTask
    from elmo_tf.files.lines import check_readable
    from elmo_tf.files.streams import peek

    if not (flags.folder or flags.server):
        raise InputError("Name a trained task's folder, or a server with --server.")
    if flags.server and flags.folder and flags.output == "-" and not Path(flags.folder).is_dir():
        # DIR was left out, so the paths are INPUT and OUTPUT.
        flags.folder, flags.input, flags.output = None, flags.folder, flags.input
    if flags.output != "-":
        PREDICTIONS.checked(flags.output, [flags.input], flags.overwrite)
    output_format = prediction_format(flags.output, flags.output_format)
    trained: Any
    if flags.server:
        check_readable(flags.input)
        trained = ServedTask(flags.server, flags.model_name, flags.folder and Path(flags.folder))
    else:
        trained = elmo_tasks.load(flags.folder, **values_of(flags, *_RUNNING))
    _, predictions = peek(trained.predict_iter(flags.input, **_reading(flags)), 1)
    write_predictions(predictions, trained.task, trained.labels, flags.output, output_format)


def _export(flags: Flags) -> None:
    """Write a tagger or a classifier as the next version of a SavedModel, for TF-Serving."""
    from elmo_serving.exports.exporting import checked_base_dir
    from elmo_tasks.folder import StoredTask
    from elmo_tasks.kinds import KINDS

    stored, longest = StoredTask(flags.folder), flags.max_tokens or DEFAULT_MAX_TOKENS
    if (task := stored.settings.task) not in ("tagging", "classification"):
        raise InputError(f"Only tagging and classification models export, and this one is {task}.")
    check_count("max_tokens", longest, KINDS[task].max_tokens)
    base = checked_base_dir(flags.base_dir)
    from elmo_serving.exports.checks import RowLimit
    from elmo_tasks.exporting import export_task

    tokenizer = flags.tokenizer or stored.settings.tokenizer
    print(export_task(stored.build(), base, tokenizer, RowLimit(longest, flags.truncate)))
