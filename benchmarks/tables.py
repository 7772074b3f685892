"""What it costs `embed --pooled` to read users' tables and to write its results."""

import csv
import itertools
import json
import statistics
import time
from argparse import Namespace
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet

import elmo_tf
from benchmarks import inputs
from benchmarks.harness import peak_mib, print_table, ratio
from elmo_tf.outputs.vectors import Embedded, VectorFile
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.records import read_records

FORMATS = "txt", "csv", "jsonl", "parquet"
TINY_MODEL = Path(__file__).parent.parent / "tests" / "data" / "architectures" / "standard"
SHARE_ROWS, MEMORY_ROWS, HDF5_LINES = 6000, (100_000, 1_000_000), (20_000, 200_000)
SHORT_ROW_TOKENS = 4


def run(flags: Namespace) -> None:
    sentences = inputs.shuffled_sentences(flags.text)
    short = [" ".join(tokens[:SHORT_ROW_TOKENS]) for tokens in sentences]
    share_of_time(list(map(" ".join, sentences)), flags.scratch, flags.rounds)
    hdf5_scaling(short, flags.scratch, flags.rounds)
    peak_memory(short, flags.scratch)


def share_of_time(texts: list[str], scratch: Path, rounds: int) -> None:
    """Start-up is left out and every word is cached, so the model's part is as small as it gets."""
    model, rows = elmo_tf.load(), []
    output = VectorFile(str(scratch / "out.parquet"), pooled=True)
    for suffix in FORMATS:
        path = write_input(texts, SHARE_ROWS, scratch, suffix)
        options = ReadOptions(model.tokenizer, id_column=None if suffix == "txt" else "id")
        records = list(read_records(path, options))
        tokens = [record.tokens for record in records]
        results = list(map(Embedded, records, model.embed_pooled(tokens)))
        output.write(results, (model.dim,))
        shares = []
        for _ in range(rounds):
            reading = seconds(list, read_records(path, options))
            writing = seconds(output.write, results, (model.dim,))
            whole = reading + seconds(model.embed_pooled, tokens) + writing
            shares.append([reading / whole, writing / whole, (reading + writing) / whole])
        rows.append([suffix, *map(percent, zip(*shares, strict=True))])
    title = f"Share of the time of embed --pooled to Parquet, bundled model, {SHARE_ROWS:,} rows"
    print_table(title, ["From", "Reading", "Writing", "Both"], rows)


def hdf5_scaling(texts: list[str], scratch: Path, rounds: int) -> None:
    array, output = np.zeros((SHORT_ROW_TOKENS, 16), "f"), VectorFile(str(scratch / "out.hdf5"))
    paths = [write_input(texts, count, scratch, "txt") for count in HDF5_LINES]

    def write(path: Path) -> None:
        output.write((Embedded(one, array) for one in read_records(path, ReadOptions())), ())

    few, many = zip(*([seconds(write, path) for path in paths] for _ in range(rounds)), strict=True)
    medians = [f"{statistics.median(times):.1f}" for times in (few, many)]
    header = [*(f"{count:,} lines" for count in HDF5_LINES), "Ratio"]
    print_table("Seconds to write HDF5, without a model", header, [[*medians, ratio(many, few)]])


def peak_memory(texts: list[str], scratch: Path) -> None:
    def row(suffix: str) -> list[object]:
        flags = ["--pooled", "--model", TINY_MODEL, *["--id-column", "id"] * (suffix != "txt")]
        paths = (write_input(texts, count, scratch, suffix) for count in MEMORY_ROWS)
        few, many = (peak_mib("embed", p, scratch / f"{suffix}.parquet", *flags) for p in paths)
        return [suffix, few, many, f"{many / few - 1:+.1%}"]

    with ThreadPoolExecutor(2) as pool:  # Memory does not depend on what else runs.
        rows = list(pool.map(row, FORMATS))
    header = ["From", *(f"{count:,} rows" for count in MEMORY_ROWS), "Change"]
    print_table("Peak MiB of embed --pooled to Parquet, tiny model", header, rows)


def write_input(texts: list[str], count: int, scratch: Path, suffix: str, first: int = 0) -> Path:
    """`count` rows of the endlessly repeated texts, from row `first`, each with its own id."""
    path = scratch / f"{count}.{suffix}"
    ids = [f"{number:08}" for number in range(first, first + count)]
    texts = list(itertools.islice(itertools.cycle(texts), first, first + count))
    if suffix == "parquet":
        pyarrow.parquet.write_table(pyarrow.table({"id": ids, "text": texts}), path)
        return path
    rows = zip(ids, texts, strict=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        if suffix == "csv":
            csv.writer(file).writerows([("id", "text"), *rows])
        elif suffix == "jsonl":
            file.writelines(json.dumps({"id": key, "text": text}) + "\n" for key, text in rows)
        else:
            file.writelines(f"{text}\n" for text in texts)
    return path


def seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def percent(shares: Iterable[float]) -> str:
    shares = sorted(shares)
    return f"{statistics.median(shares):.1%} ({shares[0]:.1%}-{shares[-1]:.1%})"
