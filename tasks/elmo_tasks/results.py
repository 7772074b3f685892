"""Predictions as JSON lines or a table, and scores as a report."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

from elmo_tf.errors import InputError
from elmo_tf.outputs.checks import OutputKind, first_line
from elmo_tf.outputs.formats import TABLE_FORMATS, format_by_name
from elmo_tf.outputs.tables import spreadsheet_writer, text_output, write_table, written_columns

_UNWRITTEN_SUFFIXES = ".xlsx", ".xls", ".ods", ".gz", ".bz2", ".xz", ".zip"
# The fields that each task has ever written. Its model knows today's, but imports TensorFlow.
_FIELDS = {
    "key tokens tags spans",
    "key label probability probabilities tokens",
    "key label probability tokens",  # From a server with an early export.
    "key label probability probabilities premise hypothesis",
    "key id answer start end",
    "key tokens frames",
    "key tokens clusters",
}


def _holds_predictions(path: Path) -> bool:
    if (line := first_line(path)).startswith(b"{"):
        fields = json.loads(line)
        return " ".join(fields) in _FIELDS and f"{_as_json(fields)}\n".encode() == line
    return re.sub(r"( probability_\S*)+", " probabilities", written_columns(path)) in _FIELDS


PREDICTIONS = OutputKind("task predict", _holds_predictions)


def prediction_format(path: str, asked: str | None) -> str:
    if asked is None and Path(path).suffix.lower() in _UNWRITTEN_SUFFIXES:
        raise InputError(
            f"Predictions are not written as {Path(path).suffix}. End the name in .csv, which "
            "spreadsheets open, or in .tsv, .parquet or .jsonl."
        )
    return format_by_name(path, asked, TABLE_FORMATS) or "jsonl"


def write_predictions(
    predictions: Iterable[dict[str, Any]],
    task: str,
    labels: Sequence[str],
    path: str,
    output_format: str,
) -> None:
    """In a table, each label's probability has a column, and a list is a cell of JSON."""
    if output_format == "jsonl":
        with text_output(path) as file:
            for prediction in predictions:
                file.write(_as_json(prediction) + "\n")
        return
    from elmo_tasks.models import MODELS

    fields = {"key": str} | MODELS[task].json_fields
    columns: dict[str, type] = {}
    for name, kind in fields.items():
        if name == "probabilities":
            columns |= {f"probability_{label}": float for label in labels}
        else:
            columns[name] = str if kind is list else kind

    def cells(name: str, value: Any) -> list[Any]:
        if name == "probabilities":
            return [value and value[label] for label in labels]
        return [_as_json(value) if fields[name] is list else value]

    rows = ([cell for name in fields for cell in cells(name, one.get(name))] for one in predictions)
    write_table(rows, columns, path, output_format)


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def write_report(scores: dict[str, Any], file: TextIO) -> None:
    """The totals, each class's scores and the confusion matrix, as tab-separated tables."""
    write_row = spreadsheet_writer(file, "\t", ".1f")
    for name, value in scores.items():
        if not isinstance(value, dict):
            write_row([name, value])
    if classes := scores.get("classes"):
        write_row([])
        write_row(["class", *next(iter(classes.values()))])
        for name, figures in classes.items():
            write_row([name, *figures.values()])
    if confusion := scores.get("confusion"):
        write_row([])
        write_row(["gold \\ predicted", *confusion])
        for label, counts in confusion.items():
            write_row([label, *(counts.get(guess, 0) for guess in confusion)])
