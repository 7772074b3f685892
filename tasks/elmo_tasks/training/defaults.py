"""The settings that a user did not choose, fitted to the task and to its data."""

import math
from typing import Any

from elmo_tasks.kinds import KINDS
from elmo_tasks.settings import Settings
from elmo_tasks.training.conventions import tokenizer_like
from elmo_tf.spec.architecture import validated
from elmo_tf.spec.stored_model import StoredModel

# A small set gets more epochs, or training would end before the model had learned anything.
MIN_STEPS, MAX_DEFAULT_EPOCHS, MAX_DEV_SCORES = 400, 50, 8


def settings_for(choices: dict[str, Any], bilm: StoredModel | None) -> Settings:
    defaults = KINDS[validated(Settings, choices, "A setting").task].defaults
    if bilm and bilm.tokenizer != "whitespace":
        defaults = defaults | {"tokenizer": bilm.tokenizer}
    return validated(Settings, defaults | choices, "A setting")


def fitted_to_data(settings: Settings, choices: dict[str, Any], instances: list[Any]) -> Settings:
    """Sets the epochs by the size of the data, and the tokenizer by its tokens."""
    kind = KINDS[settings.task]
    changes: dict[str, Any] = {}
    if "epochs" not in choices:
        steps = math.ceil(len(instances) / min(settings.batch_size, kind.max_batch_size))
        epochs = max(settings.epochs, min(math.ceil(MIN_STEPS / steps), MAX_DEFAULT_EPOCHS))
        changes = {"epochs": epochs, "dev_every": math.ceil(epochs / MAX_DEV_SCORES)}
    if "tokenizer" not in choices:
        rows = (row for instance in instances for row in kind.rows(instance))
        changes["tokenizer"] = tokenizer_like(rows, settings.tokenizer)
    return settings.model_copy(update={n: v for n, v in changes.items() if n not in choices})
