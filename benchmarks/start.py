"""The time from a cold start to a command's end, against importing TensorFlow."""

import subprocess
import sys
from argparse import Namespace
from statistics import median

from benchmarks.harness import COMMAND, print_table, ratio
from benchmarks.workers.protocol import seconds

TEXT = "The bank didn't raise its rates on Monday."
IN_PYTHON = "import elmo_tf, sys; elmo_tf.load().embed(sys.argv[1:])"


def run(flags: Namespace) -> None:
    (line := flags.scratch / "line.txt").write_text(TEXT)
    embed = [*COMMAND, "embed", line, "-"]
    commands = {
        "import tensorflow": [sys.executable, "-c", "import tensorflow"],
        "load and embed, in Python": [sys.executable, "-c", IN_PYTHON, TEXT],
        "embed": embed,
        "embed --engine tensorflow": [*embed, "--engine", "tensorflow"],
        "embed --precision int8": [*embed, "--precision", "int8"],
        "info": [*COMMAND, "info"],
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(1 + flags.rounds):
        for name, command in commands.items():
            times[name].append(seconds(subprocess.run, command, capture_output=True, check=True))
    times = {name: own[1:] for name, own in times.items()}  # The first round warms the disk.
    rows = [
        [name, f"{median(own):.2f}", ratio(own, times["import tensorflow"])]
        for name, own in times.items()
    ]
    print_table("One line, the bundled model", ["", "Seconds", "Against the import"], rows)
