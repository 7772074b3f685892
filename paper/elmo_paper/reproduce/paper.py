"""The figures of Peters et al. (2018), by this package's names for tasks and conditions."""

from typing import NamedTuple


class Task(NamedTuple):
    title: str
    metric: str
    data: str  # The paper's.
    without: float
    with_elmo: float


# Table 1, on test sets.
TASKS = {
    "tagging": Task("Named entities", "span F1", "CoNLL-2003", 90.15, 92.22),
    "classification": Task("Sentiment", "accuracy", "SST-5", 51.4, 54.7),
    "entailment": Task("Entailment", "accuracy", "SNLI", 88.0, 88.7),
    "qa": Task("Questions", "F1", "SQuAD", 81.1, 85.8),
    "srl": Task("Semantic roles", "span F1", "OntoNotes", 81.4, 84.6),
    "coref": Task("Coreference", "mean F1", "OntoNotes", 67.2, 70.4),
}

# Tables 2 and 3, on dev sets.
LAYERS = {
    "qa": {"none": 80.8, "top": 84.7, "l2-1": 85.0, "elmo": 85.2},
    "entailment": {"none": 88.1, "top": 89.1, "l2-1": 89.3, "elmo": 89.5},
    "srl": {"none": 81.6, "top": 84.1, "l2-1": 84.6, "elmo": 84.8},
}
PLACES = {
    "qa": {"input": 85.1, "output": 84.8, "both": 85.6},
    "entailment": {"input": 88.9, "output": 88.7, "both": 89.5},
    "srl": {"input": 84.7, "output": 80.9, "both": 84.3},
}

# Tables 5 and 6: the baseline, then each layer from 0.
PROBES = {"pos": [None, None, 97.3, 96.8], "senses": [65.9, None, 67.4, 69.0]}

TAGLM = 91.93  # Table 1: the best score on named entities before ELMo.
PERPLEXITY = 39.7
