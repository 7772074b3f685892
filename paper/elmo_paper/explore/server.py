"""Serves the page and its answers to this machine's browser, and to no other site in it."""

import http.server
import importlib.resources
import json
import re
import sys
import traceback
from typing import Any

import pydantic

from elmo_paper.explore.answers import MAX_CHARACTERS, Explorer, too_long
from elmo_tf.errors import ElmoError, InputError

_FILES = {
    "/": ("index.html", "text/html"),
    "/explore.css": ("explore.css", "text/css"),
    "/explore.js": ("explore.js", "text/javascript"),
}
_QUESTIONS = "/about", "/sentences", "/word", "/corpus"  # Each is a method of `Explorer`.
_MAX_BODY_BYTES = 12 * MAX_CHARACTERS + 1000  # In JSON, a character may be two \uXXXX.
# A site can point a name of its own at 127.0.0.1. Any port will do, as a tunnel may change it.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class PageServer(http.server.ThreadingHTTPServer):
    """It takes its port at once, so that a busy one shows before a model or a corpus is read."""

    explorer: Explorer
    request_queue_size = 64

    def __init__(self, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port}: {error.strerror}. Pass --port 0 for a free one."
            ) from None
        self.url = f"http://127.0.0.1:{self.server_port}/"

    def handle_error(self, *request: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # The tab was closed.
            super().handle_error(*request)


class _Handler(http.server.BaseHTTPRequestHandler):
    server: PageServer
    timeout = 60

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        host = self.headers.get("Host", "")
        if _OWN_HOST.fullmatch(host) and self.headers.get("Origin") in (None, f"http://{host}"):
            return True
        self._refuse(403, f"This server answers only its own page, {self.server.url}")
        return False

    def do_GET(self) -> None:
        if (path := self.path.partition("?")[0]) not in _FILES:
            return self._refuse(404, f"The page is at {self.server.url}")
        name, kind = _FILES[path]
        self._send(200, kind, (importlib.resources.files(__package__) / name).read_bytes())

    def do_POST(self) -> None:
        if self.path not in _QUESTIONS:
            return self._refuse(404, f"The questions are {', '.join(_QUESTIONS)}.")
        if not re.fullmatch("[0-9]{1,15}", size := self.headers.get("Content-Length", "")):
            return self._refuse(411, "The request needs a Content-Length.")
        if int(size) > _MAX_BODY_BYTES:
            return self._refuse(413, str(too_long()))
        ask = pydantic.validate_call(getattr(self.server.explorer, self.path[1:]))
        try:
            arguments = pydantic.TypeAdapter(dict).validate_json(self.rfile.read(int(size)))
            answer = json.dumps(ask(**arguments), allow_nan=False)
        except pydantic.ValidationError as error:
            self._refuse(400, f"The request cannot be read. {error.errors()[0]['msg']}.")
        except ElmoError as error:
            self._refuse(400, str(error))
        except Exception:
            traceback.print_exc()
            self._refuse(500, "That failed. The terminal that runs `elmo-tf explore` says why.")
        else:
            self._send(200, "application/json", answer.encode())

    def _refuse(self, status: int, message: str) -> None:
        self._send(status, "text/plain", message.encode(errors="backslashreplace"))

    def _send(self, status: int, kind: str, body: bytes) -> None:
        self.send_response(status)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for header in (own | _HEADERS).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """Each pause in typing is a request."""
