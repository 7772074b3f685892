"""Hugging Face and Kaggle, through their own clients and so with their caches and tokens."""

import contextlib
import glob
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from elmo_tf.errors import ModelError


def _from_hugging_face(address: str) -> Path:
    import huggingface_hub

    uri = huggingface_hub.parse_hf_uri(f"hf://{address}")
    part = glob.escape(uri.path_in_repo)
    snapshot = huggingface_hub.snapshot_download(
        uri.id,
        repo_type=uri.type,
        revision=uri.revision,
        allow_patterns=[part, f"{part}/*"] if part else None,
    )
    if not (path := Path(snapshot, uri.path_in_repo)).exists():
        raise FileNotFoundError(f"{uri.id} has no {uri.path_in_repo}")
    return path


def _from_kaggle(address: str) -> Path:
    with contextlib.redirect_stdout(sys.stderr):  # It reports to stdout, where results go.
        import kagglehub

        return Path(kagglehub.model_download(address))


class _Hub(NamedTuple):
    fetch: Callable[[str], Path]
    extra: str
    advice: str


_HUBS = {
    "hf": _Hub(
        _from_hugging_face,
        "huggingface",
        "A handle is hf://OWNER/NAME[@REVISION][/PATH], and a private model needs HF_TOKEN.",
    ),
    "kaggle": _Hub(
        _from_kaggle,
        "kaggle",
        "A handle is kaggle://OWNER/NAME/FRAMEWORK/VARIATION[/VERSION]. A private model needs "
        "KAGGLE_API_TOKEN, and a cached one opens offline only with its version.",
    ),
}


def is_hub_handle(handle: object) -> bool:
    return isinstance(handle, str) and handle.lower().startswith(tuple(f"{s}://" for s in _HUBS))


def fetch_from_hub(handle: str) -> Path:
    """The file or folder in the client's cache, which is only ever read."""
    scheme, _, address = handle.partition("://")
    hub = _HUBS[scheme.lower()]
    try:
        return hub.fetch(address.rstrip("/"))
    except ImportError:
        raise ModelError(
            f"{handle} needs the extra `{hub.extra}`: pip install '.[{hub.extra}]' in a clone of "
            "elmo-tf."
        ) from None
    except Exception as error:  # Neither client's errors have a common class.
        reason = " ".join(str(error).split())[:300].rstrip(".")
        raise ModelError(f"Cannot download {handle}: {reason}. {hub.advice}") from error
