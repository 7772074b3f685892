"""The other end of `harness.Worker`. It runs on Python 3.7 too, for bilm-tf."""

import json
import os
import re
import sys
import time


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def peak_mib():
    with open("/proc/self/status") as status:
        return int(re.search(r"VmHWM:\s*(\d+)", status.read()).group(1)) // 1024


def serve(worker_class):
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The peers print as they go.
    worker = worker_class.__new__(worker_class)
    for line in sys.stdin:
        method, arguments = json.loads(line)
        result = peak_mib() if method == "peak_mib" else getattr(worker, method)(**arguments)
        print(json.dumps(result), file=replies, flush=True)
