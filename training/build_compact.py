"""Rebuilds the bundled model `compact` as WORK/compact. The same command resumes its runs.

Usage: python training/build_compact.py DATA WORK

DATA holds lm1b/train/*.txt.gz, the shards of the One Billion Word benchmark, and oanc/*.jsonl.gz,
the parts of the Open American National Corpus with a document's `text` on each line. The script
needs `pip install huggingface_hub safetensors "tokenizers>=1"`.
"""

import argparse
import collections
import gzip
import json
import random
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors
import tokenizers
from huggingface_hub import hf_hub_download

from elmo_tf.files.atomic import replacing
from elmo_tf.text.sentences import split_sentences
from elmo_tf.text.tokenizers import split

TEACHER = "distilbert/distilgpt2"
TOKENS_OF_A_PART = {"biomed": 400_000}  # It is half of OANC, and plos has the same subject.
AS_LINES = "--input-format text --tokenizer whitespace --no-split-sentences"
RECIPE = "--config compact --batch-size 256 --dropout 0 --precision bfloat16"
# Each run ends in a model. The first starts from the vectors, and the second from the first.
RUNS = {
    "first": "--vectors vectors.txt --fit-steps 11000 --max-steps 4300",
    "compact": "--from first --max-steps 4400 --seed 1 --learning-rate 0.006 "
    "--encoder-rate-share 0.2 --softmax-rate-share 0.3",
}
LONGEST_SENTENCE, FEWEST_USES = 80, 8
# The news has `don 't`, and treebanks have `do n't`. The model should know both.
SHARE_WITH_TREEBANK_NEGATION = 0.25


def news(folder: Path) -> Iterator[str]:
    for path in sorted(folder.glob("*.txt.gz")):
        yield from gzip.decompress(path.read_bytes()).decode().removesuffix("\n").split("\n")


def prose(path: Path) -> Iterator[str]:
    """A part's distinct sentences, without its headings, tables and formulas."""
    documents = [
        json.loads(line)["text"] for line in gzip.decompress(path.read_bytes()).splitlines()
    ]
    random.Random(0).shuffle(documents)
    room, seen = TOKENS_OF_A_PART.get(path.name.partition(".")[0], sys.maxsize), set()
    for span in (span for text in documents for span in split_sentences(text, "en")):
        (tokens,) = split([span.text], "auto")
        words = sum(token.isalpha() for token in tokens)
        if 3 <= len(tokens) <= min(LONGEST_SENTENCE, 1.6 * words) and span.text not in seen:
            seen.add(span.text)
            yield " ".join(tokens)
            if (room := room - len(tokens)) <= 0:
                return


def write_corpus(data: Path, path: Path) -> None:
    parts = [news(data / "lm1b/train"), *map(prose, sorted(data.glob("oanc/*.jsonl.gz")))]
    chance = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for line in (line for part in parts for line in part):
            if chance.random() < SHARE_WITH_TREEBANK_NEGATION:
                line = re.sub(r"n 't\b", " n't", line)
            print(line, file=file)


def write_vectors(corpus: Path, path: Path) -> None:
    """A word's vector is the mean of its pieces' rows in the teacher's input table."""
    splitter = tokenizers.Tokenizer.from_file(hf_hub_download(TEACHER, "tokenizer.json")).compile()
    with safetensors.safe_open(hf_hub_download(TEACHER, "model.safetensors"), "numpy") as weights:
        table = weights.get_tensor("transformer.wte.weight")
    pieces = json.loads(Path(hf_hub_download(TEACHER, "vocab.json")).read_bytes())
    whole_words = [piece[1:] for piece in pieces if re.fullmatch("Ġ[A-Za-z]+", piece)]
    counts = collections.Counter(corpus.read_text("utf-8").split())
    common = [word for word, count in counts.most_common() if count >= FEWEST_USES]
    with path.open("w", encoding="utf-8") as file:
        for word in dict.fromkeys(whole_words + common):
            # The teacher knows clitics only as they follow a word, with no space between.
            text = "'t" if word == "n't" else word if re.fullmatch("'[a-z]+", word) else f" {word}"
            vector = np.mean(table[splitter.encode(text).ids], axis=0)
            print(word, *(f"{number:.4f}" for number in vector.tolist()), file=file)


def main(data: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    corpus, vectors = work / "corpus.txt", work / "vectors.txt"
    for path, write, source in [(corpus, write_corpus, data), (vectors, write_vectors, corpus)]:
        if not path.exists():
            with replacing(path) as partial:
                write(source, partial)
    for name, own in RUNS.items():
        train = f"train corpus.txt --output {name}-run {AS_LINES} {RECIPE} {own}".split()
        convert = f"convert {name}-run {name} --half-softmax --tokenizer auto".split()
        for command in [] if (work / name).exists() else [train, convert]:
            subprocess.run([sys.executable, "-m", "elmo_cli", *command], cwd=work, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    main(**vars(parser.parse_args()))
