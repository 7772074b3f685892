"""What a file of vectors records of its model, so that two models' vectors can be told apart."""

from pathlib import PurePath
from urllib.parse import urlsplit

from elmo_tf import presets
from elmo_tf.files.paths import Handle, is_url

ModelMark = dict[str, str]
NAME, DIGEST = "elmo_model", "elmo_model_digest"


def model_mark(handle: Handle | None, digest: str | None) -> ModelMark:
    """`digest` is `model_hash`'s, with the mix. That of a served model is not known."""
    name = _short_name(handle or presets.BUNDLED_NAME).encode(errors="replace").decode()
    return {NAME: name} | ({DIGEST: digest[:16]} if digest else {})


def _short_name(handle: Handle) -> str:
    """Only the end of a path or URL: files are shared, and the rest may hold a user or a token."""
    path = PurePath(urlsplit(str(handle)).path if is_url(handle) else handle)
    is_version = path.name.isdigit()  # As in elmo/3.
    return "/".join(path.parts[-2:]).lstrip("/") if is_version else path.name or str(path)
