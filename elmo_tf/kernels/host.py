"""Bookkeeping stays on the CPU. On a GPU, the host would wait to hear each size and each bound."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import tensorflow as tf

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def on_host(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def placed(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with tf.device("CPU:0"):
            return function(*arguments, **options)

    return placed
