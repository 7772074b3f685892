"""The versions in a base folder: which one is served, and what became of the others."""

import gc
import logging
from pathlib import Path

from tensorflow_serving.apis.get_model_status_pb2 import ModelVersionStatus as Status

from elmo_serving.exports.manifests import nothing_to_serve
from elmo_serving.server.servable import Servable

log = logging.getLogger("elmo_serving")


class Versions:
    """Serves the highest version that loads. Requests under way keep the one that they began on."""

    def __init__(self, base: Path) -> None:
        self._base = base
        self._failed: dict[int, list] = {}  # Tried again once their files change.
        self.current: Servable | None = None
        self.statuses: dict[int, Status] = {}
        self.poll()
        if self.current is None:
            errors = [status.status.error_message for status in self.statuses.values()]
            raise nothing_to_serve(base, " ".join(errors[:1]))

    def poll(self) -> None:
        try:
            folders = {int(p.name): p for p in self._base.iterdir() if p.name.isdecimal()}
        except OSError:
            return  # What is loaded goes on serving.
        for version in sorted((v for v in folders if v < 2**63), reverse=True):
            if self.current and version == self.current.version:
                return
            files = _file_states(folders[version])
            if self._failed.get(version) != files and self._load(version, folders[version]):
                gc.collect()  # A loaded graph is full of cycles.
                return
            self._failed[version] = files

    def _load(self, version: int, folder: Path) -> bool:
        self._set_status(version, Status.LOADING)
        try:
            servable = Servable(version, folder)
        except Exception as error:  # A damaged folder can raise nearly anything.
            reason = (str(error).strip() or type(error).__name__).splitlines()[0]
            self._set_status(version, Status.END, reason)
            log.warning("Version %d does not load: %s", version, reason)
            return False
        previous, self.current = self.current, servable
        self._set_status(version, Status.AVAILABLE)
        if previous:
            self._set_status(previous.version, Status.END)
            log.info("Now serving version %d", version)
        return True

    def _set_status(self, version: int, state: int, error: str = "") -> None:
        outcome = {"error_code": "UNKNOWN" if error else "OK", "error_message": error}
        status = Status(version=version, state=state, status=outcome)
        self.statuses = self.statuses | {version: status}  # Other threads may be reading the old.


def _file_states(folder: Path) -> list[tuple[Path, int, float]]:
    try:
        return sorted((p, p.stat().st_size, p.stat().st_mtime) for p in folder.rglob("*"))
    except OSError:
        return []
