"""How well each layer tells word senses apart, by the nearest centroid (the paper's Table 5)."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from elmo_paper.analysis import AnyEncoder, normalised, open_encoder, sense_data
from elmo_paper.analysis.sense_data import Instance, Lemma, SenseTagged, lemma_of
from elmo_tf.errors import InputError
from elmo_tf.files.paths import Handle
from elmo_tf.text.sentence_encoder import SentenceEncoder

Sums = dict[Lemma, dict[str, np.ndarray]]  # For each sense of a lemma, [layers, dim].


def probe_senses(
    model: AnyEncoder, train: Handle, test: Handle, wordnet: Handle | None = None
) -> dict[str, Any]:
    """Gives F1 in percent for each of the `layers`, and for WordNet's first sense as `baseline`.

    An instance takes the nearest of its lemma's senses in the training text. If that text lacks
    the lemma, it falls back to WordNet's first sense.
    """
    first_senses = sense_data.read_first_senses(wordnet)
    encoder, sentences = open_encoder(model), list(sense_data.read_sense_tagged(test))
    instances = [instance for sentence in sentences for instance in sentence.instances]
    if not instances:
        raise InputError(f"{test} has no <instance> inside a <sentence>.")
    lemmas = {instance.lemma for instance in instances}
    sums, train_instances = _sense_sums(encoder, sense_data.read_sense_tagged(train), lemmas)
    if not sums:
        raise InputError(f"{train} tags none of the lemmas of {test}.")
    answers = [
        _nearest_senses(sums[instance.lemma], vectors)
        if instance.lemma in sums
        else [first_senses.get(instance.lemma)] * encoder.num_layers
        for instance, vectors in _instance_vectors(encoder, sentences)
    ]
    return {
        "layers": [_f1(instances, layer) for layer in zip(*answers, strict=True)],
        "baseline": _f1(instances, [first_senses.get(instance.lemma) for instance in instances]),
        "train_instances": train_instances,
        "test_instances": len(instances),
        "fallbacks": sum(instance.lemma not in sums for instance in instances),
    }


def _sense_sums(
    encoder: SentenceEncoder, train: Iterable[SenseTagged], lemmas: set[Lemma]
) -> tuple[Sums, int]:
    """Each sense's summed vectors, which have its centroid's cosines, and how many were summed."""

    def wanted(instance: Instance) -> bool:
        return any(lemma_of(sense) in lemmas for sense in instance.senses)

    sums: Sums = collections.defaultdict(dict)
    count = 0
    uses: collections.Counter[str] = collections.Counter()
    needed = (SenseTagged(tokens, list(filter(wanted, instances))) for tokens, instances in train)
    for instance, vectors in _instance_vectors(encoder, needed):
        count += 1
        uses.update(instance.senses)
        for sense in instance.senses:
            of_sense = sums[lemma_of(sense)]
            of_sense[sense] = of_sense.get(sense, 0) + vectors
    for lemma, of_sense in sums.items():  # A tie goes to the first.
        sums[lemma] = {s: of_sense[s] for s in sorted(of_sense, key=uses.__getitem__, reverse=True)}
    return sums, count


def _instance_vectors(
    encoder: SentenceEncoder, sentences: Iterable[SenseTagged]
) -> Iterator[tuple[Instance, np.ndarray]]:
    """`[layers, dim]` for each instance: the mean over its words."""
    tagged, to_embed = itertools.tee(sentence for sentence in sentences if sentence.instances)
    arrays = encoder.embed_iter((sentence.tokens for sentence in to_embed), "all")
    for sentence, array in zip(tagged, arrays, strict=True):
        for instance in sentence.instances:
            yield instance, array[:, instance.words].mean(1)


def _nearest_senses(sums: dict[str, np.ndarray], vectors: np.ndarray) -> list[str | None]:
    """One for each layer."""
    senses = list(sums)
    cosines = np.einsum(
        "sld,ld->sl", normalised(np.stack(list(sums.values()))), normalised(vectors)
    )
    # A context-free layer has exact ties, which rounding errors must not decide.
    nearest = cosines >= cosines.max(0) - 1e-5
    return [senses[index] for index in nearest.argmax(0)]


def _f1(instances: list[Instance], answers: Iterable[str | None]) -> float:
    """An instance without an answer costs recall but not precision."""
    pairs = zip(instances, answers, strict=True)
    right = [answer in instance.senses for instance, answer in pairs if answer is not None]
    return 100 * 2 * sum(right) / (len(right) + len(instances))
