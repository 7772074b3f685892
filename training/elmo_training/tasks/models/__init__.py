"""A Keras model for each task, after the one that the paper adds ELMo to.

Shapes: B examples, T tokens, K labels.
"""

from elmo_training.tasks.models.classification import BiattentiveClassifier
from elmo_training.tasks.models.coref import SpanRanker
from elmo_training.tasks.models.entailment import ESIM
from elmo_training.tasks.models.qa import AttentionFlow
from elmo_training.tasks.models.srl import RoleLabeller
from elmo_training.tasks.models.tagging import Tagger
from elmo_training.tasks.task_model import TaskModel

MODELS: dict[str, type[TaskModel]] = {
    "tagging": Tagger,
    "classification": BiattentiveClassifier,
    "entailment": ESIM,
    "qa": AttentionFlow,
    "srl": RoleLabeller,
    "coref": SpanRanker,
}
