"""bilm-tf's options.json, with this library's additions under the key `elmo_tf`."""

import json
from pathlib import Path
from typing import Any

from elmo_tf.errors import ModelError
from elmo_tf.spec.architecture import Architecture, Section, validated
from elmo_tf.text.tokenizers import FIRST_TOKENIZERS, Tokenizer

FORMAT_VERSION = 4
MAX_JSON_BYTES = 1_000_000


class Additions(Section):
    format_version: int = 1
    tokenizer: Tokenizer = "auto"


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


def parse_options(options: dict[str, Any], source: object) -> tuple[Architecture, Tokenizer]:
    additions = options.get("elmo_tf", {})
    if isinstance(additions, dict):
        check_version(additions.get("format_version", 1), FORMAT_VERSION, source)
    if "token_embedder" in options or "config_path" in options:
        raise ModelError(
            f"{source} is one file of an ELMoForManyLangs model. Name the model's folder or zip, "
            "which holds encoder.pkl."
        )
    if options.get("bidirectional") is False:
        raise ModelError(f"{source} describes a forward-only model. ELMo needs both directions.")
    architecture = Architecture.from_options(options, source)
    return architecture, validated(Additions, additions, source).tokenizer


def version_for(architecture: Architecture, tokenizer: Tokenizer) -> int:
    """The lowest version that holds the model, so that older releases open all that they can."""
    if tokenizer not in FIRST_TOKENIZERS:
        return 4
    if architecture.has_dictionaries:
        return 3
    return 2 if architecture.is_variant else 1


def options_for(architecture: Architecture, tokenizer: Tokenizer) -> dict[str, Any]:
    """Options that other ELMo tools accept too: they need every key, and 262 characters."""
    options = architecture.as_options()
    if "char_cnn" in options:
        options["char_cnn"]["n_characters"] = 262
    additions = Additions(format_version=version_for(architecture, tokenizer), tokenizer=tokenizer)
    return {**options, "bidirectional": True, "elmo_tf": additions.model_dump()}


def write_json(values: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(values, indent=2) + "\n", "utf-8")
