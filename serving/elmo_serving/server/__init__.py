"""A stand-in for TF-Serving, for a laptop or CI."""

import ctypes
import platform
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from elmo_serving.server.grpc_api import GrpcServer
from elmo_serving.server.rest_api import RestServer
from elmo_serving.server.service import Service
from elmo_serving.server.versions import Versions
from elmo_tf.errors import InputError

POLL_SECONDS = 1.0


class Server:
    """Serves from the moment that it is made until `stop`. Port 0 is any free one."""

    def __init__(
        self,
        base: Path,
        model_name: str = "elmo",
        host: str = "127.0.0.1",
        port: int = 8500,
        rest_port: int | None = None,
    ) -> None:
        self.versions = Versions(base)
        self._service = Service(model_name, self.versions)
        self._listeners: list[GrpcServer | RestServer] = []
        self._stopping = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="versions", daemon=True)
        self._watcher.start()
        host = f"[{host}]" if ":" in host and not host.startswith("[") else host
        self.address = self._listen(GrpcServer, host, port)
        self.rest_address = None if rest_port is None else self._listen(RestServer, host, rest_port)

    def _listen(self, kind: type[GrpcServer | RestServer], host: str, port: int) -> str:
        try:
            self._listeners.append(kind(self._service, host, port))
        except (OSError, RuntimeError):
            self.stop()
            raise InputError(
                f"Cannot listen on {host}:{port}: the port is taken, or the host is not local."
            ) from None
        return f"{host}:{self._listeners[-1].port}"

    def _watch(self) -> None:
        while not self._stopping.wait(POLL_SECONDS):
            self.versions.poll()
            if self._service.is_idle() and platform.libc_ver()[0] == "glibc":
                ctypes.CDLL(None).malloc_trim(0)  # It would keep what each thread has ever freed.

    def stop(self) -> None:
        """Takes no new requests, and answers those that it has."""
        self._stopping.set()
        with ThreadPoolExecutor() as pool:  # Both ports close at once, and drain side by side.
            list(pool.map(lambda listener: listener.stop(), self._listeners))
        self._watcher.join()
