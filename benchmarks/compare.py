"""`compare` on two halves of one corpus, with a word planted in the second."""

import json
import sys
from argparse import Namespace
from pathlib import Path

from benchmarks.harness import measured, print_table
from elmo_tf.readers.text_files import TextFiles

PLANTED, REPLACED = "police", "percent"


def _write_halves(corpus: list[str], tokens: int, scratch: Path) -> list[Path]:
    sentences, halves = iter(TextFiles(corpus)), []
    for name, swap in ("a", {}), ("b", {REPLACED: PLANTED}):
        lines, size = [], 0
        while size < tokens:
            if (sentence := next(sentences, None)) is None:
                sys.exit(f"compare needs a --corpus of {2 * tokens:,} tokens, or fewer --tokens.")
            lines.append(" ".join(swap.get(token, token) for token in sentence) + "\n")
            size += len(sentence)
        halves.append(scratch / f"{name}.txt")
        halves[-1].write_text("".join(lines), "utf-8")
    return halves


def run(flags: Namespace) -> None:
    rows = []
    for tokens in flags.tokens // 10, flags.tokens:
        a, b = _write_halves(flags.corpus, tokens, flags.scratch)
        (both := flags.scratch / "both.txt").write_bytes(a.read_bytes() + b.read_bytes())
        _, embedding, _ = measured("embed", both, flags.scratch / "both.npy", "--pooled", "--top")
        (printed,), seconds, peak = measured("compare", a, b, "--json")
        p_values = {row["word"]: row["p_value"] for row in json.loads(printed)["words"]}
        rank = [*p_values, PLANTED].index(PLANTED) + 1
        others = [p < 0.01 for word, p in p_values.items() if word != PLANTED]
        found = [rank if PLANTED in p_values else "Too rare", f"{sum(others) / len(others):.2%}"]
        costs = [f"{seconds:.0f}", f"{seconds / embedding:.2f}x", peak]
        rows.append([f"{tokens:,}", f"{len(p_values):,}", *found, *costs])
    header = ["Tokens in each", "Words tested", "Planted word's rank", "Others at p < 0.01"]
    header += ["Seconds", "Against embed --pooled", "MiB"]
    print_table(f'"{PLANTED}" in the place of "{REPLACED}", in one run', header, rows)
