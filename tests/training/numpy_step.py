"""A training step written the slow, obvious way. Each gradient is measured, by nudging a weight."""

import numpy as np

from tests import numpy_elmo

NUDGE = 1e-7


def loss_and_state(options, weights, words, batch, state):
    """`batch[direction][row]` holds a row's inputs, then one more word: its last target."""
    vectors = {word: numpy_elmo.encode_token(options, weights, word) for word in words}
    losses, new_state = [], {}
    for direction, rows in enumerate(batch):
        for row, tokens in enumerate(rows):
            inputs = [vectors[token] for token in tokens[:-1]]
            own = new_state[direction, row] = dict(state.get((direction, row), {}))
            top = numpy_elmo.run_direction(options, weights, direction, inputs, own)[-1]
            for output, target in zip(top, tokens[1:], strict=True):
                logits = weights["softmax/W"] @ output + weights["softmax/b"]
                losses.append(np.log(np.exp(logits).sum()) - logits[words.index(target)])
    return np.mean(losses), new_state


def gradients_of(loss, weights, characters):
    """Of the character table, only the rows in use are nudged."""
    base, gradients = loss(), {name: np.zeros_like(array) for name, array in weights.items()}
    for name, array in weights.items():
        for index in np.ndindex(array.shape):
            if name != "char_embed" or index[0] in characters:
                before = array[index]
                array[index] = before + NUDGE
                gradients[name][index] = (loss() - base) / NUDGE
                array[index] = before
    return gradients


def train(options, weights, words, batches):
    """Returns each step's loss and gradient norm, and the weights after the last step."""
    weights = {name: array.astype(float) for name, array in weights.items()}
    accumulators = {name: np.ones_like(array) for name, array in weights.items()}
    width = options["char_cnn"]["max_characters_per_token"]
    characters = {character for word in words for character in numpy_elmo.spell(word, width)}
    state, losses, norms = {}, [], []
    for batch in batches:

        def loss_of_a_row(batch=batch, state=state):
            loss, _ = loss_and_state(options, weights, words, batch, state)
            return options["unroll_steps"] * loss

        gradients = gradients_of(loss_of_a_row, weights, characters)
        loss, state = loss_and_state(options, weights, words, batch, state)
        norm = np.sqrt(sum((gradient**2).sum() for gradient in gradients.values()))
        for name, gradient in gradients.items():
            clipped = gradient * min(1, options["all_clip_norm_val"] / norm)
            accumulators[name] += clipped**2
            weights[name] -= options["learning_rate"] * clipped / np.sqrt(accumulators[name])
        losses.append(loss)
        norms.append(norm)
    return losses, norms, weights
