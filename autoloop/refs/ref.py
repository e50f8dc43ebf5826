"""A mutable array, for the body of a loop."""

from __future__ import annotations

from typing import Any

import numpy as np

from autoloop.refs.scope import Scope
from autoloop.values import operands, subscripts
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.traced import Kind, origins_of

_WIDTHS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3, "k": 4}


class Ref:
    """Takes any index that an array does. A read gives a copy. It is valid only inside the call that made it."""

    def __init__(self, scope: Scope, initial: Any) -> None:
        value = scope.inward(initial)
        data = operands.load(value).data
        self._scope, self._open = scope, True
        self._array = Array.of(raws.cast(data, data.dtype), Kind.JAX, origins_of(value))
        self.shape: tuple[int, ...] = data.shape
        self.dtype: np.dtype = data.dtype
        self.ndim: int = data.ndim
        self.size: int = data.size

    def reaches(self) -> tuple[Any, ...]:
        return (self._array,)

    def _check_open(self) -> None:
        if not self._open:
            raise ValueError("a ref is used after the loop that made it has ended; use the state that the loop returns")

    def __getitem__(self, index: Any) -> Any:
        self._check_open()
        with self._scope.using_ref(writing=False):
            return self._scope.outward(subscripts.get(self._array, self._scope.index(index)))

    def _write(self, index: Any, value: Any, combine: str) -> None:
        self._check_open()
        with self._scope.using_ref(writing=True):
            value, index = self._scope.inward(value), self._scope.index(index)
            if _WIDTHS[value.letter] > _WIDTHS[self._array.letter]:
                raise ValueError(f"a value of dtype {value.dtype} is written to a ref of dtype {self.dtype}")
            if combine == "add" and not subscripts.parse(self._array, index).arrays:
                value, combine = subscripts.get(self._array, index) + value, "set"
            subscripts.put(self._array, index, value, combine)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._write(index, value, "set")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a ref with no axes")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Ref({self.dtype}{list(self.shape)})"


def close(ref: Ref) -> Any:
    """The final value."""
    ref._open = False
    return ref._scope.outward(subscripts.get(ref._array, ()))


def ref_get(ref: Ref, idx: Any = ()) -> Any:
    """`ref[idx]`."""
    return ref[idx]


def ref_set(ref: Ref, idx: Any, value: Any) -> None:
    """`ref[idx] = value`."""
    ref[idx] = value


def ref_addupdate(ref: Ref, idx: Any, value: Any) -> None:
    """Add `value` to `ref[idx]`. An index that is repeated adds each time."""
    ref._write(idx, value, "add")
