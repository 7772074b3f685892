"""bilm-tf's options.json, with this library's additions under the key `elmo_tf`."""

from typing import Any

from elmo_tf.errors import ModelError
from elmo_tf.files.json_files import check_version
from elmo_tf.spec.architecture import Architecture, Section, validated
from elmo_tf.text.tokenizers import FIRST_TOKENIZERS, Tokenizer

FORMAT_VERSION = 5


class Additions(Section):
    format_version: int = 1
    tokenizer: Tokenizer = "auto"


def parse_options(options: dict[str, Any], source: object) -> tuple[Architecture, Tokenizer]:
    additions = options.get("elmo_tf", {})
    if isinstance(additions, dict):
        check_version(additions.get("format_version", 1), FORMAT_VERSION, source)
    if options.get("bidirectional") is False:
        raise ModelError(f"{source} describes a forward-only model. ELMo needs both directions.")
    architecture = Architecture.from_options(options, source)
    return architecture, validated(Additions, additions, source).tokenizer


def options_for(architecture: Architecture, tokenizer: Tokenizer) -> dict[str, Any]:
    """Options that other ELMo tools accept too: they need every key."""
    options = architecture.as_options()
    options.get(architecture.encoder_key, {}).update(architecture.encoder.for_other_tools)
    version = max(architecture.format_version, 1 if tokenizer in FIRST_TOKENIZERS else 4)
    additions = Additions(format_version=version, tokenizer=tokenizer)
    return {**options, "bidirectional": True, "elmo_tf": additions.model_dump()}
