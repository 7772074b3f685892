"""Runs a command as two workers, in a network namespace that has only loopback.

TensorFlow's workers listen on all interfaces, so tests never start them outside one.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

UNSHARE = ["unshare", "--map-root-user", "--net"]


def is_available():
    try:
        return subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def run_workers(command, kill_after_saves_of=""):
    """Returns each worker's status and stderr. Can kill worker 1 once a file was saved thrice."""
    launcher = [*UNSHARE, sys.executable, __file__, kill_after_saves_of, *command]
    done = subprocess.run(list(map(str, launcher)), stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def wait_for_saves(path, count, process):
    seen, deadline = set(), time.monotonic() + 300
    while len(seen) < count and process.poll() is None and time.monotonic() < deadline:
        if path.exists():
            seen.add(path.stat().st_mtime_ns)
        time.sleep(0.002)


def main(watched, *command):
    set_interface_flags, up = 0x8914, 0x1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_interface_flags, struct.pack("16sH22x", b"lo", up))
    cluster = {"worker": ["127.0.0.1:7001", "127.0.0.1:7002"]}
    workers = []
    for index in range(2):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        workers.append(subprocess.Popen(command, env=os.environ | {"TF_CONFIG": config}, **options))
    try:
        if watched:
            wait_for_saves(Path(watched), 3, workers[0])
            workers[1].kill()
        errors = [worker.communicate(timeout=300)[1] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    print(json.dumps([(w.returncode, error) for w, error in zip(workers, errors, strict=True)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
