"""Write the vectors of a file's sentences, or of the uses of words in them."""

import argparse
import dataclasses
import itertools
import re
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

from elmo_cli.flags import Flags, Parser, inputs_of, load_embedder
from elmo_cli.sentences import (
    add_layer_flags,
    add_sentence_flags,
    kept_names,
    passages_of,
    with_progress,
)


def add_flags(parser: Parser) -> None:
    add_sentence_flags(parser)
    add = parser.add_argument
    add(
        "output",
        help="a .hdf5, .npz or .jsonl file, or with --pooled a .parquet, .csv, .tsv or .npy file; "
        "for uses, a .parquet, .csv, .tsv or .jsonl file; - for JSON lines on standard output",
    )
    add_layer_flags(parser)
    add("--words", metavar="FILE", help="one on each line: write a row for each of their uses")
    add("--start-column", metavar="NAME", help="write each record's span, from this character")
    add("--end-column", metavar="NAME", help="up to this one, counting from 0")
    formats = ["hdf5", "npz", "jsonl", "parquet", "csv", "tsv", "npy"]
    add("--output-format", type=str.lower, choices=formats, help="default: by name")
    parser.add_shared("--overwrite", "--forget-sentences")
    add("--use-sentence-keys", action="store_true", help="name arrays by sentence, not by number")
    add("--shard", type=_shard, default=(0, 1), metavar="I/N", help="every Nth record, from I")
    add("--server", metavar="HOST:PORT", help="ask a server instead of loading a model")
    parser.add_shared("--model-name")
    parser.add_inference_flags()
    add("--vocab-path", metavar="FILE", help="a new file for the input's words, commonest first")
    add("--include-package", metavar="NAME", help="has no effect; `allennlp elmo` takes it")


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or int(match[1]) >= int(match[2]):
        raise argparse.ArgumentTypeError(f"expected I/N with I from 0 to N-1, not {text!r}")
    return int(match[1]), int(match[2])


def run(flags: Flags) -> None:
    _check_output(flags)
    layers = "average" if flags.layers is None else flags.layers
    is_of_uses = flags.words or flags.start_column or flags.end_column
    count = _write_uses(flags, layers) if is_of_uses else _write_sentences(flags, layers)
    if flags.output != "-":
        print(f"Wrote {count} to {flags.output}", file=sys.stderr)


def _write_uses(flags: Flags, layers: Any) -> str:
    from elmo_tf.errors import InputError
    from elmo_tf.files.streams import peek
    from elmo_tf.outputs.formats import table_format
    from elmo_tf.outputs.tables import with_key, write_table
    from elmo_tf.readers.uses import read_word_list, uses_at_spans, uses_of_words
    from elmo_tf.text.sentence_encoder import mean_over_tokens, vector_shape
    from elmo_tf.text.spans import WordFinder

    if not flags.words and not (flags.start_column and flags.end_column):
        raise InputError("A span needs both --start-column and --end-column.")
    if flags.words == flags.input == "-":
        raise InputError("Standard input can hold the text or the words. Put one in a file.")
    output_format = table_format(flags.output, flags.output_format)
    words = read_word_list(flags.words, flags.encoding) if flags.words else None
    encoder, mark = _open(flags)
    shape = vector_shape(layers, encoder.num_layers, encoder.dim)
    columns = with_key(kept_names(flags), {"word": str, "start": int, "end": int, "vector": shape})
    passages = with_progress(passages_of(flags, encoder.tokenizer, flags.shard), flags)
    found, to_embed = itertools.tee(
        uses_of_words(passages, WordFinder(words, flags.tokenizer or encoder.tokenizer))
        if words
        else uses_at_spans(passages)
    )
    arrays = encoder.embed_iter((passage.record.tokens for passage, _ in to_embed), layers)
    count = 0

    def rows() -> Any:
        nonlocal count
        for (passage, uses), array in zip(found, arrays, strict=True):
            count += len(uses)
            for word, start, end, own in uses:
                vector = mean_over_tokens(array[..., own, :])
                yield [passage.record.key, *passage.cells, word, start, end, vector]

    write_table(peek(rows(), 1)[1], columns, flags.output, output_format, mark)
    return f"{count:,} uses"


