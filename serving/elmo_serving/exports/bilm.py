"""Writes a biLM and its mix as a SavedModel."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from elmo_serving.exports.checks import RowLimit, traced
from elmo_serving.exports.manifests import raw_tokenizer
from elmo_serving.exports.merging import merged
from elmo_serving.exports.names import AVERAGE, layer_output
from elmo_serving.exports.publishing import write_warmup
from elmo_serving.exports.signatures import TEXT, Outputs, Root, Signatures, warmup_requests
from elmo_tf.bilm import BiLM
from elmo_tf.layers import ScalarMix
from elmo_tf.loaders.export import ENCODER_DATA, TABLE_WORDS, BiLMManifest, StoredArray
from elmo_tf.loaders.keras_weights import Slot, build_bilm, named_variables
from elmo_tf.spec.arrays import MIX
from elmo_tf.spec.options import options_for
from elmo_tf.spec.stored_model import StoredModel
from elmo_tf.text.tokenizers import Tokenizer
from elmo_tf.text.vocabulary import Vocabulary, write_vocabulary


def write_saved_model(
    model: StoredModel, l2: float, folder: Path, precision: str, raw_text: bool, limit: RowLimit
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
    root, signatures = _build_graph(bilm, mix, model.tokenizer, limit, raw_text)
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
        max_tokens=limit.max_tokens,
    )
    manifest.write(folder)
    if model.table_words:
        write_vocabulary(Vocabulary(model.table_words), folder / TABLE_WORDS)
    if data := model.encoder_data:
        (folder / ENCODER_DATA.format(data.name)).write_bytes(data.to_json())
    layers = [layer_output(index) for index in range(bilm.num_layers)]
    filters = [("tokens", names) for names in (layers, *([name] for name in ("elmo", *layers)))]
    write_warmup(warmup_requests(signatures, [*filters, (AVERAGE, [AVERAGE])]), folder)


def _build_graph(
    bilm: BiLM, mix: ScalarMix, tokenizer: Tokenizer, limit: RowLimit, raw_text: bool
) -> tuple[Root, dict[str, Any]]:
    """Returns the object to save and its signatures. They reach the layers by closure."""
    run = merged(lambda sentences: bilm.run(sentences).layers, limit.positions)

    def hub_outputs(tokens: tf.Tensor, mask: tf.Tensor) -> Outputs:
        layers = run(tokens, mask)
        mixed = mix(layers, mask=mask)  # After the merge, which no gradient passes.
        # The token's vector once; or both, where each direction has its own.
        layers = [layers[0][:, :, : bilm.token_encoder.projection_dim], *layers[1:]]
        counts = tf.math.count_nonzero(mask, axis=1, keepdims=True, dtype=tf.float32)
        outputs = {layer_output(index): layer for index, layer in enumerate(layers)}
        return outputs | {"elmo": mixed, "default": tf.reduce_sum(mixed, 1) / tf.maximum(counts, 1)}

    def average(tokens: tf.Tensor, mask: tf.Tensor) -> Outputs:
        return {AVERAGE: tf.add_n(run(tokens, mask)) / bilm.num_layers}

    @traced(TEXT)
    def of_raw_text(text: tf.Tensor) -> Outputs:
        outputs, places = hub.with_places(text, raw_tokenizer(tokenizer), "BYTE")
        return outputs | dict(zip(("tokens", "token_starts", "token_ends"), places, strict=True))

    hub = Signatures(hub_outputs, limit)
    signatures = hub.usual(tokenizer) | ({"raw_text": of_raw_text} if raw_text else {})
    signatures[AVERAGE] = Signatures(average, limit).of_tokens()
    of_text = signatures["default"]
    root = Root()
    root.variables = [variable.value for variable in (*mix.weights, *bilm.weights)]
    root.trainable_variables = [variable.value for variable in mix.weights]
    root.regularization_losses = [traced()(lambda: mix.losses[0])] if mix.l2 else []
    call = tf.function(lambda text, training=False: of_text(text)["default"], autograph=False)
    for training in (False, True):
        call.get_concrete_function(TEXT, training)
    root.__call__ = call
    return root, signatures
