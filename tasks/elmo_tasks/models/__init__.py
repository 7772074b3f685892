"""A Keras model for each task, after the one that the paper adds ELMo to.

Shapes: B examples, T tokens, K labels.
"""

from elmo_tasks.models.classification import BiattentiveClassifier
from elmo_tasks.models.coref import SpanRanker
from elmo_tasks.models.entailment import ESIM
from elmo_tasks.models.qa import AttentionFlow
from elmo_tasks.models.srl import RoleLabeller
from elmo_tasks.models.tagging import Tagger
from elmo_tasks.task_model import TaskModel

MODELS: dict[str, type[TaskModel]] = {
    "tagging": Tagger,
    "classification": BiattentiveClassifier,
    "entailment": ESIM,
    "qa": AttentionFlow,
    "srl": RoleLabeller,
    "coref": SpanRanker,
}
