"""Ten times the work should take at most eleven times as long."""

from argparse import Namespace

from benchmarks import inputs
from benchmarks.harness import Worker, print_table, ratio


def run(flags: Namespace) -> None:
    sentences, rows = inputs.shuffled_sentences(flags.text), []
    with Worker("own_embedding", model=inputs.random_model("small", flags.scratch)) as worker:
        worker.ask("time", sentences=sentences[:200])
        for title, short, long in [
            ("200 sentences, then 2,000", sentences[:200], sentences[:2000]),
            ("A sequence of 500, then of 5,000", inputs.proteins(1, 500), inputs.proteins(1, 5000)),
        ]:
            pairs = [
                [worker.ask("time", sentences=text) for text in (long, short)]
                for _ in range(flags.rounds)
            ]
            rows.append([title, ratio(*zip(*pairs, strict=True))])
    print_table("small: ten times the work", ["", "Time"], rows)
