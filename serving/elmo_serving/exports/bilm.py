"""Writes a biLM and its mix as a SavedModel."""

from pathlib import Path

import tensorflow as tf

from elmo_serving.exports.publishing import write_warmup
from elmo_serving.exports.signatures import build_graph, sample_requests
from elmo_tf.layers import ScalarMix
from elmo_tf.loaders.export import ENCODER_DATA, TABLE_WORDS, BiLMManifest, StoredArray
from elmo_tf.loaders.keras_weights import Slot, build_bilm, named_variables
from elmo_tf.spec.arrays import MIX
from elmo_tf.spec.options import options_for
from elmo_tf.spec.stored_model import StoredModel
from elmo_tf.text.vocabulary import Vocabulary, write_vocabulary


def write_saved_model(
    model: StoredModel, l2: float, folder: Path, precision: str, raw_text: bool, max_tokens: int
) -> None:
    # Loaders see TensorFlow's own flag, which freezing a Keras layer does not change.
    with tf.variable_creator_scope(
        lambda create, **options: create(**options | {"trainable": False})
    ):
        bilm = build_bilm(model, precision)
    mix = ScalarMix(l2, model.mix_layer_norm, dtype="float32")
    mix.build([(None, None, bilm.dim)] * bilm.num_layers)
    if model.has(MIX):
        mix.set_weights([model.arrays[name] for name in MIX])
    root, signatures = build_graph(bilm, mix, model.tokenizer, max_tokens, raw_text)
    tf.saved_model.save(root, str(folder), signatures=signatures)

    keys = {
        id(variable): f"variables/{index}/.ATTRIBUTES/VARIABLE_VALUE"
        for index, variable in enumerate(root.variables)
    }
    slots = named_variables(bilm)
    slots |= {name: Slot([v], v.shape) for name, v in zip(MIX, mix.weights, strict=True)}
    manifest = BiLMManifest(
        options=options_for(model.architecture, model.tokenizer),
        arrays={
            name: StoredArray(keys=[keys[id(v.value)] for v in variables], shape=shape)
            for name, (variables, shape) in slots.items()
        },
        mix_layer_norm=model.mix_layer_norm,
        precision=precision,
        max_tokens=max_tokens,
    )
    manifest.write(folder)
    if model.table_words:
        write_vocabulary(Vocabulary(model.table_words), folder / TABLE_WORDS)
    if data := model.encoder_data:
        (folder / ENCODER_DATA.format(data.name)).write_bytes(data.to_json())
    write_warmup(sample_requests(signatures), folder)
