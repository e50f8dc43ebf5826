"""An `array.array` that the function makes. It is real until a loop, a branch or the data needs it."""

from __future__ import annotations

import array
from typing import Any

import numpy as np

from autoloop.library import known
from autoloop.library.python import items
from autoloop.library.python.iterables import new_list
from autoloop.library.table import call, implements, lacking
from autoloop.staging.containers import stand_ins
from autoloop.staging.state.objects import StandIn
from autoloop.staging.templates.rows import length_of
from autoloop.values import integers, operands
from autoloop.values.scalar import Scalar


class TypedBuffer(StandIn):
    python_type = array.array

    def __init__(self, typecode: str, initializer: Any = ()) -> None:
        if typecode not in "bBhHiIlLqQfd" or isinstance(initializer, (bytes, str)):
            lacking("array.array", "of text or bytes")
        self.typecode = typecode
        self.entries = new_list(call(map, self._stored, initializer))

    def _stored(self, value: Any) -> Any:
        dtype = np.dtype(self.typecode)
        if dtype.kind == "f":
            return call(float, call(dtype.type, value))
        if isinstance(value := integers.as_index(value), Scalar):
            operands.check_range(value, dtype)
            return value
        return array.array(self.typecode, [value])[0]

    def plain(self) -> Any:
        return array.array(self.typecode, self.entries)

    def __len__(self) -> Any:
        return length_of(self.entries)

    def __iter__(self) -> Any:
        return call(iter, self.entries)

    def __getitem__(self, index: Any) -> Any:
        found = items.get_item(self.entries, index)
        return TypedBuffer(self.typecode, found) if isinstance(index, slice) else found

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, slice):
            self._unsupported()
        items.set_item(self.entries, index, self._stored(value))

    def append(self, value: Any) -> None:
        self.entries.append(self._stored(value))

    def tolist(self) -> list[Any]:
        return list(self.entries)

    def _unsupported(self, *args: Any, **kwargs: Any) -> Any:
        lacking("array.array", "in this operation")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(array.array, name):
            raise AttributeError(name)
        lacking(f"array.array.{name}")

    __eq__ = __ne__ = __add__ = __mul__ = __rmul__ = __delitem__ = __array__ = __lt__ = __gt__ = _unsupported


@implements(array.array, always=True)
def _new_array(*args: Any) -> Any:
    if not known.is_known(args):
        return TypedBuffer(*args)
    return stand_ins.make(lambda: known.run(array.array, args, {}), lambda: TypedBuffer(*args))
