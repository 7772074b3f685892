"""What `BiLM` runs in a graph in place of its layers' own calls. It adds only speed.

A kernel takes over only from the exact classes that it knows, and is tested against their `call`.
A subclass may compute something else, so it runs through its own methods.
"""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from elmo_tf.kernels import ragged_driver
from elmo_tf.kernels.encoders import ENCODERS, encode
from elmo_tf.kernels.fusion import fused
from elmo_tf.kernels.schedule import rounded_up, schedule_of
from elmo_tf.layers import EncoderPair, LSTMStack, TransformerStack
from elmo_tf.layers.stack import Stack, State
from elmo_tf.layers.token_encoder import for_directions, markers_of, token_ids

DRIVERS: dict[type, Callable[..., Any]] = {
    LSTMStack: ragged_driver.run_lstms,
    TransformerStack: ragged_driver.run_transformer,
}


def knows(*layers: keras.layers.Layer) -> bool:
    """Whether there is a kernel for each of these encoders and stacks."""
    return all(
        knows(layer.forward_encoder)
        if type(layer) is EncoderPair
        else type(layer) in ENCODERS | DRIVERS
        for layer in layers
    )


def run(
    encoder: keras.layers.Layer,
    stacks: Sequence[Stack],
    sentences: tf.RaggedTensor,
    state: tuple[State, State] | None,
    with_ends: bool,
    sentence_markers: bool,
) -> tuple[Any, ...]:
    """The fields of `BiLM.run_plainly`'s result, for stacks that have a kernel.

    Without `sentence_markers` it takes no `state`: so that no sentence is empty, each still reads
    its closing marker, which changes no token's vector.
    """
    opens, with_ends = int(sentence_markers), with_ends or not sentence_markers
    # A word's vector does not depend on its context, so each is computed once.
    tokens, markers = sentences.values, tf.constant(markers_of(encoder))
    if tokens.dtype == tf.string:
        words, word_of_token = tf.unique(tf.concat([markers, tokens], axis=0))
        ids = token_ids(encoder, words)
    else:
        ids = tf.concat([token_ids(encoder, markers), token_ids(encoder, tokens)], axis=0)
        ids, word_of_token = tf.raw_ops.UniqueV2(x=ids, axis=[0])
    word_vectors = for_directions(encoder, encode(encoder, rounded_up(ids)))
    words = sentences.with_values(word_of_token[2:])
    start, end = (tf.fill([words.nrows(), 1], row) for row in (0, 1))
    halves, softmax_inputs, new_state = [], [], []
    for direction, text in enumerate([(start, words, end), (end, words[:, ::-1], start)]):
        stack, vectors = stacks[direction], word_vectors[direction]
        read = tf.concat(text[1 - opens : 2 + with_ends], axis=1)
        schedule = schedule_of(read, share_prefixes=not state)
        layers, final = DRIVERS[type(stack)](stack, schedule, vectors, state and state[direction])
        nodes = schedule.node_of_token[:, :-1] if with_ends else schedule.node_of_token
        tokens = (nodes[:, opens:][:, ::-1] if direction else nodes[:, opens:]).values
        halves.append([tf.gather(vectors, words.values), *(tf.gather(h, tokens) for h in layers)])
        softmax_inputs.append(tf.gather(layers[-1], nodes.values))
        new_state.append(final)
    layers = [tf.concat(pair, axis=-1) for pair in zip(*halves, strict=True)]
    return layers, tuple(softmax_inputs), tuple(new_state)


def unroll(stack: Stack, *arguments: Any, **options: Any) -> tuple[list[tf.Tensor], State]:
    """`stack.unroll` for training, where all batches have one shape and compiling pays."""
    if type(stack) is LSTMStack:
        options["compiler"] = fused
    return stack.unroll(*arguments, **options)
