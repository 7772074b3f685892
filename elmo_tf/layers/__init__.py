"""The parts of ELMo as Keras layers, in the order that text passes through them."""

from elmo_tf.layers.char_cnn import CharCNN
from elmo_tf.layers.character_ids import CharacterIds
from elmo_tf.layers.highway import Highway
from elmo_tf.layers.lstm_stack import LSTMStack
from elmo_tf.layers.projected_lstm import ProjectedLSTM
from elmo_tf.layers.scalar_mix import ScalarMix

__all__ = ["CharCNN", "CharacterIds", "Highway", "LSTMStack", "ProjectedLSTM", "ScalarMix"]
