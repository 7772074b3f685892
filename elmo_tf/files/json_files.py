"""The small JSON files that describe what is stored, each with a format version."""

import json
from pathlib import Path
from typing import Any

from elmo_tf.errors import ModelError

MAX_JSON_BYTES = 1_000_000


def read_json(path: Path, source: object = None) -> dict[str, Any]:
    source = source or path
    try:
        with path.open("rb") as file:
            content = file.read(MAX_JSON_BYTES + 1)
    except OSError as error:
        raise ModelError(f"Cannot read {source}: {error.strerror}.") from None
    try:
        if len(content) > MAX_JSON_BYTES:
            raise ValueError(f"it has over {MAX_JSON_BYTES:,} bytes")
        values = json.loads(content)
        if not isinstance(values, dict):
            raise ValueError("it holds no object")
    except (ValueError, RecursionError) as error:
        reason = "it is a web page" if content.lstrip().startswith(b"<") else error
        raise ModelError(
            f"{source} is not a JSON file of options: {reason}. Mend it, or fetch it again."
        ) from None
    return values


def check_version(found: object, newest: int, source: object) -> None:
    if not isinstance(found, int):
        raise ModelError(f"{source} has format_version {found!r:.40}, not a whole number.")
    if found > newest:
        raise ModelError(
            f"{source} has format version {found}, and this release reads up to {newest}. "
            "Upgrade elmo-tf."
        )


def write_json(values: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(values, indent=2) + "\n", "utf-8")
