"""A model as options, arrays and lists, so that a pickle of it names none of our classes."""

from typing import Any

from elmo_tf.files.json_files import check_version
from elmo_tf.spec.architecture import Architecture
from elmo_tf.spec.stored_model import StoredModel
from elmo_tf.text.vocabulary import Vocabulary

FORMAT_VERSION = 2  # Version 1 pickled the objects. `compat.pickles` turns those into this.


def as_plain_values(model: StoredModel) -> dict[str, Any]:
    return vars(model) | {
        "format_version": FORMAT_VERSION,
        "architecture": model.architecture.as_options(),
        "vocabulary": model.vocabulary and model.vocabulary.words,
        "encoder_data": model.encoder_data and model.encoder_data.arguments(),
    }


def from_plain_values(values: dict[str, Any]) -> StoredModel:
    fields = dict(values)
    check_version(fields.pop("format_version"), FORMAT_VERSION, "This pickle")
    fields["architecture"] = architecture = Architecture.from_options(fields["architecture"])
    fields["vocabulary"] = fields["vocabulary"] and Vocabulary(fields["vocabulary"])
    if kind := architecture.encoder.data_class:
        fields["encoder_data"] = kind(**fields["encoder_data"])
    return StoredModel(**fields)