def _write_sentences(flags: Flags, layers: Any) -> str:
    from elmo_tf.errors import InputError, refuse_unused
    from elmo_tf.outputs.vectors import Embedded, VectorFile
    from elmo_tf.readers.formats import format_of
    from elmo_tf.text.sentence_encoder import mean_over_tokens, vector_shape

    if flags.use_sentence_keys and (flags.id_column or flags.split_sentences):
        raise InputError(
            "--use-sentence-keys replaces the keys that --id-column and --split-sentences give. "
            "Keep one or the other."
        )
    output = VectorFile(
        flags.output,
        flags.output_format,
        pooled=flags.pooled,
        keep_sentences=not flags.forget_sentences,
        sentence_keys=flags.use_sentence_keys,
        with_offsets=flags.split_sentences,
        from_fasta=format_of(flags.input, flags.input_format) == "fasta",
    )
    if output.format == "npy":
        refuse_unused({"--id-column": flags.id_column}, "on a .npy matrix, which holds no keys")
    vocab_path = _new_vocabulary_path(flags)
    encoder, mark = _open(flags)
    passages, to_embed = itertools.tee(passages_of(flags, encoder.tokenizer, flags.shard))
    arrays = encoder.embed_iter((passage.record.tokens for passage in to_embed), layers)
    totals, counts = [0, 0], Counter[str]()

    def vectors() -> Any:
        for passage, array in with_progress(zip(passages, arrays, strict=True), flags):
            record, offsets = passage.record, passage.offsets if flags.split_sentences else ()
            if flags.forget_sentences and flags.id_column:
                _check_key_is_no_text(record)
            totals[:] = totals[0] + 1, totals[1] + len(record.tokens)
            counts.update(record.tokens if vocab_path else ())
            yield Embedded(record, mean_over_tokens(array) if flags.pooled else array, offsets)

    shape = vector_shape(layers, encoder.num_layers, encoder.dim)
    dataclasses.replace(output, mark=mark).write(vectors(), shape)
    if vocab_path:
        _write_words(counts, vocab_path)
    return f"{totals[0]:,} sentences, {totals[1]:,} tokens,"


def _open(flags: Flags) -> tuple[Any, dict[str, str]]:
    """The model or the server's client, and what the output records of it."""
    from elmo_tf.files.lines import check_readable
    from elmo_tf.outputs.model_mark import model_mark

    check_readable(flags.input)
    encoder = _connect(flags) if flags.server else load_embedder(flags)
    _check_output(flags, encoder)
    return encoder, model_mark(
        f"served {flags.model_name}", None
    ) if flags.server else encoder.mark()


def _check_output(flags: Flags, encoder: Any = None) -> None:
    from elmo_tf.outputs.earlier_vectors import embedded_vectors

    def count() -> int:
        is_a_file = Path(flags.input).is_file()  # A pipe can be read only once.
        return (
            sum(1 for _ in passages_of(flags, encoder.tokenizer, flags.shard)) if is_a_file else -1
        )

    if flags.output != "-":
        known = {"dim": encoder.dim, "count": count} if encoder else {}
        kind = embedded_vectors(**known, kept=kept_names(flags))
        kind.checked(flags.output, inputs_of(flags), flags.overwrite)


def _check_key_is_no_text(record: Any) -> None:
    from elmo_tf.errors import InputError

    words = record.text.split()
    if len(words) > 1 and "".join(words) in "".join(record.key.split()):
        raise InputError(
            f"The id of line {record.line} holds the text that --forget-sentences leaves out. "
            "Choose another --id-column, or leave it out."
        )


def _new_vocabulary_path(flags: Flags) -> Path | None:
    """`allennlp elmo` never wrote the file, so its scripts may name one that they still need.

    Nothing in a list of words tells an earlier output from the vocabulary of someone's model.
    """
    from elmo_tf.errors import ElmoWarning, InputError
    from elmo_tf.files.paths import local_path
    from elmo_tf.outputs.checks import checked_output

    if not flags.vocab_path:
        return None
    if flags.forget_sentences:
        raise InputError(
            "--vocab-path would store the words that --forget-sentences leaves out. Keep one or "
            "the other."
        )
    if (path := local_path(flags.vocab_path)).resolve() == local_path(flags.output).resolve():
        raise InputError("--vocab-path names the output. Choose another name for one of them.")
    if path.exists() and path.stat().st_size and not flags.overwrite:
        message = f"{path} exists, so without --overwrite, --vocab-path leaves it as it is."
        warnings.warn(message, ElmoWarning, 2)
        return None
    return checked_output(flags.vocab_path, inputs_of(flags))


def _write_words(counts: Counter[str], path: Path) -> None:
    from elmo_tf.files.atomic import replacing
    from elmo_tf.text.vocabulary import SPECIAL_WORDS, Vocabulary, write_vocabulary

    words = dict.fromkeys([*SPECIAL_WORDS, *(word for word, _ in counts.most_common())])
    with replacing(path) as partial:
        write_vocabulary(Vocabulary(words), partial)


def _connect(flags: Flags) -> Any:
    from elmo_serving import Client

    return Client(
        flags.server,
        flags.model_name,
        **({"batch_size": flags.batch_size} if flags.batch_size else {}),
    )
