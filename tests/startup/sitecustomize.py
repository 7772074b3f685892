"""`make test` has each Python process run this first, since many of them import TensorFlow."""

import atexit
import gc
import sys

# That import makes a million objects, which the collector would walk again and again.
gc.set_threshold(50_000, 20, 100)


@atexit.register
def skip_the_last_collections():
    if "tensorflow" in sys.modules:
        gc.freeze()
