"""This library through each of its three doors. A timed call starts with no words cached.

TensorFlow is imported only where it is used, so that the ONNX engine's memory is its own.
"""

import numpy as np
import protocol

import elmo_tf


class Own:
    def __init__(self, model, door="embedder", precision="float32", engine="auto", batch_size=512):
        self.word_cache = None
        if door == "embedder":
            elmo = elmo_tf.load(model, precision, engine=engine)
            self.embed, self.word_cache = elmo.embed, elmo._engine.word_cache
            return
        import tensorflow as tf

        if door == "layer":
            spec = tf.TensorSpec([None], tf.string)
            graph = tf.function(elmo_tf.Elmo.from_preset(model), input_signature=[spec])
        else:
            self.loaded = tf.saved_model.load(model)
            graph = lambda text: self.loaded.signatures["default"](text=text)["elmo"]  # noqa: E731

        def embed(sentences):
            rows = np.asarray(graph(tf.constant([" ".join(tokens) for tokens in sentences])))
            return [row[: len(tokens)] for row, tokens in zip(rows, sentences, strict=True)]

        self.embed = lambda sentences: [
            row
            for start in range(0, len(sentences), batch_size)
            for row in embed(sentences[start : start + batch_size])
        ]

    def vectors(self, sentences):
        return np.concatenate(self.embed(sentences)).tolist()

    def time(self, sentences, after=()):
        """With `after`, the cache starts with the words of that other text."""
        if self.word_cache:
            self.word_cache.clear()
        if after:
            self.word_cache.vectors(list({word for tokens in after for word in tokens}))
        return protocol.seconds(self.embed, sentences)


protocol.serve(Own)
