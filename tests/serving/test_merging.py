"""Batching within the graph: who shares a batch, and that nobody can tell."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from elmo_serving import Client
from elmo_serving.client.connection import Connection
from elmo_serving.exports.merging import merged
from elmo_serving.exports.publishing import WARMUP
from elmo_tf.text.padding import padded_rows
from tests.serving.callers import assert_callers_are_alone, text_requests, token_requests
from tests.support import assert_close


def test_a_bilm_answers_each_caller_as_if_alone(export, server):
    def tokens(lengths, error=None, signature="tokens"):
        return signature, {"tokens": [["a", "b"], ["c", "c"]], "sequence_len": lengths}, error

    requests = text_requests("serving_default", "text") + token_requests("padded_tokens", "tokens")
    requests += [tokens([2, 1]), tokens([0, 2], signature="average"), tokens([2], "same number")]
    requests += [tokens([3, 1], "from 0 to 2"), tokens({"int64": [2, 1]}, "int32")]
    alone = assert_callers_are_alone(export, server, requests)
    widths = [reply["elmo"].shape[:2] for reply in alone[:5]]
    assert widths == [(1, 4), (3, 5), (1, 0), (0, 0), (140, 2)]


def test_calls_share_batches_and_a_model_never_pads_past_the_limit():
    def company(sentences):
        """Each token's size, its batch's rows, and their longest. It takes a while."""
        work = tf.reduce_sum(tf.random.uniform([2**20]))
        with tf.control_dependencies([work]):
            facts = tf.repeat([sentences.bounding_shape()], tf.size(sentences.values), axis=0)
        return [tf.strings.length(sentences.values), facts]

    call = merged(company, positions=256, queue="of_this_test")

    def ask(rows):
        tokens = tf.constant(padded_rows(rows, ""))
        sizes, facts = call(tokens, tokens != "")
        assert sizes.numpy().tolist() == [[len(t) for t in row] for row in tokens.numpy()]
        return facts.numpy().max(axis=(0, 1))

    assert ask([["a"]] * 6).tolist() == [4, 1]
    with ThreadPoolExecutor(16) as pool:
        seen = np.array(list(pool.map(ask, [[["a" * n] * n] for n in (1, 2, 3, 100)] * 30)))
    assert seen[:, 0].max() > 1
    assert seen.prod(axis=1).max() <= 256


def test_the_warm_up_has_every_filter_that_the_client_uses(export, server, monkeypatch):
    logs = tf.data.TFRecordDataset(str(export / WARMUP)).as_numpy_iterator()
    requests = [prediction_log_pb2.PredictionLog.FromString(r).predict_log.request for r in logs]
    warmed = {(r.model_spec.signature_name, *r.output_filter) for r in requests if r.output_filter}
    used, predict = set(), Connection.predict

    def noted(connection, signature, inputs, outputs):
        used.add((signature, *outputs))
        return predict(connection, signature, inputs, outputs)

    monkeypatch.setattr(Connection, "predict", noted)
    with Client(server.address) as client:
        choices = "average", "mix", "top", "concat", 0, 1, "all", [2, 0]
        *_, layers, chosen = (client.embed(["a b"], choice)[0] for choice in choices)
    assert used == warmed
    assert_close(chosen, tf.concat([layers[2], layers[0]], axis=1))
