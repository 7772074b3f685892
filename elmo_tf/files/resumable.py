"""One file over HTTP, retried, and resumed from where a connection or an earlier run stopped."""

import hashlib
import shutil
import time
import uuid
from pathlib import Path

import requests
from tqdm import tqdm

TIMEOUT_SECONDS = 60
WAITS = 0.5, 1, 2, 4  # Seconds before each retry. They start over when an attempt gets further.

_PASSING_STATUSES = 408, 429, 500, 502, 503, 504
_BROKEN = requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError


class DownloadFailed(Exception):
    """Says why."""


class MayPass(DownloadFailed):
    """The server could not be reached, or was busy."""


def download_resuming(url: str, target: Path, unfinished: Path) -> None:
    """The folder `unfinished` holds the bytes so far, and stays while a later call can use them.

    Their file is named for the version of the remote file, so two versions are never joined.
    """
    this_call = f"undated-{uuid.uuid4().hex}"
    try:
        _with_retries(url, unfinished, this_call).replace(target)
    finally:
        part = _part_in(unfinished)
        if not _size(part) or str(part).endswith(this_call):
            shutil.rmtree(unfinished, ignore_errors=True)


def _with_retries(url: str, folder: Path, this_call: str) -> Path:
    waits, furthest = iter(WAITS), 0
    while True:
        try:
            return _fetch_the_rest(url, folder, this_call)
        except requests.RequestException as error:
            reason = f"the connection failed ({type(error).__name__})"
            may_pass = isinstance(error, _BROKEN)
            if isinstance(error, requests.HTTPError) and (answer := error.response) is not None:
                reason = f"the server answered {answer.status_code} {answer.reason}"
                may_pass = answer.status_code in _PASSING_STATUSES
        if (size := _size(_part_in(folder))) > furthest:
            waits, furthest = iter(WAITS), size
        if not may_pass or (wait := next(waits, None)) is None:
            raise MayPass(reason) if may_pass else DownloadFailed(reason)
        time.sleep(wait)


def _fetch_the_rest(url: str, folder: Path, this_call: str) -> Path:
    earlier = _part_in(folder)
    start = _size(earlier)
    # Ranges count the bytes as they are sent, so those must be the file's own.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as answer:
        total = _total_size(answer)
        part = folder / _version(answer, total, this_call)
        goes_on = answer.headers.get("Content-Range", "").startswith(f"bytes {start}-")
        if start and answer.status_code in (206, 416) and not (goes_on and part == earlier):
            shutil.rmtree(folder)
            return _fetch_the_rest(url, folder, this_call)
        answer.raise_for_status()
        if answer.status_code != 206:  # The whole file, whatever was asked for.
            shutil.rmtree(folder, ignore_errors=True)
            start = 0
        folder.mkdir(exist_ok=True)
        bar = tqdm(total=total, initial=start, unit="B", unit_scale=True, ncols=79)
        with bar, part.open("ab") as file:
            for chunk in answer.iter_content(2**13):
                bar.update(file.write(chunk))
    if total and _size(part) < total and "Content-Encoding" not in answer.headers:
        raise requests.ConnectionError  # The server sent less of the range than was asked for.
    return part


def _total_size(answer: requests.Response) -> int | None:
    size = answer.headers.get("Content-Range", answer.headers.get("Content-Length", ""))
    size = size.rpartition("/")[2]
    return int(size) if size.isdecimal() else None


def _version(answer: requests.Response, total: int | None, this_call: str) -> str:
    """Where the server dates nothing, the size alone is trusted, and only within one call."""
    if "Content-Encoding" in answer.headers:  # What is written is decoded, so it cannot go on.
        return f"{uuid.uuid4().hex}-{this_call}"
    stamp = answer.headers.get("ETag") or answer.headers.get("Last-Modified")
    return f"{total}-{hashlib.sha256(stamp.encode()).hexdigest()[:32] if stamp else this_call}"


def _part_in(folder: Path) -> Path | None:
    return next(folder.glob("*"), None)


def _size(part: Path | None) -> int:
    return part.stat().st_size if part else 0
