"""Packing bits into bytes, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from autoloop.library.arrays.joining import along
from autoloop.library.table import implements, xp
from autoloop.values.array import Array


def _weights(bitorder: str) -> np.ndarray:
    """The value of each of a byte's bits, in turn."""
    return np.packbits(np.eye(8, dtype=bool), bitorder=bitorder)  # type: ignore[call-overload]


@implements(np.packbits)
def _packbits(a: Any, axis: Any = None, bitorder: str = "big") -> Array:
    a, axis = along(a, axis)
    if a.letter not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    bits = xp.moveaxis(a, axis, -1) != 0
    *outer, length = (size.__index__() for size in bits.shape)
    bits = xp.pad(bits, [*[(0, 0)] * len(outer), (0, -length % 8)]).reshape(*outer, (length + 7) // 8, 8)
    return xp.moveaxis(xp.sum(bits * _weights(bitorder), -1, np.uint8), -1, axis).copy()


@implements(np.unpackbits)
def _unpackbits(a: Any, axis: Any = None, *, bitorder: str = "big") -> Array:
    a, axis = along(a, axis)
    if a.dtype != np.uint8:
        raise TypeError("Expected an input array of unsigned byte data type")
    bits = (xp.moveaxis(a, axis, -1)[..., None] & _weights(bitorder) != 0).astype(np.uint8)
    return xp.moveaxis(bits.reshape(*bits.shape[:-2], 8 * a.shape[axis]), -1, axis).copy()
