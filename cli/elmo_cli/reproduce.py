"""Run the paper's experiments on a folder of data, and write a report. Run it again to resume."""

from pathlib import Path

from elmo_cli.flags import Flags, Parser, number, values_of
from elmo_cli.task import TASKS

_SIZES = "units", "embedding_dim", "epochs", "batch_size"


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("data", type=Path, help="has a folder for each data set; missing ones are left out")
    add("--output", required=True, metavar="DIR", help="for the models, results and report.html")
    parser.add_shared("--overwrite")
    add("--model", help="the biLM (default: the bundled one)")
    add("--seeds", type=number(int, 1, 100), default=3, metavar="N", help="default: 3")
    add("--jobs", type=number(int, 1, 256), default=2, metavar="N", help="at once (default: 2)")
    ablated = ["tagging", "entailment"]
    text = f"the tasks that get the ablations (default: {' '.join(ablated)})"
    parser.add_choice("--ablate", TASKS, text, nargs="+", default=ablated, metavar="TASK")
    add("--only", nargs="+", metavar="PATTERN", help="run these experiments, such as 'srl.*'")
    add("--vectors", metavar="FILE", help="pretrained word vectors for every task, as in the paper")
    for name in _SIZES:
        add(f"--{name.replace('_', '-')}", type=number(int, 1), metavar="N", help="of every task")
    add(
        "--lm-tokens",
        type=number(int, 1),
        default=400_000,
        metavar="N",
        help="that each language model is trained on (default: 400000)",
    )
    parser.add_engine_flags()


def run(flags: Flags) -> None:
    from elmo_paper.reproduce.runner import reproduce
    from elmo_tf.errors import ElmoError

    options = values_of(flags, "model", "seeds", "jobs", "ablate", "only", "lm_tokens", "overwrite")
    of_tasks = {name: v for name, v in values_of(flags, *_SIZES, "vectors").items() if v}
    options["running"] = values_of(flags, *sorted(flags.given & {"engine", "precision"}))
    report, failed = reproduce(flags.data, flags.output, task_options=of_tasks, **options)
    print(report)
    if failed:
        raise ElmoError(f"{len(failed)} failed. See {failed[0]} first.")
