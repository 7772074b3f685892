"""What a file of vectors records of its model, so that two models' vectors can be told apart."""

import dataclasses
from pathlib import PurePath
from urllib.parse import urlsplit

from elmo_tf import presets
from elmo_tf.files.paths import Handle, is_url
from elmo_tf.spec.architecture import START_STATE
from elmo_tf.spec.digest import model_hash
from elmo_tf.spec.stored_model import StoredModel

ModelMark = dict[str, str]
NAME, DIGEST = "elmo_model", "elmo_model_digest"


def model_mark(handle: Handle | None, digest: str | None) -> ModelMark:
    """The digest of a served model is not known."""
    name = _short_name(handle or presets.DEFAULT).encode(errors="replace").decode()
    return {NAME: name} | ({DIGEST: digest[:16]} if digest else {})


def digest_for_mark(model: StoredModel, precision: str) -> str:
    """The same before and after an engine has filled in a start state of zeros."""
    state = {name for name in model.arrays if name.startswith(START_STATE)}
    if not any(model.arrays[name].any() for name in state):
        arrays = {name: array for name, array in model.arrays.items() if name not in state}
        model = dataclasses.replace(model, arrays=arrays)
    return model_hash(model, precision, with_mix=True).hexdigest()


def _short_name(handle: Handle) -> str:
    """Only the end of a path or URL: files are shared, and the rest may hold a user or a token."""
    path = PurePath(urlsplit(str(handle)).path if is_url(handle) else handle)
    is_version = path.name.isdigit()  # As in elmo/3.
    return "/".join(path.parts[-2:]).lstrip("/") if is_version else path.name or str(path)
