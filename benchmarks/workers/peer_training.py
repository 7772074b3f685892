"""bilm-tf's own training loop, let through one step at a time."""

import os
import queue
import threading
import traceback

import protocol
from bilm.data import BidirectionalLMDataset
from bilm.training import load_vocab, train


class BilmTf:
    def __init__(self, options, vocabulary, corpus, output):
        words = load_vocab(vocabulary, options["char_cnn"]["max_characters_per_token"])
        self.dataset = BidirectionalLMDataset(corpus, words, shuffle_on_load=True)
        self.go, self.ready = queue.Queue(), queue.Queue()
        options.update(bidirectional=True, n_tokens_vocab=words.size, n_train_tokens=10**9)
        os.makedirs(output)
        threading.Thread(target=self.train, args=(options, output), daemon=True).start()
        self.ready.get()

    def train(self, options, output):
        try:
            train(options, self, 1, output, output)
        except Exception:
            traceback.print_exc()
            os._exit(1)  # The main thread would wait for ever.

    def iter_batches(self, *sizes):
        for batch in self.dataset.iter_batches(*sizes):
            self.ready.put(None)
            self.go.get()
            yield batch

    def time(self, steps):
        def run():
            for _ in range(steps):
                self.go.put(None)
                self.ready.get()

        return protocol.seconds(run) / steps


protocol.serve(BilmTf)
os._exit(0)  # The training thread is still inside its session.
