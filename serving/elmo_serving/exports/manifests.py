"""The manifests of a task's export and a Keras model's, and what any export's tells a server."""

from pathlib import Path
from typing import Any, NamedTuple

from elmo_tf.errors import ModelError
from elmo_tf.loaders import hub
from elmo_tf.loaders.export import BiLMManifest, Manifest, holds_export
from elmo_tf.spec.options import parse_options
from elmo_tf.text.tokenizers import Tokenizer, with_first_rules


class TaskManifest(Manifest):
    PATH = "assets.extra/elmo_tf_task.json"
    VERSION = 2  # In 1, the graph has the first rules of `words` and `prose`.

    task: str
    tokenizer: Tokenizer
    max_tokens: int


class KerasManifest(Manifest):
    PATH = "assets.extra/elmo_tf_keras.json"
    VERSION = 2  # Likewise.

    tokenizer: Tokenizer
    max_tokens: int | None  # An earlier export may have none.
    mergeable: bool = False  # Tells earlier servers to leave requests unmerged.


class Facts(NamedTuple):
    """What a server needs to know of an export of any kind."""

    tokenizer: Tokenizer
    max_tokens: int | None


def read_facts(export: Path) -> Facts:
    if (export / hub.MARK).exists():
        raise ModelError(
            f"{export} is a TensorFlow 1 Hub module. Make an export of it first, with "
            "`elmo-tf export BASE_DIR --model MODULE`."
        )
    kind = next((k for k in (KerasManifest, TaskManifest) if (export / k.PATH).exists()), None)
    manifest: Any = (kind or BiLMManifest).read(export, export)
    tokenizer = manifest.tokenizer if kind else parse_options(manifest.options, export)[1]
    has_first_rules = manifest.format_version < (2 if kind else 4)
    return Facts(with_first_rules(tokenizer) if has_first_rules else tokenizer, manifest.max_tokens)


def raw_tokenizer(tokenizer: Tokenizer) -> Tokenizer:
    """How the `raw_text` signature splits, for a model with that tokenizer."""
    return "words" if tokenizer == "whitespace" else tokenizer.partition("+")[0]


def nothing_to_serve(base: Path, reason: str = "") -> ModelError:
    hint = " Name the folder above it." * holds_export(base)
    if (base / hub.MARK).exists():
        hint = f" Export this Hub module first: elmo-tf export BASE_DIR --model {base}"
    return ModelError(
        f"{base} holds no version that can be served, such as 1/ from `elmo-tf export`."
        f"{hint} {reason}".strip()
    )
