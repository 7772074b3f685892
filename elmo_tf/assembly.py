"""From an architecture to the layers of a biLM, and back. A variant has a case in each."""

from collections.abc import Sequence
from typing import Any

from elmo_tf.config import Architecture, CharLSTMOptions, TransformerOptions, validated
from elmo_tf.errors import ModelError
from elmo_tf.layers import CharCNN, CharLSTM, EncoderPair, LSTMStack, TransformerStack, WordTable
from elmo_tf.layers.character_encoder import CharacterEncoder
from elmo_tf.layers.token_encoder import TokenEncoder

Stack = LSTMStack | TransformerStack


def layers_for(
    architecture: Architecture, words: Sequence[str], dtype: Any
) -> tuple[TokenEncoder, Stack, Stack]:
    """The token encoder and the two stacks. Only a word table needs `words`."""
    directions = "forward", "backward"
    if architecture.separate_directions:
        forward, backward = (_encoder(architecture, words, dtype=dtype, name=n) for n in directions)
        encoder: TokenEncoder = EncoderPair(forward, backward, dtype=dtype, name="token_encoder")
    else:
        encoder = _encoder(architecture, words, dtype=dtype, name="token_encoder")
    forward, backward = (_stack(architecture, dtype=dtype, name=name) for name in directions)
    return encoder, forward, backward


def _encoder(architecture: Architecture, words: Sequence[str], **options: Any) -> TokenEncoder:
    size, characters = architecture.stack.projection_dim, architecture.characters
    if characters is None:
        return WordTable(words, size, **options)
    options |= {
        "embedding_dim": characters.embedding.dim,
        "num_highway": characters.n_highway,
        "max_characters": characters.max_characters_per_token,
    }
    if isinstance(characters, CharLSTMOptions):
        return CharLSTM(characters.dim, size, **options)
    return CharCNN(characters.filters, size, activation=characters.activation, **options)


def _stack(architecture: Architecture, **options: Any) -> Stack:
    stack = architecture.stack
    sizes = stack.n_layers, stack.dim, stack.projection_dim
    if isinstance(stack, TransformerOptions):
        return TransformerStack(*sizes, stack.n_heads, stack.window, **options)
    return LSTMStack(
        *sizes, stack.cell_clip, stack.proj_clip, stack.use_skip_connections, **options
    )


def architecture_from(encoder: TokenEncoder, forward: Stack, backward: Stack) -> Architecture:
    if _options_of(forward) != _options_of(backward):
        raise ModelError("A model file cannot hold a biLM whose two stacks differ in shape.")
    return validated(Architecture, _options_of(encoder) | _options_of(forward), "The biLM")


def _options_of(layer: TokenEncoder | Stack) -> dict[str, Any]:
    match layer:
        case CharCNN():
            own = {"activation": layer.activation, "filters": layer.filters}
            return {"char_cnn": _character_options(layer) | own}
        case CharLSTM():
            return {"char_lstm": _character_options(layer) | {"dim": layer.units}}
        case WordTable():
            return {}
        case EncoderPair():
            return _options_of(layer.forward_encoder) | {"separate_directions": True}
        case LSTMStack():
            clips = {"cell_clip": layer.cell_clip, "proj_clip": layer.proj_clip}
            skips = {"use_skip_connections": layer.skip_connections}
            return {"lstm": _stack_options(layer) | clips | skips}
        case TransformerStack():
            attention = {"n_heads": layer.num_heads, "window": layer.window}
            return {"transformer": _stack_options(layer) | attention}
    raise ModelError(f"A model file cannot hold a biLM with a {type(layer).__name__}.")


def _character_options(encoder: CharacterEncoder) -> dict[str, Any]:
    return {
        "embedding": {"dim": encoder.embedding_dim},
        "max_characters_per_token": encoder.max_characters,
        "n_highway": encoder.num_highway,
    }


def _stack_options(stack: Stack) -> dict[str, Any]:
    return {
        "dim": stack.units,
        "projection_dim": stack.projection_dim,
        "n_layers": stack.num_layers,
    }
