"""Write the vectors of a file's sentences."""

import argparse
import itertools
import re
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

from elmo_cli.flags import Flags, Parser, load_embedder, model_files
from elmo_cli.sentences import add_layer_flags, add_sentence_flags, sentences_of, with_progress


def add_flags(parser: Parser) -> None:
    add_sentence_flags(parser)
    add = parser.add_argument
    add(
        "output",
        help="a .hdf5, .npz or .jsonl file, or with --pooled a .parquet, .csv, .tsv or .npy file; "
        "- for JSON lines on standard output",
    )
    add_layer_flags(parser)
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
    from elmo_tf.errors import InputError, refuse_unused
    from elmo_tf.files.lines import check_readable
    from elmo_tf.outputs.vectors import Embedded, VectorFile
    from elmo_tf.readers.formats import format_of
    from elmo_tf.text.sentence_encoder import mean_over_tokens

    _check_output(flags)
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
    check_readable(flags.input)
    encoder = _connect(flags) if flags.server else load_embedder(flags)
    _check_output(flags, encoder)
    sentences, to_embed = itertools.tee(sentences_of(flags, encoder.tokenizer, flags.shard))
    layers = "average" if flags.layers is None else flags.layers
    arrays = encoder.embed_iter((record.tokens for record, _ in to_embed), layers)
    totals, counts = [0, 0], Counter[str]()

    def vectors() -> Any:
        for (record, offsets), array in with_progress(zip(sentences, arrays, strict=True), flags):
            if flags.forget_sentences and flags.id_column:
                _check_key_is_no_text(record)
            totals[:] = totals[0] + 1, totals[1] + len(record.tokens)
            counts.update(record.tokens if vocab_path else ())
            yield Embedded(record, mean_over_tokens(array) if flags.pooled else array, offsets)

    output.write(
        vectors(), (encoder.num_layers, encoder.dim) if layers == "all" else (encoder.dim,)
    )
    if vocab_path:
        _write_words(counts, vocab_path)
    if flags.output != "-":
        print(
            f"Wrote {totals[0]:,} sentences, {totals[1]:,} tokens, to {flags.output}",
            file=sys.stderr,
        )


def _inputs(flags: Flags) -> list[str | None]:
    return [flags.input, flags.model, *model_files(flags).values()]


def _check_output(flags: Flags, encoder: Any = None) -> None:
    from elmo_tf.outputs.earlier_vectors import embedded_vectors

    def count() -> int:
        is_a_file = Path(flags.input).is_file()  # A pipe can be read only once.
        return (
            sum(1 for _ in sentences_of(flags, encoder.tokenizer, flags.shard)) if is_a_file else -1
        )

    if flags.output != "-":
        kind = embedded_vectors(encoder.dim, count) if encoder else embedded_vectors()
        kind.checked(flags.output, _inputs(flags), flags.overwrite)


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
    return checked_output(flags.vocab_path, _inputs(flags))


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
