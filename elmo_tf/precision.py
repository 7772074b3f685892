"""The number formats that inference can run in."""

from elmo_tf.errors import InputError

PRECISIONS = "float32", "bfloat16"


def checked_precision(precision: str) -> str:
    if precision not in PRECISIONS:
        raise InputError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}.")
    return precision
