"""The files that tell the local server how an export reads text. A biLM's is in elmo_tf.formats."""

from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from elmo_tf.errors import ModelError
from elmo_tf.files.json_files import check_version, read_json, write_json
from elmo_tf.loaders.export import read_manifest
from elmo_tf.spec.architecture import Section, validated
from elmo_tf.spec.options import parse_options
from elmo_tf.text.tokenizers import Tokenizer, with_first_rules

FORMAT_VERSION = 2  # In 1, the graph has the first rules of `words` and `prose`.


class _Manifest(Section):
    PATH: ClassVar[str]

    format_version: int = FORMAT_VERSION

    def write(self, export: Path) -> None:
        (export / self.PATH).parent.mkdir(exist_ok=True)
        write_json(self.model_dump(), export / self.PATH)

    @classmethod
    def read(cls, export: Path) -> Self | None:
        """Nothing for an export of another kind."""
        if not (export / cls.PATH).exists():
            return None
        values = read_json(export / cls.PATH)
        check_version(values.get("format_version"), FORMAT_VERSION, export)
        return validated(cls, values, export / cls.PATH)


class TaskManifest(_Manifest):
    PATH = "assets.extra/elmo_tf_task.json"

    task: str
    tokenizer: Tokenizer
    max_tokens: int


class KerasManifest(_Manifest):
    PATH = "assets.extra/elmo_tf_keras.json"

    tokenizer: Tokenizer
    max_tokens: int | None  # Without one, the model reads all that it is sent.
    mergeable: bool  # Whether a row's outputs are the same in any batch, in shape and in value.


class Facts(NamedTuple):
    """What a server needs to know of an export of any kind."""

    tokenizer: Tokenizer
    raw_tokenizer: Tokenizer
    max_tokens: int | None
    mergeable: bool


def read_facts(export: Path) -> Facts:
    manifest: Any = KerasManifest.read(export) or TaskManifest.read(export)
    if manifest:
        tokenizer, has_first_rules = manifest.tokenizer, manifest.format_version < 2
    else:
        manifest = read_manifest(export, export)
        _, tokenizer = parse_options(manifest.options, export)
        has_first_rules = manifest.format_version < 4
    names = tokenizer, raw_tokenizer(tokenizer)
    text, raw_text = map(with_first_rules, names) if has_first_rules else names
    return Facts(text, raw_text, manifest.max_tokens, getattr(manifest, "mergeable", True))


def raw_tokenizer(tokenizer: Tokenizer) -> Tokenizer:
    """How the `raw_text` signature splits, for a model with that tokenizer."""
    return "words" if tokenizer == "whitespace" else tokenizer.partition("+")[0]


def nothing_to_serve(base: Path, reason: str = "") -> ModelError:
    hint = " Name the folder above it." * (base / "saved_model.pb").exists()
    if (base / "tfhub_module.pb").exists():
        hint = f" Export this Hub module first: elmo-tf export BASE_DIR --model {base}"
    return ModelError(
        f"{base} holds no version that can be served, such as 1/ from `elmo-tf export`."
        f"{hint} {reason}".strip()
    )
