"""Coreference: end-to-end span ranking (Lee et al. 2017), one document at a time.

Shapes: N tokens, W widths of a span, M spans kept as mentions, A earlier ones that each may take.
"""

import itertools
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from elmo_tasks import metrics
from elmo_tasks.examples import Document, TokenSpan
from elmo_tasks.kinds import SINGLETON, TOKENS_PER_SEGMENT, Coreference
from elmo_tasks.models.layers import masked
from elmo_tasks.models.task_model import Batch, Featurizer, Outputs, TaskModel
from elmo_tasks.models.words import lower
from elmo_tf.text.iob import span_as_json

MAX_WIDTH, MAX_ANTECEDENTS, MENTIONS_PER_TOKEN = 16, 100, 0.25


class SpanRanker(Coreference, TaskModel):
    drops_encoded = True
    sample = Document("", [["a"]])
    json_fields: ClassVar = {"tokens": list, "clusters": list}

    def add_layers(self, units: int, dropout: float, labels: int) -> None:
        self.dropout = keras.layers.Dropout(dropout)
        self.as_first, self.as_last, self.as_head = (keras.layers.Dense(units) for _ in range(3))
        self.head_score = keras.layers.Dense(1, use_bias=False)
        self.widths = self.add_weight((MAX_WIDTH, units), "zeros", name="widths")
        rare = keras.initializers.Constant(-4.0)
        self.mention_score = keras.layers.Dense(1, bias_initializer=rare)
        self.as_mention, self.as_anaphor, self.as_antecedent, self.as_pair = (
            keras.layers.Dense(units) for _ in range(4)
        )
        self.distances = self.add_weight((MAX_ANTECEDENTS.bit_length(), 4), name="distances")
        self.pair_score = keras.layers.Dense(1)

    def call(self, batch: Batch, training: bool = False) -> Outputs:
        rows, mask = self.encoder(batch["text"], training=training)
        states = self.dropout(tf.gather_nd(rows, tf.where(mask)), training=training)  # [N, dim]
        words = tf.unique(lower(tf.boolean_mask(batch["text"].tokens, mask))).idx
        scores, heads = self._span_scores(states)
        scores = masked(scores, batch["is_span"])
        kept = _best_spans(scores, batch["is_span"])
        ends = tf.stack([kept[:, 0], kept[:, 0] + kept[:, 1]], axis=1)
        boundaries = tf.reshape(tf.gather(states, ends), [-1, 2 * states.shape[-1]])
        mentions = self.as_mention(tf.concat([boundaries, tf.gather_nd(heads, kept)], axis=-1))
        links, earlier = self._link_scores(mentions, tf.gather(words, ends))

        own = tf.gather_nd(scores, kept)
        # A link scores less by how unlikely each of its two spans is to be a mention.
        log_p_mention = tf.math.log_sigmoid(own)
        links = masked(
            links + log_p_mention[:, None] + tf.gather(log_p_mention, tf.maximum(earlier, 0)),
            earlier >= 0,
        )
        no_link = tf.zeros_like(own)[:, None]
        return {
            "span_scores": scores,
            "kept": kept,
            "mention_scores": own,
            "earlier": earlier,
            "links": tf.concat([no_link, links], axis=1),
        }

    def _span_scores(self, states: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Scores `g = [first; last; soft head; width]`. Returns `[N, W]` scores, and the heads."""
        count = tf.shape(states)[0]
        last = tf.minimum(tf.range(count)[:, None] + tf.range(MAX_WIDTH), count - 1)  # [N, W]
        # Running sums give a softmax over each width at once. The tanh keeps them finite.
        weights = tf.gather(tf.exp(8 * tf.tanh(self.head_score(states) / 8)), last)
        heads = tf.cumsum(weights * tf.gather(self.as_head(states), last), axis=1)
        heads /= tf.cumsum(weights, axis=1)
        # The first product is taken part by part, once for a token and not for each of its spans.
        spans = self.as_first(states)[:, None] + tf.gather(self.as_last(states), last) + heads
        return self.mention_score(tf.nn.relu(spans + self.widths))[:, :, 0], heads

    def _link_scores(self, mentions: tf.Tensor, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Scores `[g_i; g_j; g_i * g_j; features]`. Returns them and each j, both `[M, A]`."""
        count = tf.shape(mentions)[0]
        distance = tf.range(tf.minimum(count, MAX_ANTECEDENTS))
        earlier = tf.range(count)[:, None] - 1 - distance
        j = tf.maximum(earlier, 0)
        # Not in the paper's model: whether their first words are the same, and their last.
        same_words = tf.cast(words[:, None] == tf.gather(words, j), tf.float32)
        doublings = tf.cast(tf.math.log(tf.cast(distance, tf.float32) + 1.5) / np.log(2), tf.int32)
        far = tf.gather(self.distances.value, doublings) + tf.zeros_like(same_words[..., :1])
        pairs = tf.concat([mentions[:, None] * tf.gather(mentions, j), 3 * same_words, far], -1)
        hidden = self.as_pair(pairs) + self.as_anaphor(mentions)[:, None]
        hidden += tf.gather(self.as_antecedent(mentions), j)
        return self.pair_score(tf.nn.relu(hidden))[:, :, 0], earlier

    def objective(self, batch: Batch, outputs: Outputs) -> tf.Tensor:
        """The likelihood of any right link. A loss on mentions makes it learn far sooner."""
        clusters, earlier = tf.gather_nd(batch["clusters"], outputs["kept"]), outputs["earlier"]
        right = clusters[:, None] == tf.gather(clusters, tf.maximum(earlier, 0))
        right &= (clusters[:, None] > 0) & (earlier >= 0)
        right = tf.concat([~tf.reduce_any(right, axis=1, keepdims=True), right], axis=1)
        links = tf.reduce_logsumexp(masked(tf.nn.log_softmax(outputs["links"]), right), axis=1)
        mentions = tf.nn.sigmoid_cross_entropy_with_logits(
            tf.cast(batch["clusters"] > 0, tf.float32), outputs["span_scores"]
        )
        return (tf.reduce_sum(mentions) - tf.reduce_sum(links)) / TOKENS_PER_SEGMENT

    def batch(self, examples: list[Document], featurize: Featurizer) -> Batch:
        (document,) = examples
        # An empty document stands as one token, whose mentions `predictions` drops.
        lengths = [len(sentence) for sentence in document.sentences if sentence] or [1]
        tokens_left = np.concatenate([np.arange(length, 0, -1) for length in lengths])
        is_span = np.arange(MAX_WIDTH) < tokens_left[:, None]
        clusters = np.zeros(is_span.shape, np.int32)
        for number, cluster in enumerate(document.clusters or [], 1):
            for first, last in cluster:
                if last - first < MAX_WIDTH:
                    clusters[first, last - first] = number
        text = featurize(self.rows(document) or [["."]])
        return {"text": text, "is_span": is_span, "clusters": clusters * is_span}

    def predictions(self, examples: list[Document], decoded: Outputs) -> list[Document]:
        (document,) = examples
        cluster_of: list[list[TokenSpan]] = []
        clusters: list[tuple[list[TokenSpan], bool]] = []
        for index, (first, width) in enumerate(decoded["kept"].tolist()):
            link = decoded["links"][index].argmax()
            cluster_of.append(cluster_of[index - link] if link else [])
            cluster_of[index].append((first, first + width))
            if not link:
                stands_alone = SINGLETON in self.lexicon.labels
                clusters.append(
                    (cluster_of[index], stands_alone and decoded["mention_scores"][index] > 0)
                )
        found = [cluster for cluster, may_be_alone in clusters if may_be_alone or len(cluster) > 1]
        return [document._replace(clusters=found if any(document.sentences) else [])]

    @staticmethod
    def score(gold: list[Any], predicted: list[Any]) -> dict[str, float]:
        return metrics.coref([one.clusters for one in gold], [one.clusters for one in predicted])

    def as_json(self, prediction: Any) -> dict[str, Any]:
        tokens = list(itertools.chain(*prediction.sentences))
        clusters = [[span_as_json(tokens, *span) for span in one] for one in prediction.clusters]
        return {"tokens": tokens, "clusters": clusters}


def _best_spans(scores: tf.Tensor, is_span: tf.Tensor) -> tf.Tensor:
    """`[M, 2]`, each a first token and a width, in the order of the text."""
    most = tf.cast(MENTIONS_PER_TOKEN * tf.cast(tf.shape(scores)[0], tf.float32), tf.int32) + 8
    most = tf.minimum(most, tf.math.count_nonzero(is_span, dtype=tf.int32))
    kept = tf.sort(tf.math.top_k(tf.reshape(scores, [-1]), most).indices)
    return tf.stack([kept // MAX_WIDTH, kept % MAX_WIDTH], axis=1)
