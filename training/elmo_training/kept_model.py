"""The model in a run's folder: its last checkpoint or, with --dev, its best."""

import dataclasses
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elmo_tf.engines.tensorflow.engine import TensorFlowEngine, tensorflow_engine
from elmo_tf.errors import ElmoWarning
from elmo_tf.files.atomic import replacing
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.keras_weights import arrays_of, assign_arrays, named_variables
from elmo_tf.outputs.model_folder import write_model_files, write_model_folder
from elmo_tf.scoring import softmax_of, total_score
from elmo_tf.spec.architecture import START_STATE
from elmo_tf.spec.arrays import Arrays
from elmo_tf.spec.stored_model import StoredModel
from elmo_training.plan import Plan

BEST_STEP = "best-step.txt"  # It is there only while --dev chooses the model.
_PRIMING_ROWS, _PRIMING_SENTENCES_A_ROW, _PRIMING_TOKENS = 16, 2, 64


class Best(NamedTuple):
    step: int
    perplexity: float


class KeptModel:
    """Only the chief uses it. It runs models as `elmo_tf.load` would, and traces only the first."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._folder, self._plan = folder, plan
        self._engine: TensorFlowEngine | None = None
        self.best: Best | None = None
        self._zero_start = {
            array.name: np.zeros(array.shape, np.float32)
            for array in plan.model.architecture.arrays()
            if array.name.startswith(START_STATE)
        }

    def resume(self, step: int) -> None:
        """Takes over the best model so far. It is scored anew, since --dev may have changed."""
        marker = self._folder / BEST_STEP
        if marker.exists() and (best_step := int(marker.read_text())) < step:
            model = open_model(self._folder)
            if self._plan.dev:
                self.best = Best(best_step, self._perplexity(model))
            else:
                write_model_folder(model, aside := self._folder / f"step-{best_step}")
                message = f"Without --dev the model is the last checkpoint. The best is in {aside}."
                warnings.warn(message, ElmoWarning, 2)
        if not self._plan.dev:
            marker.unlink(missing_ok=True)

    def replace(self, model: StoredModel, step: int) -> None:
        write_model_files(self._with_start_state(model, step), self._folder)

    def replace_if_better(self, model: StoredModel, step: int) -> float:
        """Returns the perplexity on --dev."""
        model = self._with_start_state(model, step)
        perplexity = self._perplexity(model)
        if self.best is None or perplexity < self.best.perplexity:
            write_model_files(model, self._folder)
            with replacing(self._folder / BEST_STEP) as partial:
                partial.write_text(f"{step}\n")
            self.best = Best(step, perplexity)
        return perplexity

    def _with_start_state(self, model: StoredModel, step: int) -> StoredModel:
        plan, start = self._plan, {}
        if not step:
            start = plan.start_state
        elif not (plan.recipe.reset_state or plan.settings["is_from_earlier_release"]):
            start = self._zero_start and self._primed_start(model)
        return dataclasses.replace(model, arrays=model.arrays | start)

    def _primed_start(self, model: StoredModel) -> Arrays:
        """A run that carries state never sees zeros. This is the mean state between sentences."""
        engine, corpus = self._engine_of(model), self._plan.corpus
        state = engine.start_state(_PRIMING_ROWS)
        spread = np.linspace(0, corpus.sentences - 1, _PRIMING_SENTENCES_A_ROW * _PRIMING_ROWS)
        with (
            corpus.reader() as read,
            warnings.catch_warnings(action="ignore", category=ElmoWarning),
        ):
            for numbers in spread.astype(int).reshape(-1, _PRIMING_ROWS).tolist():
                state = engine.run([read(n)[-_PRIMING_TOKENS:] for n in numbers], state).state
        engine.set_start_state([[part.mean(0, keepdims=True) for part in own] for own in state])
        slots = named_variables(engine.bilm)
        return arrays_of({name: slots[name] for name in self._zero_start})

    def _perplexity(self, model: StoredModel) -> float:
        """The paper's, in which <UNK> is a word."""
        engine = self._engine_of(model)
        softmax = engine.softmax_class(*softmax_of(model))
        with warnings.catch_warnings(action="ignore", category=ElmoWarning):
            return total_score(
                score
                for batch in engine.batches(self._plan.dev, None)
                for score in softmax.scores(
                    batch, engine.run(batch).softmax_inputs, closed_vocabulary=True
                )
            ).perplexity

    def _engine_of(self, model: StoredModel) -> TensorFlowEngine:
        engine = self._engine = self._engine or tensorflow_engine(model, "float32")
        assign_arrays(named_variables(engine.bilm), self._zero_start | model.arrays)
        vars(engine).pop("word_cache", None)  # Its vectors are of the weights before.
        return engine
