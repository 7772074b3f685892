"""Run the paper's experiments on a folder of data, and write a report. Run it again to resume."""

import os
import shutil
import sys
from pathlib import Path

from elmo_cli.flags import Flags, Parser, number
from elmo_cli.task import TASKS

_SIZES = "units", "embedding_dim", "epochs", "batch_size"


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("data", type=Path, help="has a folder for each data set; missing ones are left out")
    add("--output", required=True, metavar="DIR", help="for the models, results and report.html")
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
        help="the tasks that vary the mix, its place and the data (default: tagging entailment)",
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


def _start_worker(workers: int) -> None:
    """Shares out the machine. Libraries read these as they load, so it comes before any does."""
    from elmo_cli.main import import_tensorflow_quietly

    if workers > 1:
        threads = str(max(1, (os.cpu_count() or 1) // workers))
        for name in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"):
            os.environ.setdefault(name, threads)
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    import_tensorflow_quietly()


def run(flags: Flags) -> None:
    from elmo_cli.main import main
    from elmo_paper.reproduce import runner
    from elmo_paper.reproduce.data_folder import find_data
    from elmo_paper.reproduce.experiments import Design, selected
    from elmo_paper.reproduce.report import write_report
    from elmo_tf.errors import ElmoError
    from elmo_tf.formats.paths import local_path

    folder, failed = local_path(flags.output), []
    with runner.claimed(folder):
        data = find_data(flags.data, folder / "data", flags.lm_tokens)
        ablated = list(dict.fromkeys(flags.ablate))
        options = {name: vars(flags)[name] for name in (*_SIZES, "vectors") if vars(flags)[name]}
        design = Design(data, folder, flags.model, flags.seeds, ablated, options)
        stages = runner.unfinished(selected(design.stages(), flags.only or ["*"]), folder)
        total = sum(len(stage.experiments) for stage in stages)
        ended = (
            end
            for one in stages
            for end in runner.run_stage(one, folder, flags.jobs, main, _start_worker)
        )
        for count, (name, succeeded) in enumerate(ended, 1):
            print(f"{count}/{total} {name}{'' if succeeded else ' failed'}", file=sys.stderr)
            failed += [] if succeeded else [name]
        print(write_report(folder))
        if not failed and not flags.only:
            shutil.rmtree(folder / "cache", ignore_errors=True)
    if failed:
        raise ElmoError(f"{len(failed)} failed. See {folder / 'logs' / failed[0]}.log first.")
