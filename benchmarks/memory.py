"""The commands' peak memory as their input grows."""

import itertools
from argparse import Namespace

from benchmarks import inputs
from benchmarks.harness import peak_mib, print_table


def run(flags: Namespace) -> None:
    scratch, sentences, rows = flags.scratch, inputs.shuffled_sentences(flags.text), []
    for count in (700, 7000):
        lines = map(" ".join, itertools.islice(itertools.cycle(sentences), count))
        (scratch / "text.txt").write_text("\n".join(lines), "utf-8")
        model = inputs.random_model("original", scratch)
        arguments = (
            scratch / "text.txt",
            scratch / "out.hdf5",
            "--model",
            model,
            "--forget-sentences",
        )
        rows.append([f"embed, original, {count:,} sentences", peak_mib("embed", *arguments)])

    (scratch / "titin.fasta").write_text(">long\n" + "".join(inputs.proteins(1, 35_000)[0]))
    model = inputs.random_model("small", scratch)
    arguments = scratch / "titin.fasta", scratch / "out.hdf5", "--model", model, "--all"
    rows.append(["embed, small, one sequence of 35,000", peak_mib("embed", *arguments)])

    for count in (len(flags.corpus) // 10, len(flags.corpus) // 10 * 10):
        arguments = *flags.corpus[:count], "--output", scratch / f"run-{count}", "--max-steps", 10
        rows.append([f"train, mini, {count} files", peak_mib("train", *arguments)])
    print_table("Peak memory", ["", "MiB"], rows)
