"""simple-elmo at its best: one session, no warm-up pass, sentences sorted by length."""

import numpy as np
import protocol
import simple_elmo
import tensorflow as tf


class SimpleElmo:
    def __init__(self, model):
        self.elmo = simple_elmo.ElmoModel()
        self.elmo.load(model, max_batch_size=256)
        self.elmo.elmo_sentence_input = simple_elmo.weight_layers(
            "input", self.elmo.sentence_embeddings_op, use_layers="average"
        )
        self.session = tf.compat.v1.Session()
        self.session.run(tf.compat.v1.global_variables_initializer())

    def vectors(self, sentences):
        """Of the first call only, whose state is zero."""
        rows = self.elmo.get_elmo_vectors(sentences, warmup=False, session=self.session)
        return np.concatenate([rows[n, : len(s)] for n, s in enumerate(sentences)]).tolist()

    def set_batch_size(self, size):
        self.elmo.batch_size = size

    def time(self, sentences):
        ordered, size = sorted(sentences, key=len), self.elmo.batch_size
        return sum(
            protocol.seconds(
                self.elmo.get_elmo_vectors,
                ordered[at : at + size],
                warmup=False,
                session=self.session,
            )
            for at in range(0, len(ordered), size)
        )


protocol.serve(SimpleElmo)
