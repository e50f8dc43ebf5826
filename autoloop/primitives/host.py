"""Calls back into Python from a running program."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np


def host_call(fn: Callable[..., Any], *values: Any, when: Any = True, ordered: bool = True) -> None:
    def call() -> None:
        jax.debug.callback(lambda *vs: fn(*map(np.asarray, vs)), *values, ordered=ordered)

    jax.lax.cond(when, call, lambda: None)


def raise_if(
    failed: Any, make_error: Callable[..., BaseException], payload: Sequence[Any], results: Sequence[Any]
) -> list[jax.Array]:
    def throw(failed: Any, *values: Any) -> None:
        if failed:
            raise make_error(*values)

    host_call(throw, failed, *payload, when=failed, ordered=False)
    return list(results)
