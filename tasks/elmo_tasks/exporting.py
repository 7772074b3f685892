"""A tagger or a classifier as a SavedModel, with the inputs of an exported biLM."""

from pathlib import Path

import tensorflow as tf

from elmo_serving.exports.manifests import TaskManifest
from elmo_serving.exports.publishing import new_version, write_warmup
from elmo_serving.exports.signatures import Root, clipped_lengths, sample_requests, text_signatures
from elmo_tasks.models.task_model import Outputs, TaskModel
from elmo_tasks.models.words import Text
from elmo_tf.text.tokenizers import Tokenizer


def export_task(model: TaskModel, base: Path, tokenizer: Tokenizer, longest: int) -> Path:
    task = model.settings.task

    def from_tokens(tokens: tf.Tensor, sequence_len: tf.Tensor) -> Outputs:
        lengths, width, truncated = clipped_lengths(tokens, sequence_len, longest)
        tokens = tokens[:, :width]
        tokens = tf.where(tf.sequence_mask(lengths, width), tf.where(tokens == "", " ", tokens), "")
        # The LSTM needs a row and a step, so there is a spare one of each.
        decoded = model.decode(
            model({"text": Text(tf.pad(tokens, [[0, 1], [0, 1]], constant_values=""))})
        )
        outputs = {name: values[:-1] for name, values in decoded.items()}
        if task == "tagging":
            outputs = {"tags": outputs["tags"][:, :-1], "tokens": tokens}
        else:  # Which label each of `probabilities` is for. Every output needs the batch axis.
            outputs["labels"] = tf.tile([model.lexicon.labels], [tf.size(lengths), 1])
        return outputs | {"sequence_len": lengths, "truncated": truncated}

    root, encoder = Root(), model.encoder
    root.variables = [weight.value for weight in model.weights]
    root.tables = [encoder.learned_ids, encoder.pretrained_ids]
    signatures = text_signatures(from_tokens, tokenizer, longest)

    def write(folder: Path) -> None:
        tf.saved_model.save(root, str(folder), signatures=signatures)
        TaskManifest(task=task, tokenizer=tokenizer, max_tokens=longest).write(folder)
        write_warmup(sample_requests(signatures), folder)

    return new_version(base, write, longest)
