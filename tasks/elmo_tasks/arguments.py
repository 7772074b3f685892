"""What a Python caller passes: keywords named after the flags, and examples held in memory."""

import contextlib
import dataclasses
import difflib
import json
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pydantic

from elmo_tf.errors import InputError
from elmo_tf.files.lines import check_readable
from elmo_tf.readers.read_options import FLAG_NAMES, ReadOptions

# A file's path, or examples: strings, tuples, dicts, or a pandas frame or column.
Examples = str | os.PathLike | Iterable[Any]
IN_MEMORY = "examples.jsonl"  # The file that examples pass through.

# The parts of an example that is a tuple. The last is left out of one that is to be predicted for.
_PARTS = {
    "tagging": ("tokens", "tags"),
    "classification": ("text", "label"),
    "entailment": ("premise", "hypothesis", "label"),
    "qa": ("context", "question", "answers"),
}


def checked_keywords(keywords: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """Refuses a misspelt name, and leaves out `None`, which stands for the default."""
    for name in keywords:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            advice = f"Did you mean {close[0]}?" if close else f"Use {', '.join(sorted(known))}."
            raise InputError(f"There is no setting {name!r}. {advice}")
    given = {name: value for name, value in keywords.items() if value is not None}
    return {name: str(v) if name.endswith(("_column", "sheet")) else v for name, v in given.items()}


def reading_options(keywords: Mapping[str, Any]) -> ReadOptions:
    given = {name: keywords[name] for name in FLAG_NAMES if name in keywords}
    try:
        return pydantic.TypeAdapter(ReadOptions).validate_python(given)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        name, rule, value = problem["loc"][0], problem["msg"], problem["input"]
        raise InputError(f"The setting {name} is not valid. {rule}, not {value!r:.40}.") from None


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def checked_path(source: Any) -> str:
    path = os.path.expanduser(source)
    if path != "-" and not os.path.exists(path) and " " in path and not os.path.dirname(path):
        raise InputError(f"There is no file {path!r:.60}. If that is a text, put it in a list.")
    check_readable(path)
    return path


@contextlib.contextmanager
def as_file(
    source: Any, task: str, options: ReadOptions, name: str, labelled: bool
) -> Iterator[tuple[str, ReadOptions]]:
    """Yields a path and how to read it. Errors about examples in memory call them `name`.

    Examples pass through a file of JSON lines, so they mean just what a file of them would.
    """
    if is_path(source):
        yield checked_path(source), options
        return
    if labelled and task not in _PARTS:
        raise InputError(f"Labelled examples of {task} must be in a CoNLL-2012 file. Name one.")
    parts = _PARTS.get(task, ("text", "label"))[: None if labelled else -1]
    options = dataclasses.replace(options, input_format="auto", encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, IN_MEMORY)
        with Path(path).open("w", encoding="utf-8") as file:
            for number, example in enumerate(_examples_in(source, name), 1):
                if not isinstance(example, Mapping):
                    example = _named_parts(example, parts, f"{name}, example {number}")
                    options = _with_columns(options, example, task)
                row = {str(key): _plain(value) for key, value in example.items()}
                print(json.dumps(row, default=_plain_or_text), file=file)
        try:
            yield path, options
        except InputError as error:
            message = str(error).replace(f"{path}, line", f"{name}, example").replace(path, name)
            raise InputError(message) from None


def _examples_in(source: Any, name: str) -> Iterable[Any]:
    if hasattr(source, "notna"):  # pandas, which has several values for an empty cell
        source = source.astype(object).where(source.notna(), None)
        return source.to_dict("records") if hasattr(source, "columns") else source
    if isinstance(source, Mapping | bytes | set) or not isinstance(source, Iterable):
        raise InputError(
            f"Expected {name} to be a file's path, a list of examples or a pandas frame, not "
            f"{type(source).__name__}."
        )
    return source


def _named_parts(example: Any, parts: tuple[str, ...], place: str) -> dict[str, Any]:
    example = _plain(example)
    if len(parts) == 1 and (example is None or isinstance(example, str | list)):
        return {"text": example}
    if len(parts) > 1 and isinstance(example, tuple | list) and len(example) == len(parts):
        return dict(zip(parts, example, strict=True))
    expected = f"({', '.join(parts)})" if len(parts) > 1 else "a string, a list of tokens"
    raise InputError(f"{place}: expected {expected} or a dict, not {example!r:.60}.")


def _with_columns(options: ReadOptions, example: dict[str, Any], task: str) -> ReadOptions:
    """The columns that the model was trained on are not those of a tuple."""
    if task in ("entailment", "qa"):
        return dataclasses.replace(options, label_column="label" if "label" in example else None)
    text, *label = example
    return dataclasses.replace(options, text_column=text, label_column=label[0] if label else None)


def _plain(value: Any) -> Any:
    """Python's own value for one of NumPy's. NaN is an empty cell."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return None if isinstance(value, float) and value != value else value


def _plain_or_text(value: Any) -> Any:
    if isinstance(value, bytes):
        raise InputError(f"An example holds bytes, {value!r:.40}. Decode them to a string.")
    return value.tolist() if hasattr(value, "tolist") else str(value)
