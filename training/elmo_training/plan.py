"""Checks a job and resolves its model, corpus and settings, for a new or a resumed run."""

import contextlib
import dataclasses
import hashlib
import math
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.files.atomic import replacing
from elmo_tf.loaders.formats import refuse_other_options
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.word_vectors import read_word_vectors
from elmo_tf.readers.formats import format_of
from elmo_tf.spec.architecture import Architecture, StackOptions, validated
from elmo_tf.spec.arrays import SOFTMAX, Arrays
from elmo_tf.spec.options import parse_options
from elmo_tf.spec.stored_model import StoredModel
from elmo_tf.text.tokenizers import Tokenizer
from elmo_tf.text.vocabulary import Vocabulary, read_vocabulary
from elmo_training import checkpoints
from elmo_training.checkpoints import CORPUS, Checkpoint, check_same_settings
from elmo_training.corpus import Corpus
from elmo_training.initialization import (
    LOW_COVERAGE,
    Parent,
    counted_vocabulary,
    coverage,
    extended_vocabulary,
    initial_weights,
    open_parent,
    recipe_for,
)
from elmo_training.job import CorpusFiles, Job
from elmo_training.recipe import (
    BUILT_IN_CONFIGS,
    RATE_SHARES_WITH_VECTORS,
    Recipe,
    overridden,
    read_config,
)
from elmo_training.word_targets import WordTargets

# A new softmax's first gradients would undo what a parent has learned.
SOFTMAX_ONLY_STEPS = 200
_TOTAL_BATCH = "batch size times devices"


@dataclasses.dataclass(frozen=True)
class Plan:
    model: StoredModel
    vocabulary: Vocabulary
    recipe: Recipe
    corpus: Corpus
    dev: list[list[str]]
    progress: Arrays
    settings: dict[str, Any]
    total_steps: int
    tokens_per_step: int  # On all devices.
    coverage: float  # The share of the corpus's tokens that are in the vocabulary.
    start_state: Arrays  # The parent's, if it was primed. It suits the model until the first step.
    targets: WordTargets | None  # What the encoder has yet to be fitted to.


