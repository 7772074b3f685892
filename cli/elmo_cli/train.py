"""Train a biLM, resume a run, or fine-tune a model."""

import argparse
import glob
import math

from elmo_cli.flags import Flags, Parser, number, read_options, values_of

# The flag's names, the option that it overrides, its type, and its help.
_OVERRIDES = [
    ("--epochs --n-epochs", "n_epochs", float, "passes over the text"),
    ("--max-steps", "max_steps", int, "the run's length, in place of --epochs"),
    ("--batch-size", "batch_size", int, "rows on each device (default: to suit the text)"),
    ("--unroll-steps", "unroll_steps", int, "tokens of a row in a step"),
    ("--vocab-size --n-tokens-vocab", "n_tokens_vocab", int, "the most words to predict"),
    ("--negatives --n-negative-samples-batch", "n_negative_samples_batch", int, "sampled words"),
    ("--optimizer", "optimizer", str.lower, "adagrad (the paper's) or adam"),
    ("--learning-rate", "learning_rate", float, "with adam, its peak"),
    ("--encoder-rate-share", "encoder_rate_share", float, "of that rate; 0.03 with --vectors"),
    ("--softmax-rate-share", "softmax_rate_share", float, "likewise; 0.3 with --vectors"),
    ("--fit-steps", "fit_steps", int, "to fit the encoder to --vectors (default: to suit them)"),
    ("--warmup-steps", "warmup_steps", int, "with adam, steps to the peak"),
    ("--weight-decay", "weight_decay", float, "with adam"),
    ("--clip-norm --all-clip-norm-val", "all_clip_norm_val", float, "of the whole gradient"),
    ("--dropout", "dropout", float, "on each LSTM's input and the top output"),
    ("--seed", "seed", int, "of the weights, the order, dropout and sampling"),
    ("--lstm-dim", "lstm.dim", int, "the cell's size, or a transformer's feed-forward width"),
    ("--projection-dim", "lstm.projection_dim", int, "half a vector's size"),
    ("--n-layers", "lstm.n_layers", int, "layers in each direction"),
    ("--n-highway", "char_cnn.n_highway", int, "highway layers"),
    ("--max-characters", "char_cnn.max_characters_per_token", int, "bytes read of a token, plus 2"),
]


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "files",
        nargs="*",
        metavar="FILE",
        help="text, tables, CoNLL or FASTA; - for standard input",
    )
    add("--train-prefix", metavar="GLOB", help="more files, as a pattern")
    add("--output", "--save-dir", required=True, metavar="DIR", help="the run's folder")
    add(
        "--config",
        help="mini (default), compact, small, medium, original; the variants mini-char-lstm, "
        "mini-words, mini-transformer and mini-taglm; or a bilm-tf options.json",
    )
    add("--from", dest="parent", metavar="MODEL", help="a model to fine-tune")
    add("--vectors", metavar="FILE", help="word vectors to start from, as GloVe or word2vec text")
    parser.add_shared("--vectors-encoding")
    add("--vocab-file", metavar="FILE", help="the words to predict (default: the most frequent)")
    add("--dev", metavar="FILE", help="held-out text, on which the best checkpoint is chosen")
    add(
        "--checkpoint-seconds", type=number(float, 0), default=600, metavar="N", help="default: 600"
    )
    add("--max-minutes", type=number(float, 0), default=math.inf, metavar="N", help="then pause")
    add("--devices", "--n-gpus", type=number(int, 1, 256), metavar="N", help="default: all GPUs")
    add("--n-train-tokens", metavar="N", help="ignored, since tokens are counted")
    parser.add_text_flags()
    add(
        "--split-sentences",
        action=argparse.BooleanOptionalAction,
        help="whether records are documents to split (default: where they clearly are)",
    )
    add("--language", type=str.lower, help="of those documents (default: en)")
    parser.add_shared("--tokenizer")
    parser.add_precision_flag(default=None)
    parser.add_shared("--tf32")
    add("--deterministic", action="store_true", help="repeat and resume exactly on a GPU too")
    for names, option, kind, text in _OVERRIDES:
        metavar = "N" if kind in (int, float) else "NAME"
        add(*names.split(), dest=option, type=kind, metavar=metavar, help=text)
    add("--reset-state", action="store_const", const=True, help="start each sentence from zeros")
    add("--carry-state", dest="reset_state", action="store_const", const=False, help="as the paper")


def run(flags: Flags) -> None:
    from elmo_tf.errors import InputError
    from elmo_tf.files.paths import local_path
    from elmo_training.job import Job
    from elmo_training.launch import train

    matches = sorted(glob.glob(flags.train_prefix)) if flags.train_prefix else []
    if flags.train_prefix and not matches:
        raise InputError(f"No file matches --train_prefix {flags.train_prefix}.")
    files = flags.files + matches
    if not files:
        raise InputError("Name the files to train on.")

    options = ["precision", "reset_state", *(row[1] for row in _OVERRIDES)]
    overrides = {name: v for name, v in values_of(flags, *options).items() if v is not None}
    if flags.tokenizer:
        overrides["elmo_tf.tokenizer"] = flags.tokenizer
    names = "config", "parent", "vocab_file", "checkpoint_seconds", "max_minutes", "vectors"
    given = values_of(flags, *names, "vectors_encoding", "split_sentences", "language") | {
        "dev_file": flags.dev
    }
    output, reading = local_path(flags.output), read_options(flags)
    train(Job(files, output, overrides=overrides, reading=reading, **given), flags.devices)
