"""The errors that a user can cause, and mend."""


class ElmoError(Exception):
    """A mistake in what the library was given. The message names the cause and the remedy."""


class ModelError(ElmoError, ValueError):
    """A model cannot be found, read or used as asked."""


class InputError(ElmoError, ValueError):
    """Text, a file or an argument is not acceptable."""


class ElmoWarning(UserWarning):
    """The result is defined, but probably not what was wanted."""
