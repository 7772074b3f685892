"""A tagger or a classifier as a SavedModel, with the inputs of an exported biLM."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from elmo_serving.exports.checks import RowLimit, traced
from elmo_serving.exports.manifests import TaskManifest
from elmo_serving.exports.merging import merged
from elmo_serving.exports.names import task_outputs
from elmo_serving.exports.publishing import new_version, write_warmup
from elmo_serving.exports.signatures import TEXT, Root, Signatures, as_utf8, warmup_requests
from elmo_tasks.models.task_model import Outputs, TaskModel
from elmo_tasks.models.words import Text
from elmo_tf.text.tokenizers import Tokenizer


def export_task(model: TaskModel, base: Path, tokenizer: Tokenizer, limit: RowLimit) -> Path:
    task = model.settings.task
    signatures = (_tagger if task == "tagging" else _classifier)(model, tokenizer, limit)
    root, encoder = Root(), model.encoder
    root.variables = [weight.value for weight in model.weights]
    root.tables = [encoder.learned_ids, encoder.pretrained_ids]

    def write(folder: Path) -> None:
        tf.saved_model.save(root, str(folder), signatures=signatures)
        TaskManifest(task=task, tokenizer=tokenizer, max_tokens=limit.max_tokens).write(folder)
        asked = task_outputs(signatures["tokens"].get_concrete_function().structured_outputs)
        filters = [("tokens", asked)] + [("tokens", ["labels"])] * (task != "tagging")
        write_warmup(warmup_requests(signatures, filters), folder)

    return new_version(base, write)


def _scored(model: TaskModel, sentences: tf.RaggedTensor) -> Outputs:
    """The model takes an empty token for padding."""
    tokens = sentences.with_values(tf.where(sentences.values == "", " ", sentences.values))
    return model({"text": Text(tokens.to_tensor())})


def _tagger(model: TaskModel, tokenizer: Tokenizer, limit: RowLimit) -> dict[str, Any]:
    names = "tags", "span_lengths", "span_probabilities"

    def tag_all(sentences: tf.RaggedTensor) -> list[tf.Tensor]:
        scored = _scored(model, sentences)
        decoded = model.decode(scored)
        return [decoded[name][scored["mask"]] for name in names]

    run = merged(tag_all, limit.positions)

    def tagged(tokens: tf.Tensor, mask: tf.Tensor) -> Outputs:
        tags, _, probabilities = run(tokens, mask)
        tokens = as_utf8(tf.where(mask, tokens, ""))
        return {"tokens": tokens, "tags": tags, "span_probabilities": probabilities}

    spanned = Signatures(lambda *rows: dict(zip(names, run(*rows), strict=True)), limit)

    @traced(TEXT)
    def entities(text: tf.Tensor) -> Outputs:
        found, (_, starts, ends) = spanned.with_places(text, tokenizer, "UTF8_CHAR")
        opens = found["span_lengths"] > 0
        lasts = tf.maximum(tf.range(tf.shape(opens)[1]) + found["span_lengths"] - 1, 0)
        per_token = {
            "labels": tf.strings.regex_replace(found["tags"], "^[BI]-", ""),
            "char_starts": starts,
            "char_ends": tf.gather(ends, lasts, batch_dims=1),
            "probabilities": found["span_probabilities"],
        }
        count = tf.math.count_nonzero(opens, axis=1, dtype=tf.int32)
        return {
            name: tf.RaggedTensor.from_row_lengths(values[opens], count, validate=False).to_tensor()
            for name, values in per_token.items()
        } | {"count": count, **({"truncated": found["truncated"]} if limit.truncate else {})}

    return Signatures(tagged, limit).usual(tokenizer) | {"entities": entities}


def _classifier(model: TaskModel, tokenizer: Tokenizer, limit: RowLimit) -> dict[str, Any]:
    def features_at_each_token(sentences: tf.RaggedTensor) -> list[tf.Tensor]:
        return [tf.gather(_scored(model, sentences)["features"], sentences.value_rowids())]

    run = merged(features_at_each_token, limit.positions)

    def labelled(tokens: tf.Tensor, mask: tf.Tensor) -> Outputs:
        (features,) = run(tokens, mask)
        features = tf.nn.relu(tf.reduce_max(features, axis=1))  # They come from a ReLU.
        decoded = model.decode({"logits": model.logits(features)})
        has_text = tf.reduce_any(mask, axis=1)  # Or the label would be only the model's bias.
        return {
            "label": tf.where(has_text, decoded["label"], ""),
            "probability": tf.where(has_text, decoded["probability"], 0),
            "probabilities": tf.where(has_text[:, None], decoded["probabilities"], 0),
            # Which label each of `probabilities` is for. A reply in rows needs the batch axis.
            "labels": tf.tile([model.lexicon.labels], [tf.size(has_text), 1]),
        }

    return Signatures(labelled, limit).usual(tokenizer)
