"""Training against bilm-tf: `small`, 8,192 negatives, 128 rows of 20 tokens."""

import contextlib
from argparse import Namespace
from statistics import median

from benchmarks.harness import Worker, in_turns, print_table, ratio
from elmo_tf.readers.text_files import TextFiles
from elmo_training.corpus import Corpus
from elmo_training.recipe import read_config


def run(flags: Namespace) -> None:
    folder, files = flags.scratch / "training", TextFiles(flags.corpus[:10])
    words = Corpus.prepare(files, folder, None).most_frequent_words(50_000)
    (folder / "corpus.txt").write_text("\n".join(map(" ".join, files)), "utf-8")
    for size in (50_000, 793_471):
        unseen = [f"<unseen-{number}>" for number in range(size - len(words))]
        (folder / f"{size}.txt").write_text("\n".join(words + unseen), "utf-8")

    peer = {"python": flags.peers / "bilm" / "bin" / "python", "options": read_config("small")}
    with contextlib.ExitStack() as stack:
        workers = {
            label: stack.enter_context(
                Worker(
                    script,
                    corpus=folder / "corpus.txt",
                    vocabulary=folder / f"{size}.txt",
                    output=folder / label,
                    **arguments,
                )
            )
            for label, script, size, arguments in [
                ("bilm-tf", "peer_training", 50_000, peer),
                ("elmo-tf", "own_training", 50_000, {}),
                ("elmo-tf, 793,471 words", "own_training", 793_471, {}),
                ("elmo-tf, bfloat16", "own_training", 50_000, {"precision": "bfloat16"}),
            ]
        }
        in_turns(workers, 1, "time", steps=2)
        seconds = in_turns(workers, flags.rounds, "time", steps=2)
        print_table(
            "Training small: 50,000 words and float32, unless noted",
            ["", "Tokens/s", "Against bilm-tf", "Step time against elmo-tf", "Peak MiB"],
            [
                [
                    label,
                    f"{128 * 20 / median(times):,.0f}",
                    ratio(seconds["bilm-tf"], times),
                    ratio(times, seconds["elmo-tf"]),
                    workers[label].ask("peak_mib"),
                ]
                for label, times in seconds.items()
            ],
        )
