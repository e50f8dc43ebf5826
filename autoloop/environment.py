"""Environment variables that are read at every call."""

import functools
import os
from collections.abc import Callable


def is_set_test(name: str) -> Callable[[], object]:
    """A function whose result is true while the variable is set and not empty.

    `os.environ.get` raises and catches an exception for a variable that is not set, which costs a tenth of a call.
    """
    if not hasattr(os.environ, "_data"):
        return functools.partial(os.getenv, name)
    return functools.partial(os.environ._data.get, os.environ.encodekey(name))
