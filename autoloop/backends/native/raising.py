"""Raising from a program that XLA runs, without a Python callback of JAX's, which would keep it out of JAX's cache."""

from __future__ import annotations

import ctypes
import functools
import itertools
import threading
import weakref
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from autoloop.backends.native import ffi, machine
from autoloop.backends.native.emit.calls import array_at
from autoloop.ir import Value

_TARGET = "autoloop_raise"
MOST_OPERANDS = 128


class _Site:
    """Its number is the same in another process that lowers the same programs."""

    def __init__(self, explain: Callable[..., str], operands: Sequence[Any]) -> None:
        self.explain, self.types = explain, [Value(each.shape, each.dtype) for each in operands]
        first = zlib.crc32(repr([(each.shape, each.dtype) for each in self.types]).encode())
        with machine.lock:
            self.number = next(number for number in itertools.count(first) if number not in _sites)
            _sites[self.number] = self


_sites: weakref.WeakValueDictionary[int, _Site] = weakref.WeakValueDictionary()
_latest = threading.local()


def raising_call(explain: Callable[..., str], operands: Sequence[Any], keep: Callable[[Any], None]) -> None:
    """Fail with the text `explain(*operands)`. What `keep` is given must live as long as the program."""
    _handler()
    keep(site := _Site(explain, operands))
    number = np.array(divmod(site.number, 2**32), np.uint32)
    jax.ffi.ffi_call(_TARGET, jax.ShapeDtypeStruct((), bool), has_side_effect=True)(number, *operands)


def _message(table: int) -> int:
    addresses = (ctypes.c_void_p * (MOST_OPERANDS + 2)).from_address(table)
    high, low = array_at(addresses[0], Value((2,), np.dtype(np.uint32))).tolist()
    site = _sites[high << 32 | low]
    text = site.explain(*(np.array(array_at(addresses[k], each)) for k, each in enumerate(site.types, 1)))
    _latest.text = ctypes.create_string_buffer(text.encode(errors="replace"))
    return ctypes.addressof(_latest.text)


@functools.cache
def _handler() -> Any:
    rescue = ffi.RESCUE(_message)
    code = machine.Code(
        "define i32 @kernel(ptr %table, ptr %context, i32 %worker) { ret i32 1 }"
        + ffi.handler_text(rescue, MOST_OPERANDS + 2)
    )
    ffi.register(_TARGET, code)
    return rescue, code
