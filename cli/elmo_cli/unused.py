"""Flags that others leave without effect. Those that the library can judge are refused there."""

from collections.abc import Iterator

from elmo_cli.flags import Flags
from elmo_tf.errors import refuse_unused

_OF_A_LOCAL_MODEL = "model options_file weight_file vocab_file stateful engine precision"


def check_all_have_an_effect(flags: Flags) -> None:
    for names, circumstance in _idle(flags):
        given = {f"--{name.replace('_', '-')}": name in flags.given for name in names.split()}
        refuse_unused(given, circumstance)


def _idle(flags: Flags) -> Iterator[tuple[str, str]]:
    """Each row names flags that do nothing in this command line, and says why."""
    value, command = vars(flags).get, flags.command
    on_a_gpu = "tf32 cuda_device" if value("cuda_device") != -1 else "tf32"
    if value("server"):
        yield f"{_OF_A_LOCAL_MODEL} {on_a_gpu}", "with --server, which chooses that itself"
    elif "server" in flags:
        yield "model_name", "without --server"
    is_onnx = value("engine") == "onnx" or value("precision") == "int8"
    if command == "info":
        yield "tf32", "here, as nothing is run"
    elif is_onnx and command not in ("task", "reproduce"):  # Their own models are TensorFlow's.
        yield on_a_gpu, "with the engine onnx, which runs on the CPU"
    if value("split_sentences") is False:
        yield "language", "without --split-sentences"
    if command in ("embed", "score"):
        from elmo_tf.readers.formats import format_of

        # The file's own tokens are kept, so only the tokenizer that they agree with does no harm.
        own = {"conll": "whitespace", "conllu": "whitespace", "fasta": "characters"}
        kind = format_of(flags.input, flags.input_format)
        if own.get(kind, flags.tokenizer) != flags.tokenizer:
            yield "tokenizer", f"on {kind}, which holds tokens"
    if command == "embed":
        yield from _idle_in_embed(flags)
    if value("kind") in ("pos", "senses") and flags.tokenizer != "whitespace":
        yield "tokenizer", "on this probe's files, which hold tokens"
    if value("kind") == "pairs":
        yield "text_column id_column", "on pairs, which have --good-column and --bad-column"
    if command in ("vectors", "ngram", "compare", "explore"):
        yield "id_column", "here, as the results have no keys"
    if command in ("neighbours", "probe", "task", "train") and not (
        value("vectors") or value("model")
    ):
        yield "vectors_encoding", "without a file of word vectors"


def _idle_in_embed(flags: Flags) -> Iterator[tuple[str, str]]:
    if flags.words:
        yield "start_column end_column", "with --words, which finds the spans itself"
    elif flags.start_column:
        yield "split_sentences", "on spans, which are read in their whole record"
    if flags.words or flags.start_column:
        yield "forget_sentences use_sentence_keys vocab_path", "on the uses of words"
    else:
        yield "keep_columns", "without --words or --start-column"