def make_plan(job: Job, devices: int | Callable[[], int], is_chief: bool = True) -> Plan:
    """The chief prepares the corpus. Other workers plan after it, and only read.

    `devices` is their number, or starts TensorFlow to count them: that is left as late as can be.
    """
    saved = checkpoints.read_checkpoint(job.output)
    if is_chief:
        checkpoints.remove_old_partial_files(job.output)
    if saved and not saved.has_begun:
        saved = None  # A run that never took a step has nothing to lose.
    if saved and job.split_sentences is None:
        split, language = saved.settings["split_sentences"], saved.settings["language"]
        job = dataclasses.replace(job, split_sentences=split, language=job.language or language)
    parent = _parent(job, saved)
    architecture, tokenizer, recipe = _configured(job, parent, saved)
    fixed: dict[str, Any] = {
        "architecture": architecture.as_options(),
        "tokenizer": tokenizer,
        "optimizer": recipe.optimizer,
        "seed": recipe.seed,
        checkpoints.VECTORS: job.vectors and Path(job.vectors).name,  # It may have moved, or gone.
    }
    check_same_settings(fixed, saved, job.output)
    inherited = parent.model.vocabulary if parent else None
    vocabulary = read_vocabulary(job.vocab_file, inherited) if job.vocab_file else None
    if vocabulary:
        check_same_settings({"vocabulary": _vocabulary_summary(vocabulary)}, saved, job.output)
    # Before the corpus, whose counting can take hours: a wrong file should fail first.
    table = None
    if job.vectors and not saved:
        table = read_word_vectors(job.vectors, encoding=job.vectors_encoding)
    with checkpoints.suggesting_text_format(job, saved):
        dev = _dev_sentences(job, tokenizer)
        files = job.text_of(job.files, tokenizer)
        with _prepared_corpus(files, job.output / CORPUS, is_chief) as corpus:
            vocabulary = _vocabulary(job, recipe, corpus, vocabulary, inherited, saved)
            fixed["vocabulary"] = _vocabulary_summary(vocabulary)
            fixed["corpus"] = f"{corpus.tokens:,} tokens, digest {corpus.digest[:16]}"
            check_same_settings(fixed, saved, job.output)
    corpus = dataclasses.replace(corpus, folder=job.output / CORPUS)

    devices = devices() if callable(devices) else devices
    recipe = _for_corpus(recipe, job, corpus, devices, saved)
    fixed[_TOTAL_BATCH] = recipe.batch_size * devices
    check_same_settings(fixed, saved, job.output)
    recipe = _for_stack(recipe, architecture.stack)
    tokens_per_step = recipe.batch_size * devices * recipe.unroll_steps
    predictions = recipe.n_epochs * corpus.predictions
    total_steps = recipe.max_steps or math.ceil(predictions / tokens_per_step)
    if saved:
        weights, progress = saved.weights, saved.progress
        softmax_only = saved.settings["softmax_only_steps"]
        targets = WordTargets.from_arrays(progress)
        for name, then, now in checkpoints.differences(
            saved.settings["recipe"], recipe.model_dump()
        ):
            warnings.warn(f"The run's {name} changes from {then} to {now}.", ElmoWarning, 2)
    else:
        base = parent.model if parent else None
        size, source = architecture.stack.projection_dim, str(job.vectors)
        targets = WordTargets.of(table, corpus.word_counts(), size, source) if table else None
        weights = initial_weights(base, architecture, vocabulary, corpus, recipe, targets)
        progress = parent.adagrad_state_for(vocabulary) if parent else {}
        new_softmax = base is not None and not base.has(SOFTMAX)
        softmax_only = min(SOFTMAX_ONLY_STEPS, total_steps // 10) if new_softmax else 0
    settings = {
        "fixed": fixed,
        "recipe": recipe.model_dump(),
        "parent": job.parent,
        "parent_recipe": parent.options if parent else None,
        "softmax_only_steps": softmax_only,
        "split_sentences": job.split_sentences,
        "language": job.language,
        "is_from_earlier_release": checkpoints.is_from_earlier_release(saved),
    }
    mix_layer_norm = parent is not None and parent.model.mix_layer_norm
    model = StoredModel(architecture, weights, tokenizer, vocabulary, mix_layer_norm)
    sizes = total_steps, tokens_per_step, coverage(vocabulary, corpus)
    start = parent.start_state if parent else {}
    return Plan(model, vocabulary, recipe, corpus, dev, progress, settings, *sizes, start, targets)


def _configured(
    job: Job, parent: Parent | None, saved: Checkpoint | None
) -> tuple[Architecture, Tokenizer, Recipe]:
    """The config or the parent's options, under the flags."""
    is_fasta = all(format_of(file, job.reading.input_format) == "fasta" for file in job.files)
    overrides = ({"elmo_tf.tokenizer": "characters"} if is_fasta else {}) | job.overrides
    if "n_epochs" in overrides and not checkpoints.is_from_earlier_release(saved):
        overrides.setdefault("max_steps", None)  # A config's would overrule the flag.
    options = overridden(parent.options if parent else read_config(job.config or "mini"), overrides)
    source = f"The config {job.config or 'mini'}, with the flags given,"
    refuse_other_options(options, source)
    architecture, tokenizer = parse_options(options, source)
    if saved and tokenizer == "auto" and "elmo_tf.tokenizer" not in overrides:
        tokenizer = saved.settings["fixed"]["tokenizer"]
    # Batches are spelled in bilm-tf's ids, or in words, and a checkpoint holds only arrays.
    encoder = architecture.encoder
    if not (encoder.max_characters or encoder.reads_words) or encoder.data_class:
        raise InputError(
            f"A model with {architecture.encoder_key} cannot be trained as a language model here. "
            "To fine-tune it on a task, use the Keras layer with trainable_bilm=True."
        )
    if not architecture.sentence_markers:
        raise InputError("Training reads <S> and </S>. Leave sentence_markers out of the config.")
    recipe = validated(Recipe, (RATE_SHARES_WITH_VECTORS if job.vectors else {}) | options, source)
    if parent and architecture.as_options() != parent.model.architecture.as_options():
        raise InputError(f"The architecture is that of {job.parent}, and no flag can change it.")
    if not checkpoints.is_from_earlier_release(saved):  # Its command must go on working.
        job.refuse_unused_flags(recipe)
    if options.get("share_embedding_softmax"):
        message = "share_embedding_softmax is ignored: the word table and the softmax train apart."
        warnings.warn(message, ElmoWarning, 2)
    return architecture, tokenizer, recipe


def _vocabulary(
    job: Job,
    recipe: Recipe,
    corpus: Corpus,
    given: Vocabulary | None,
    inherited: Vocabulary | None,
    saved: Checkpoint | None,
) -> Vocabulary:
    size, is_capped = recipe.n_tokens_vocab, "n_tokens_vocab" in job.overrides
    if saved:  # Its size settles a counted vocabulary, by whichever rule that was chosen.
        if is_capped and size != saved.settings["recipe"]["n_tokens_vocab"]:
            check_same_settings({"vocabulary": f"--vocab-size {size}"}, saved, job.output)
        rows = len(saved.weights[SOFTMAX[0]])
        return given or inherited or Vocabulary(corpus.most_frequent_words(rows))
    if given or inherited is None:
        return given or counted_vocabulary(corpus, size)
    if is_capped:
        return Vocabulary(extended_vocabulary(inherited, corpus, size).words[:size])
    if coverage(inherited, corpus) < LOW_COVERAGE:
        return extended_vocabulary(inherited, corpus, size)
    return inherited


def _for_corpus(
    recipe: Recipe, job: Job, corpus: Corpus, devices: int, saved: Checkpoint | None
) -> Recipe:
    """A built-in config's batch is only the largest that it takes."""
    if "batch_size" in job.overrides or (job.config or "mini").lower() not in BUILT_IN_CONFIGS:
        return recipe
    size = recipe.batch_size_for(corpus.predictions / devices)
    if saved:
        size = max(1, saved.settings["fixed"][_TOTAL_BATCH] // devices)
    return recipe.model_copy(update={"batch_size": size})


def _for_stack(recipe: Recipe, stack: StackOptions) -> Recipe:
    from elmo_tf.layers.stack import require_state

    require_state(stack.layer_class(), "Training")
    if "reset_state" in recipe.model_fields_set:
        return recipe
    # A transformer's attention would otherwise cross sentences, as it never does in use.
    return recipe.model_copy(update={"reset_state": not stack.is_recurrent})


def _parent(job: Job, saved: Checkpoint | None) -> Parent | None:
    if job.parent is None:
        return None
    if saved is None:
        return open_parent(job.parent, job.vocab_file, job.config)
    if Path(saved.settings["parent"] or "").name != Path(job.parent).name:  # It may have moved.
        raise InputError(
            f"The run in {job.output} did not begin from {job.parent}. Resume it with its own "
            "command, or choose another --output."
        )
    # The run holds all that it took from its parent, which may be gone by now.
    model = open_model(job.output)
    recipe = read_config(job.config) if job.config else saved.settings["parent_recipe"]
    return Parent(model, recipe_for(model, recipe), {})


def _vocabulary_summary(vocabulary: Vocabulary) -> str:
    digest = hashlib.sha256("\n".join(vocabulary.words).encode()).hexdigest()
    return f"{len(vocabulary):,} words, digest {digest[:16]}"


def _dev_sentences(job: Job, tokenizer: Tokenizer) -> list[list[str]]:
    if not job.dev_file:
        return []
    sentences = list(job.text_of([job.dev_file], tokenizer))
    if not sentences:
        raise InputError(f"There is no text to measure perplexity on in {job.dev_file}.")
    return sentences


@contextlib.contextmanager
def _prepared_corpus(files: CorpusFiles, folder: Path, is_chief: bool) -> Iterator[Corpus]:
    """Yields the corpus of these files. It replaces an earlier one only if the block succeeds."""
    corpus, fingerprint = Corpus.open(folder), files.fingerprint() if is_chief else None
    if corpus and (not is_chief or (fingerprint and corpus.fingerprint == fingerprint)):
        yield corpus
    elif not is_chief:
        raise InputError(f"{folder} is missing here. All workers must share the run's folder.")
    else:
        with replacing(folder) as partial:
            yield Corpus.prepare(files, partial, fingerprint)
            if folder.exists():
                folder.resolve().rename(partial.with_name("old"))  # Gone with the scratch folder.
