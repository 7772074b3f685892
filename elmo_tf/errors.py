"""The errors that a user can cause and mend, and the checks of arguments that raise them."""

import contextlib
import errno
import numbers
import os
from collections.abc import Iterator, Mapping
from typing import Any


class ElmoError(Exception):
    """A mistake in what the library was given. The message names the cause and the remedy."""


class ModelError(ElmoError, ValueError):
    """A model cannot be found, read or used as asked."""


class InputError(ElmoError, ValueError):
    """Text, a file or an argument is not acceptable."""


class ElmoWarning(UserWarning):
    """The result is defined, but probably not what was wanted."""


@contextlib.contextmanager
def damage_refused(source: object, kind: str, *faults: type[Exception]) -> Iterator[None]:
    """Explains a failure to read a stored file. `faults` are what its parser raises at damage."""
    faults = OSError, *faults
    try:
        yield
    except ElmoError:
        raise
    except faults as error:
        # A damaged offset gives EINVAL.
        if isinstance(error, OSError) and error.errno and error.errno != errno.EINVAL:
            verb = "unpack" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "read"
            raise ModelError(f"Cannot {verb} {source}: {os.strerror(error.errno)}.") from None
        raise ModelError(
            f"{source} is not a whole {kind}: it may be cut short or damaged, or a web page. "
            f"Fetch it again. ({str(error).partition(chr(10))[0]:.160})"
        ) from None


def refuse_unused(arguments: Mapping[str, object], circumstance: str) -> None:
    """Stops if any of these arguments was given, since none would have an effect.

    One that is `None` or `False` was not given. `circumstance` is such as "with Adagrad".
    """
    given = [name for name, value in arguments.items() if value is not None and value is not False]
    if given:
        verb, them = ("have", "them") if given[1:] else ("has", "it")
        raise InputError(
            f"{' and '.join(given)} {verb} no effect {circumstance}. Leave {them} out."
        )


def check_count(name: str, value: Any, most: int = 2**31 - 1) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not 0 < int(value) <= most
    ):
        raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}.")
