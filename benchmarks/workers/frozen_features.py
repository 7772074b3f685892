"""What a frozen model's layers tell a ridge classifier. It runs an ELMo or a transformer."""

import numpy as np
from protocol import seconds, serve

PENALTIES = 1, 10, 100, 1000, 10_000
FOLDS, BATCH = 10, 32


class Elmo:
    def __init__(self, name):
        import elmo_tf

        self.name, self.load = name, elmo_tf.load

    def __call__(self, sentences):
        """`[layers, tokens, dim]` for each list of tokens. A new model has no word cached."""
        return self.load(self.name).embed(sentences, layers="all")


class Transformer:
    """A token's vector is the mean of its pieces'."""

    def __init__(self, name):
        import torch
        import transformers

        torch.set_grad_enabled(False)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.model = transformers.AutoModel.from_pretrained(name).eval()

    def __call__(self, sentences):
        order = sorted(range(len(sentences)), key=lambda n: len(" ".join(sentences[n])))
        results = [None] * len(sentences)
        for start in range(0, len(order), BATCH):
            numbers = order[start : start + BATCH]
            batch = self.tokenizer(
                [sentences[n] for n in numbers],
                is_split_into_words=True,
                padding=True,
                return_tensors="pt",
            )
            layers = np.stack(self.model(**batch, output_hidden_states=True).hidden_states)
            for row, number in enumerate(numbers):
                owners = [-1 if word is None else word for word in batch.word_ids(row)]
                shares = np.float32(np.arange(len(sentences[number]))[:, None] == owners)
                results[number] = shares / np.maximum(1, shares.sum(1))[:, None] @ layers[:, row]
        return results


def ridge_scores(splits):
    """Yields the accuracies on the splits after the first, for each layer and penalty."""
    (layers, labels), *others = splits
    classes = np.unique(labels)
    wanted = np.float64(labels[:, None] == classes)
    for layer, x in enumerate(layers):
        mean, scale = x.mean(0), x.std(0) + 1e-6
        x = np.float64((x - mean) / scale)
        gram, products = x.T @ x, x.T @ wanted
        held_out = [((vectors[layer] - mean) / scale, gold) for vectors, gold in others]
        for penalty in PENALTIES:
            weights = np.linalg.solve(gram + penalty * np.eye(len(gram)), products)
            yield [
                100 * np.mean(classes[(vectors @ weights + wanted.mean(0)).argmax(1)] == gold)
                for vectors, gold in held_out
            ]


def best_on_dev(splits):
    """The last split's accuracy, with the layer and the penalty that are best on the second."""
    return max(ridge_scores(splits), key=lambda scores: scores[0])[-1]


class Features:
    def __init__(self, name):
        self.layers_of = (Transformer if "/" in name and name[0] != "/" else Elmo)(name)

    def tags(self, splits):
        return best_on_dev(
            [
                (np.concatenate(self.layers_of(sentences), axis=1), np.concatenate(tags))
                for sentences, tags in splits
            ]
        )

    def classes(self, splits):
        return best_on_dev(
            [
                (np.stack([x.mean(1) for x in self.layers_of(sentences)], axis=1), np.array(labels))
                for sentences, labels in splits
            ]
        )

    def senses(self, sentences, positions, same):
        """Each fold is scored with the layer and the threshold that are best on the others."""
        uses = np.array(
            [x[:, n] for x, n in zip(self.layers_of(sentences), positions, strict=True)]
        )
        uses /= np.linalg.norm(uses, axis=-1, keepdims=True)
        cosines = (uses[::2] * uses[1::2]).sum(-1).T  # [layers, pairs]
        # For each layer and each of its cosines as the threshold, which pairs are right.
        right = np.concatenate([(row > row[:, None]) == same for row in cosines])
        folds = np.arange(len(same)) % FOLDS
        counts = [
            right[right[:, folds != n].sum(1).argmax(), folds == n].sum() for n in range(FOLDS)
        ]
        return 100 * sum(counts) / len(same)

    def embed(self, sentences):
        return seconds(self.layers_of, sentences)


serve(Features)
