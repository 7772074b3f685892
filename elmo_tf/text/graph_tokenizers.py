"""The tokenizers within a graph, in TensorFlow's own ops. Those cannot normalise text to NFC."""

from collections.abc import Mapping

import tensorflow as tf

from elmo_tf.text import splitting_rules
from elmo_tf.text.splitting_rules import PLAIN_MARKS, RULES, SPACES, Rewrites, rules_of
from elmo_tf.text.tokenizers import Tokenizer


def split_in_graph(texts: tf.Tensor, tokenizer: Tokenizer) -> tf.RaggedTensor:
    """Splits `[B]` strings into `[B, (tokens)]`."""
    if tokenizer in ("whitespace", "characters"):
        apart = {"(?s).": r" \0 "} if tokenizer == "characters" else {}
        return tf.strings.split(_rewritten(texts, apart | {f"[{SPACES}]": " "}))
    rules = rules_of(tokenizer)
    texts = _rewritten(tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8"), rules.cleaning)
    cut = _rewritten(texts, rules.before) + " "
    for step in {rules.token: r" \0 "}, rules.after, _respellings(rules.marks), rules.conventions:
        cut = _rewritten(cut, step)
    return tf.strings.split(tf.where(_is_raw(texts), cut, texts) if rules.only_if_raw else cut)


def _respellings(marks: Mapping[str, str]) -> Rewrites:
    return {f"[{group}]": plain for group, plain in marks.items()}


def _rewritten(texts: tf.Tensor, rewrites: Rewrites) -> tf.Tensor:
    for pattern, replacement in rewrites.items():
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return texts


def _is_raw(texts: tf.Tensor) -> tf.Tensor:
    def has(pattern: str) -> tf.Tensor:
        return tf.strings.regex_full_match(texts, f".*(?:{pattern}).*")

    return has(splitting_rules.SURELY_RAW) | (
        ~has(splitting_rules.FREE_MARK) & has(splitting_rules.TOUCHING_MARK)
    )


def split_with_offsets(
    texts: tf.Tensor, tokenizer: Tokenizer, unit: str = "BYTE"
) -> tuple[tf.RaggedTensor, tf.RaggedTensor, tf.RaggedTensor]:
    """Tokens, their starts and their ends, each `[B, (tokens)]`. `unit` may be `"UTF8_CHAR"`."""
    valid = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
    spelled = tokens = split_in_graph(valid, tokenizer)
    # These two conventions only respell tokens, so that they could not be found in the text.
    names = [name for name in tokenizer.split("+") if name not in ("quotes", "brackets")]
    if "+".join(names) != tokenizer:
        tokens = split_in_graph(valid, "+".join(names))
    skipped = f"[{RULES[names[0]].skipped if names[0] in RULES else SPACES}]"

    def kept_bytes(strings: tf.Tensor) -> tf.Tensor:
        return tf.strings.length(_rewritten(strings, {skipped: "", **_respellings(PLAIN_MARKS)}))

    # The tokens and the texts have the same bytes, once both have lost what a tokenizer may drop.
    characters, offsets = tf.strings.unicode_split_with_offsets(texts + " ", "UTF-8")
    offsets = offsets if unit == "BYTE" else tf.ragged.range(offsets.row_lengths())
    origins = tf.repeat(tf.range(tf.size(offsets.values)), kept_bytes(characters.values))
    sizes = kept_bytes(tokens.values)
    first = tf.gather(origins, tf.cumsum(sizes, exclusive=True))
    last = tf.gather(origins, tf.cumsum(sizes) - 1)
    # A token that ends in a joiner also has those that directly follow its last kept character.
    is_joiner = tf.strings.regex_full_match(characters.values, f"[{splitting_rules.JOINERS}]")
    others = tf.cast(tf.where(~is_joiner)[:, 0], tf.int32)
    past_joiners = tf.gather(others, tf.searchsorted(others, last + 1))
    after = tf.where(
        _rewritten(tokens.values, {f"{skipped}$": ""}) == tokens.values, last + 1, past_joiners
    )
    starts, ends = tf.gather(offsets.values, first), tf.gather(offsets.values, after)
    return spelled, tokens.with_values(starts), tokens.with_values(ends)
