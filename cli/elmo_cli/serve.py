"""Serve an export over TF-Serving's gRPC and REST APIs."""

import contextlib
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from elmo_cli.flags import Flags, Parser, number
from elmo_tf.errors import ElmoError, InputError


def add_flags(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "base_dir", nargs="?", type=Path, help="the folder of versions (default: the bundled model)"
    )
    port = number(int, 0, 65535)
    add("--port", type=port, default=8500, help="for gRPC; 0 picks a free one (default: 8500)")
    add("--rest-port", type=port, metavar="PORT", help="also serve REST and metrics here")
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--model-name", default="elmo", help="the name that clients ask for (default: elmo)")
    add(
        "--engine",
        choices=["builtin", "tf-serving"],
        default="builtin",
        help="tf-serving needs --host 0.0.0.0 (default: builtin)",
    )
    parser.add_shared("--tf32")


def run(flags: Flags) -> None:
    from elmo_serving import export, tf_serving
    from elmo_serving.exports.manifests import nothing_to_serve

    if flags.rest_port and flags.rest_port == flags.port:
        raise InputError(f"gRPC has port {flags.port}. Give --rest-port another, such as 8501.")
    binary = None
    if flags.engine == "tf-serving":
        if 0 in (flags.port, flags.rest_port):
            raise InputError("TF-Serving does not pick a free port for port 0. Name one.")
        if flags.host != "0.0.0.0":
            raise InputError(
                "TF-Serving cannot listen on one address alone, and has no authentication. Pass "
                "--host 0.0.0.0 to open it to the whole network, or leave out --engine."
            )
        if not (binary := shutil.which("tensorflow_model_server")):
            raise InputError(
                "tensorflow_model_server is not on the PATH. Install TF-Serving, use its Docker "
                "image, or leave out --engine."
            )
    with tempfile.TemporaryDirectory() as scratch:
        base = flags.base_dir or export(None, scratch).parent
        # TF-Serving would wait for one for ever.
        if not any(path.name.isdecimal() for path in base.glob("*")):
            raise nothing_to_serve(base)
        if binary:
            arguments = tf_serving.arguments(base, flags.model_name, flags.port, flags.rest_port)
            _run_tf_serving([binary, *arguments])
        else:
            _run_builtin(base, flags)


def _run_builtin(base: Path, flags: Flags) -> None:
    from elmo_serving.server import Server

    log = logging.getLogger("elmo_serving")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    server = Server(base, flags.model_name, flags.host or "127.0.0.1", flags.port, flags.rest_port)
    with contextlib.suppress(KeyboardInterrupt):  # SIGTERM too.
        log.info("Serving %s on %s", flags.model_name, server.address)
        if server.rest_address:
            log.info("REST and metrics on http://%s", server.rest_address)
        while True:
            time.sleep(3600)
    server.stop()


def _run_tf_serving(command: list[str]) -> None:
    print("TF-Serving listens on all interfaces, with no authentication.", file=sys.stderr)
    # The level that keeps our own TensorFlow quiet would hide this server's errors.
    environment = {key: value for key, value in os.environ.items() if key != "TF_CPP_MIN_LOG_LEVEL"}
    with subprocess.Popen(command, env=environment) as process:
        try:
            if process.wait():
                raise ElmoError(f"tensorflow_model_server exited with status {process.returncode}.")
        except KeyboardInterrupt:
            process.terminate()
