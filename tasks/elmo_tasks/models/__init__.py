"""A Keras model for each task, after the one that the paper adds ELMo to.

Shapes: B examples, T tokens, K labels.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

import elmo_tf
from elmo_tasks.models.batches import padded_tokens
from elmo_tasks.models.classification import BiattentiveClassifier
from elmo_tasks.models.coref import SpanRanker
from elmo_tasks.models.entailment import ESIM
from elmo_tasks.models.qa import AttentionFlow
from elmo_tasks.models.srl import RoleLabeller
from elmo_tasks.models.tagging import Tagger
from elmo_tasks.models.task_model import TaskModel
from elmo_tasks.models.words import Text, elmo_for
from elmo_tasks.settings import Lexicon, Settings
from elmo_tf.forks import check_tensorflow_can_run

MODELS: dict[str, type[TaskModel]] = {
    "tagging": Tagger,
    "classification": BiattentiveClassifier,
    "entailment": ESIM,
    "qa": AttentionFlow,
    "srl": RoleLabeller,
    "coref": SpanRanker,
}


def new_model(settings: Settings, lexicon: Lexicon, bilm: elmo_tf.BiLM | None) -> TaskModel:
    check_tensorflow_can_run()
    elmo = elmo_for(settings, bilm)
    model = MODELS[settings.task](settings, lexicon, elmo)

    def blank_text(rows: Sequence[list[str]]) -> Text:
        tokens = padded_tokens(rows).tokens
        shape = (elmo.bilm.num_layers, *tokens.shape, elmo.bilm.dim) if elmo else (0,)
        return Text(tokens, tuple(np.zeros(shape, np.float32)))

    # The first call makes the weights.
    model(tf.nest.map_structure(tf.constant, model.batch([model.sample], blank_text)))
    return model
