"""Runs this library and its peers side by side, and prints Markdown tables."""

import argparse
import importlib
import os
import re
import tempfile
from pathlib import Path

from elmo_tf.engines.cores import usable_cores

SUITES = "embedding", "start", "scaling", "training", "serving", "memory", "tables", "soak"
SUITES += "manylangs", "pipeline", "pipeline_faults", "tokenizer"
SUITES += "explore", "compare"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", default=SUITES, help=f"any of {', '.join(SUITES)} (default: all)")
    add("--text", required=True, help="UD English EWT's dev file, in CoNLL-U")
    add("--corpus", nargs="+", default=[], help="at least ten files of tokenised text to train on")
    add("--peers", type=Path, default=Path(".peers"), help="the folder that `make peers` made")
    add("--architectures", nargs="+", default=["original", "small"], help="serving takes the first")
    add("--peer-batch-sizes", nargs="+", type=int, default=[32, 64, 128], help="the best is used")
    add("--rounds", type=int, default=3, help="timed runs of each contender")
    add("--requests", type=int, default=10_000, help="in the soak")
    add("--tokens", type=int, default=1_000_000, help="in each of compare's two corpora")
    add("--chart", type=Path, help="where embedding draws its chart")
    add("--before", type=Path, help="an earlier checkout: compare with it, in place of the suites")
    flags = parser.parse_args()
    if unknown := set(flags.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")
    if not flags.before and {"training", "memory"} & set(flags.suites) and len(flags.corpus) < 10:
        parser.error("training and memory need --corpus with at least ten files")
    if not flags.before and {"pipeline", "compare"} & set(flags.suites) and not flags.corpus:
        parser.error("pipeline and compare need --corpus")

    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    cpu = dict(re.findall(r"(?m)^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text()))
    print(f"{cpu.get('model name')}, family {cpu.get('cpu family')}, model {cpu.get('model')}")
    print(f"{usable_cores()} cores. Medians of {flags.rounds}, with their range.")
    with tempfile.TemporaryDirectory() as scratch:
        flags.scratch = Path(scratch)
        for suite in ["regression"] if flags.before else flags.suites:
            importlib.import_module(f"benchmarks.{suite}").run(flags)


main()
