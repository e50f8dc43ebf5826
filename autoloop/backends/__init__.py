"""What runs a program: native code on a CPU, and XLA anywhere."""

import os
from typing import Literal, get_args

from autoloop.internals import is_set_test

Backend = Literal["native", "xla"]
_VARIABLE = "AUTOLOOP_BACKEND"
_is_chosen = is_set_test(_VARIABLE)


def checked(name: str, what: str) -> Backend:
    if name not in get_args(Backend):
        raise ValueError(f'{what} must be "native" or "xla", not {name!r}')
    return name  # type: ignore[return-value]


def default() -> Backend:
    return checked(os.environ[_VARIABLE], _VARIABLE) if _is_chosen() else "native"
