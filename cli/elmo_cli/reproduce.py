"""Run the paper's experiments on a folder of data, and write a report. Run it again to resume."""

from pathlib import Path

from elmo_cli.flags import Flags, Parser, add_tf32_flag, number
from elmo_cli.outputs import add_overwrite_flag
from elmo_cli.task import TASKS

_SIZES = "units", "embedding_dim", "epochs", "batch_size"


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("data", type=Path, help="has a folder for each data set; missing ones are left out")
    add("--output", required=True, metavar="DIR", help="for the models, results and report.html")
    add_overwrite_flag(parser)
    add("--model", help="the biLM (default: the bundled one)")
    add("--seeds", type=number(int, 1, 100), default=3, metavar="N", help="default: 3")
    add("--jobs", type=number(int, 1, 256), default=2, metavar="N", help="at once (default: 2)")
    add(
        "--ablate",
        nargs="+",
        type=str.lower,
        choices=TASKS,
        default=["tagging", "entailment"],
        metavar="TASK",
        help="the tasks that get the ablations (default: tagging entailment)",
    )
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
    add_tf32_flag(parser)


def run(flags: Flags) -> None:
    from elmo_paper.reproduce.runner import reproduce
    from elmo_tf.errors import ElmoError

    report, failed = reproduce(
        flags.data,
        flags.output,
        model=flags.model,
        seeds=flags.seeds,
        jobs=flags.jobs,
        ablate=flags.ablate,
        only=flags.only,
        lm_tokens=flags.lm_tokens,
        task_options={n: vars(flags)[n] for n in (*_SIZES, "vectors") if vars(flags)[n]},
        overwrite=flags.overwrite,
    )
    print(report)
    if failed:
        raise ElmoError(f"{len(failed)} failed. See {failed[0]} first.")
