"""A model by its name and settings: what is sent to workers, in place of its weights."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from typing import Any

from elmo_tf.embedder import Embedder, load
from elmo_tf.engines.choice import checked_engine
from elmo_tf.errors import InputError, ModelError
from elmo_tf.files.downloads import is_http
from elmo_tf.files.model_hubs import is_hub_handle
from elmo_tf.files.paths import Handle, is_url
from elmo_tf.integrations import storage
from elmo_tf.loaders.handles import open_model
from elmo_tf.spec.digest import model_hash
from elmo_tf.spec.stored_model import StoredModel
from elmo_tf.text.sentence_encoder import SentenceEncoder


@dataclasses.dataclass
class ModelSource:
    """`elmo_tf.load`'s arguments. A URL may also be on any of Beam's file systems."""

    handles: dict[str, Handle | None]  # `model`, `options`, `weights` and `vocab`.
    settings: dict[str, Any]

    def __post_init__(self) -> None:
        checked_engine(self.settings["engine"], self.settings["precision"])
        self.handles = {name: _for_workers(handle) for name, handle in self.handles.items()}

    def load(self) -> SentenceEncoder:
        with self._local_handles() as handles:
            return load(**handles, **self.settings)

    def open(self) -> StoredModel:
        with self._local_handles() as handles:
            return open_model(**handles)

    def digest_of(self, model: StoredModel) -> str:
        return model_hash(model, self.settings["precision"], with_mix=True).hexdigest()[:16]

    def load_unchanged(self, digest: str) -> SentenceEncoder:
        """The very arrays that are checked are run, whatever becomes of their files."""
        model = self.open()
        if self.digest_of(model) != digest:
            name = self.handles["model"] or self.handles["weights"] or "the bundled model"
            raise ModelError(
                f"A worker finds another model in {name} than the job began with. Put that one "
                "back on every machine to resume, or choose a new folder."
            )
        return Embedder(model, **self.settings)

    @contextlib.contextmanager
    def _local_handles(self) -> Iterator[dict[str, Any]]:
        with contextlib.ExitStack() as copies:
            yield {
                name: copies.enter_context(storage.local_copy(str(handle).rstrip("/"), True))
                if is_url(handle) and not (is_http(str(handle)) or is_hub_handle(handle))
                else handle
                for name, handle in self.handles.items()
            }


def _for_workers(handle: Handle | None) -> str | None:
    if handle is None:
        return None
    if not isinstance(handle, Handle):
        raise InputError(
            f"Each worker loads the model itself, so give its name, path or URL, not a "
            f"{type(handle).__name__}. Save it first, where the workers can read it."
        )
    path = os.path.expanduser(handle)
    return os.path.abspath(path) if os.path.exists(path) else path
