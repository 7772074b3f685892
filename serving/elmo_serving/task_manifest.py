"""The file that tells the local server how an exported tagger or classifier reads text."""

from pathlib import Path

from elmo_tf.config import Section, validated
from elmo_tf.formats.options import check_version, read_json, write_json
from elmo_tf.text.tokenizers import Tokenizer

FORMAT_VERSION = 1
MANIFEST = "assets.extra/elmo_tf_task.json"


class TaskManifest(Section):
    format_version: int = FORMAT_VERSION
    task: str
    tokenizer: Tokenizer
    max_tokens: int


def write_task_manifest(manifest: TaskManifest, export: Path) -> None:
    (export / MANIFEST).parent.mkdir(exist_ok=True)
    write_json(manifest.model_dump(), export / MANIFEST)


def read_task_manifest(export: Path) -> TaskManifest | None:
    """Nothing for the export of a biLM."""
    if not (export / MANIFEST).exists():
        return None
    values = read_json(export / MANIFEST)
    check_version(values.get("format_version"), FORMAT_VERSION, export)
    return validated(TaskManifest, values, export / MANIFEST)
