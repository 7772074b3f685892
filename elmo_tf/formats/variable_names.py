"""Which of a biLM's variables each stored array holds."""

import keras

from elmo_tf.assembly import Stack
from elmo_tf.bilm import BiLM
from elmo_tf.formats.arrays import BACKWARD, WORD_TABLE, lstm_prefix
from elmo_tf.layers import CharCNN, CharLSTM, EncoderPair, LSTMStack, TransformerStack, WordTable
from elmo_tf.layers.character_encoder import CharacterEncoder
from elmo_tf.layers.token_encoder import TokenEncoder

Variables = dict[str, list[keras.Variable]]


def variables_by_name(bilm: BiLM) -> Variables:
    forward, backward = (_stack(stack, direction) for direction, stack in enumerate(bilm.stacks))
    return _encoder(bilm.token_encoder) | forward | backward


def _encoder(encoder: TokenEncoder) -> Variables:
    variables: Variables = {}
    match encoder:
        case EncoderPair():
            backward = _encoder(encoder.backward_encoder)
            variables = {BACKWARD + name: parts for name, parts in backward.items()}
            return _encoder(encoder.forward_encoder) | variables
        case WordTable():
            return {WORD_TABLE: [encoder.embeddings]}
        case CharCNN():
            for index, kernel in enumerate(encoder.kernels):
                variables[f"CNN/W_cnn_{index}"] = [kernel]
                variables[f"CNN/b_cnn_{index}"] = [encoder.biases[index]]
        case CharLSTM():
            for direction, lstm in enumerate(encoder.lstms):
                variables[f"char_lstm_{direction}/W_x"] = [lstm.kernel]
                variables[f"char_lstm_{direction}/W_h"] = [lstm.recurrent_kernel]
                variables[f"char_lstm_{direction}/B"] = [lstm.bias]
    return variables | _around_reader(encoder)


def _around_reader(encoder: CharacterEncoder) -> Variables:
    variables = {"char_embed": [encoder.embeddings]}
    for index, highway in enumerate(encoder.highways):
        variables[f"CNN_high_{index}/W_carry"] = [highway.carry_kernel]
        variables[f"CNN_high_{index}/b_carry"] = [highway.carry_bias]
        variables[f"CNN_high_{index}/W_transform"] = [highway.transform_kernel]
        variables[f"CNN_high_{index}/b_transform"] = [highway.transform_bias]
    if encoder.projection is not None:
        variables["CNN_proj/W_proj"] = [encoder.projection]
        variables["CNN_proj/b_proj"] = [encoder.projection_bias]
    return variables


def _stack(stack: Stack, direction: int) -> Variables:
    return (_lstms if isinstance(stack, LSTMStack) else _transformer)(stack, direction)


def _lstms(stack: LSTMStack, direction: int) -> Variables:
    variables = {
        f"start_state/RNN_{direction}/cell": [stack.start_cell],
        f"start_state/RNN_{direction}/output": [stack.start_output],
    }
    for index, lstm in enumerate(stack.lstms):
        prefix = lstm_prefix(direction, index)
        variables[f"{prefix}/W_0"] = [lstm.kernel, lstm.recurrent_kernel]
        variables[f"{prefix}/B"] = [lstm.bias]
        variables[f"{prefix}/W_P_0"] = [lstm.projection]
    return variables


def _transformer(stack: TransformerStack, direction: int) -> Variables:
    variables, norms = {}, {f"Transformer_{direction}/top_norm": stack.top_norm}
    for index, block in enumerate(stack.blocks):
        prefix = f"Transformer_{direction}/Block{index}"
        norms[f"{prefix}/attention_norm"] = block.attention_norm
        norms[f"{prefix}/feed_forward_norm"] = block.feed_forward_norm
        variables[f"{prefix}/distance_bias"] = [block.distance_bias]
        for name, kernel in block.kernels.items():
            variables[f"{prefix}/W_{name}"] = [kernel]
            variables[f"{prefix}/b_{name}"] = [block.biases[name]]
    for prefix, norm in norms.items():
        variables |= {f"{prefix}/gain": [norm.gain], f"{prefix}/bias": [norm.bias]}
    return variables
