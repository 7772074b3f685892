"""From a path, a URL or a hub's handle to a local file or folder."""

import contextlib
import functools
import hashlib
import shutil
import tempfile
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path

from elmo_tf import presets
from elmo_tf.errors import ModelError
from elmo_tf.files import downloads
from elmo_tf.files.archives import refusing_damage, unpack
from elmo_tf.files.model_hubs import fetch_from_hub, is_hub_handle
from elmo_tf.files.paths import Handle, is_url
from elmo_tf.loaders import export, formats, hub, model_folder

_ARCHIVES = ".zip", ".tar", ".gz", ".tgz"


@contextlib.contextmanager
def local_file(handle: Handle) -> Iterator[Path]:
    if is_url(handle) and not is_hub_handle(handle):
        with downloads.cached(str(handle), downloads.download) as path:
            yield path
    else:
        yield fetch_from_hub(str(handle)) if is_hub_handle(handle) else Path(handle).expanduser()


@contextlib.contextmanager
def local_folder(handle: Handle, lasting: bool = False) -> Iterator[Path]:
    """An archive on this disk is unpacked only for the block, unless `lasting`."""
    with contextlib.ExitStack() as stack:
        if is_url(handle) and not is_hub_handle(handle):
            yield hub.in_hub_cache(str(handle)) or stack.enter_context(_downloaded(str(handle)))
        elif (path := stack.enter_context(local_file(handle))).is_dir():
            yield path
        elif not path.exists():
            raise ModelError(
                f"There is no model {str(handle)!r}: it is not a file, a folder or one of the "
                f"presets {', '.join(presets.NAMES)}."
            )
        elif lasting:
            with refusing_damage(handle), path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            yield stack.enter_context(
                downloads.cached(digest, lambda _, to: unpack(path, to, handle))
            )
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            unpack(path, folder, handle)
            yield folder


def name_in_messages(handle: Handle) -> Handle:
    """Nothing is evicted from tensorflow-hub's cache, so its folder is what a user must mend."""
    return (hub.in_hub_cache(str(handle)) if is_url(handle) else None) or handle


def _downloaded(url: str) -> contextlib.AbstractContextManager[Path]:
    fetch: Callable[[str, Path], None] = _fetch_archive
    if downloads.is_http(url):
        if not urllib.parse.urlsplit(url).path.lower().endswith(_ARCHIVES):
            fetch = _fetch_from_any_server
    elif (names := downloads.bucket_listing(url)) is not None:
        if not formats.format_of_folder(names) and (version := export.newest_version(names)):
            newest = f"{url.rstrip('/')}/{version}"
            if export.SAVED_MODEL not in (downloads.bucket_listing(newest) or []):
                raise ModelError(f"{newest} is not an export. Name the folder of one model.")
            url = newest
        fetch = downloads.copy_tree
    return downloads.cached(url, fetch)


def _fetch_archive(url: str, folder: Path, source: str | None = None) -> None:
    archive = folder.with_name("archive")
    downloads.download(url, archive)
    folder.mkdir()
    unpack(archive, folder, source or url)
    archive.unlink()


def _fetch_from_any_server(url: str, folder: Path) -> None:
    """A Hub server gives an archive if asked. A plain one has a folder, or an archive beside it."""
    parts = urllib.parse.urlsplit(url)
    asking = parts._replace(query="&".join(filter(None, [parts.query, "tf-hub-format=compressed"])))
    beside = parts._replace(path=f"{parts.path.rstrip('/') or '/'}.tar.gz")
    failures = []
    for fetch in (
        functools.partial(_fetch_archive, asking.geturl(), source=url),
        functools.partial(model_folder.fetch_folder, url.rstrip("/")),
        functools.partial(_fetch_archive, beside.geturl()),
    ):
        try:
            return fetch(folder)
        except downloads.Unavailable:
            raise
        except ModelError as error:
            failures.append(error)
            shutil.rmtree(folder, ignore_errors=True)
    raise ModelError(
        f"{failures[0]} Nor is there a whole model folder at that address, or the archive "
        f"{beside.geturl()} that `elmo-tf export --archive` writes."
    )
