"""Switching passes off by name, to find which one is at fault or what it gains."""

import contextlib
import contextvars
import functools
import os
from collections.abc import Iterator

from autoloop.internals import is_set_test

_VARIABLE = "AUTOLOOP_SKIP_PASSES"
_is_listed = is_set_test(_VARIABLE)
_disabled: contextvars.ContextVar[frozenset[str]] = contextvars.ContextVar("disabled passes", default=frozenset())


@contextlib.contextmanager
def disabled(*names: str) -> Iterator[None]:
    """Skip the named passes in whatever is compiled inside the block."""
    token = _disabled.set(_disabled.get() | frozenset(names))
    try:
        yield
    finally:
        _disabled.reset(token)


def skipped() -> frozenset[str]:
    """The passes that `disabled` and AUTOLOOP_SKIP_PASSES switch off now."""
    return _disabled.get() | _parse(os.environ[_VARIABLE]) if _is_listed() else _disabled.get()


@functools.cache
def _parse(listed: str) -> frozenset[str]:
    return frozenset(name.strip() for name in listed.split(",") if name.strip())
