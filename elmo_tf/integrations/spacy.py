"""The spaCy component "elmo". spaCy imports this for every pipeline, so the rest waits for use."""

import functools
import itertools
import multiprocessing
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc, Span, Token
from spacy.util import minibatch

from elmo_tf.errors import InputError
from elmo_tf.forks import cached_property

if TYPE_CHECKING:
    from elmo_tf.embedder import Embedder


@Language.factory(
    "elmo",
    assigns=["doc.tensor"],
    default_config={"model": None, "layers": "average", "precision": "float32", "engine": "auto"},
)
def make_component(
    nlp: Language, name: str, model: str | None, layers: Any, precision: str, engine: str | None
) -> "ElmoComponent":
    from elmo_tf.engines.choice import checked_engine

    if layers == "all":
        raise InputError("spaCy takes one vector for a token. For all layers, choose 'concat'.")
    checked_engine(engine, precision)
    nlp.pipe = functools.partial(_pipe_keeping_hooks, nlp)
    return ElmoComponent(nlp, model, layers, {"precision": precision, "engine": engine})


class ElmoComponent:
    """Puts a vector for each token in `doc.tensor`, and makes `vector` and `similarity` use it."""

    def __init__(
        self, nlp: Language, model: str | None, layers: Any, settings: dict[str, Any]
    ) -> None:
        self._nlp, self._model, self._layers, self._settings = nlp, model, layers, settings

    @cached_property
    def embedder(self) -> "Embedder":
        """Opened on first use, since `spacy.load` brings its own copy of the model."""
        return self._load(self._model)

    def _load(self, model: str | Path | None) -> "Embedder":
        from elmo_tf.embedder import load

        return load(model, **self._settings)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 1000) -> Iterator[Doc]:
        self._check_place()
        if multiprocessing.parent_process():  # "Unable to save user hooks": the parent sets them.
            warnings.filterwarnings("ignore", r"\[W109\]")
        for batch in minibatch(docs, batch_size):
            by_doc = list(map(_sentences, batch))
            words = ([token.text for token in tokens] for own in by_doc for tokens in own)
            vectors = self.embedder.embed_iter(words, self._layers)
            for doc, sentences in zip(batch, by_doc, strict=True):
                rows = np.concatenate(list(itertools.islice(vectors, len(sentences))))
                doc.tensor = np.zeros((len(doc), rows.shape[1]), np.float32)
                doc.tensor[[token.i for tokens in sentences for token in tokens]] = rows
                yield _with_hooks(doc)

    def _check_place(self) -> None:
        """A tok2vec writes `doc.tensor` too, and the components that listen to it read that."""
        pipeline = self._nlp.pipeline
        readers = {n for _, part in pipeline for n in getattr(part, "listening_components", [])}
        for name, _ in itertools.takewhile(lambda pair: pair[1] is not self, reversed(pipeline)):
            if name in readers or "doc.tensor" in self._nlp.get_pipe_meta(name).assigns:
                raise InputError(
                    f"The component {name} uses doc.tensor, as elmo does. Add elmo after it, and "
                    "only once."
                )

    def to_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> None:
        """Writes a model folder, over the one of an earlier call as spaCy's components do."""
        from elmo_tf.outputs.model_folder import VOCABULARY, write_model_files

        model = self.embedder._stored()
        write_model_files(model, Path(path))
        if model.vocabulary is None:
            Path(path, VOCABULARY).unlink(missing_ok=True)

    def from_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> Self:
        self.embedder = self._load(Path(path))
        return self

    def to_bytes(self, exclude: Iterable[str] = ()) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            self.to_disk(folder := f"{scratch}/model")
            return Path(shutil.make_archive(folder, "tar", folder)).read_bytes()

    def from_bytes(self, data: bytes, exclude: Iterable[str] = ()) -> Self:
        with tempfile.TemporaryDirectory() as scratch:
            (archive := Path(scratch, "model.tar")).write_bytes(data)
            return self.from_disk(archive)


def _sentences(doc: Doc) -> list[list[Token]]:
    """The pipeline's sentences, or else ours, without white space. There is at least one."""
    from elmo_tf.text.sentences import split_sentences

    if doc.has_annotation("SENT_START") or "sents" in doc.user_hooks:
        starts = [sentence.start_char for sentence in doc.sents]
    else:
        starts = [sentence.start for sentence in split_sentences(doc.text, doc.lang_)]
    tokens = [token for token in doc if not token.is_space]
    cuts = np.searchsorted([token.idx for token in tokens], starts[1:])
    return [tokens[start:end] for start, end in itertools.pairwise([0, *cuts, None])]


def _pipe_keeping_hooks(nlp: Language, texts: Iterable[Any], **options: Any) -> Iterator[Any]:
    """spaCy drops a document's hooks between processes, and then calls equal words identical."""
    disabled = options.get("disable", ())
    ours = [c for name, c in nlp.pipeline if isinstance(c, ElmoComponent) and name not in disabled]
    results = type(nlp).pipe(nlp, texts, **options)
    if not ours or options.get("as_tuples"):  # For those, it calls `nlp.pipe` again.
        return results
    _ = ours[0].embedder  # Once, and not in each worker.
    return map(_with_hooks, results)


def _with_hooks(doc: Doc) -> Doc:
    for hooks in doc.user_hooks, doc.user_span_hooks, doc.user_token_hooks:
        hooks.update(vector=_vector, has_vector=_has_vector, similarity=_similarity)
    return doc


def _vector(part: Doc | Span | Token) -> np.ndarray:
    from elmo_tf.text.sentence_encoder import mean_over_tokens

    if isinstance(part, Token):
        return part.tensor
    return mean_over_tokens(part.tensor[[not token.is_space for token in part]])


def _has_vector(part: Doc | Span | Token) -> bool:
    return bool(part.tensor.any())


def _similarity(part: Doc | Span | Token, other: Any) -> float:
    one, another = part.vector, other.vector
    if one.shape != another.shape:
        raise InputError(f"{other.text!r:.40} has no ELMo vector. Run it through this pipeline.")
    norms = np.linalg.norm(one) * np.linalg.norm(another)
    return float(one @ another / norms) if norms else 0.0
