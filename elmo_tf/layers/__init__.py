"""The parts of ELMo and of its variants, as Keras layers."""

from elmo_tf.layers.char_cnn import CharCNN
from elmo_tf.layers.characters import CharacterIds
from elmo_tf.layers.highway import Highway
from elmo_tf.layers.lstm_stack import LSTMStack
from elmo_tf.layers.projected_lstm import ProjectedLSTM
from elmo_tf.layers.scalar_mix import ScalarMix
from elmo_tf.layers.variants.char_lstm import CharLSTM
from elmo_tf.layers.variants.encoder_pair import EncoderPair
from elmo_tf.layers.variants.manylangs_cnn import ManyLangsCNN
from elmo_tf.layers.variants.transformer_stack import TransformerStack
from elmo_tf.layers.variants.word_table import WordTable

__all__ = [
    "CharCNN",
    "CharLSTM",
    "CharacterIds",
    "EncoderPair",
    "Highway",
    "LSTMStack",
    "ManyLangsCNN",
    "ProjectedLSTM",
    "ScalarMix",
    "TransformerStack",
    "WordTable",
]
