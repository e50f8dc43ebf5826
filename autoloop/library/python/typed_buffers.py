"""An `array.array` or a `bytearray`. It is real until a loop, a branch or the data needs it."""

from __future__ import annotations

import array
from typing import Any

import numpy as np

from autoloop.library import known
from autoloop.library.python import comparisons, items, strings, text
from autoloop.library.python.iterables import array_items, generator, new_list
from autoloop.library.table import call, implements, lacking, xp
from autoloop.staging.containers import stand_ins
from autoloop.staging.containers.letters import BuiltBytes
from autoloop.staging.control.steps import Lazy, Steps
from autoloop.staging.control.truth import truth
from autoloop.staging.state.objects import StandIn
from autoloop.staging.templates.rows import length_of
from autoloop.tracing import failures
from autoloop.values import crops, integers, operands
from autoloop.values.array import Array, adopt
from autoloop.values.checks import raise_when
from autoloop.values.scalar import Scalar, is_number
from autoloop.values.traced import Kind


class TypedBuffer(StandIn):
    python_type = array.array

    def __init__(self, typecode: str, initializer: object = ()) -> None:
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

    def __getitem__(self, index: object) -> Any:
        found = items.get_item(self.entries, index)
        return TypedBuffer(self.typecode, found) if isinstance(index, slice) else found

    def __setitem__(self, index: object, value: Any) -> None:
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


class ByteArray(StandIn):
    """A `bytearray` that a loop, a branch or the data needs."""

    python_type = bytearray

    def __init__(self, source: Any = 0) -> None:
        self._data = xp.zeros(_count(source), np.uint8) if is_number(source) else xp.array(_bytes_of(source))

    def plain(self) -> bytearray:
        return bytearray(self._data)

    def __len__(self) -> Any:
        return call(len, self._data)

    def __iter__(self) -> Lazy:
        return Lazy(lambda: Steps(self.__len__, self.__getitem__))

    def __contains__(self, value: Any) -> Any:
        return comparisons.contains(self._data if is_number(value) else self._bytes(), value)

    def _bytes(self) -> Any:
        return BuiltBytes.from_parts([array_items(call(self._data.astype, np.int64), Kind.PYTHON)])

    def __getitem__(self, index: object) -> Any:
        found = items.get_item(self._data, index if isinstance(index, slice) else integers.as_index(index))
        return ByteArray(found) if isinstance(index, slice) else call(int, found)

    def __setitem__(self, index: object, value: Any) -> None:
        if not isinstance(index, slice):
            items.set_item(self._data, integers.as_index(index), _byte(value))
            return
        new, old = _bytes_of(value), items.get_item(self._data, index)
        if (differs := integers.differ(new.size, old.size)) is not False:
            cause = "An assignment to a slice of a bytearray does not have the length of the slice."
            failures.refuse_when(integers.flag(differs), cause, "Use `append` or `extend` to change the length.")
        items.set_item(self._data, index, new)

    def append(self, value: Any) -> None:
        self._data = xp.concatenate([self._data, xp.array([_byte(value)], np.uint8)])

    def extend(self, values: Any) -> None:
        self._data = xp.concatenate([self._data, _bytes_of(values)])

    def __iadd__(self, other: Any) -> ByteArray:
        self.extend(other)
        return self

    def __add__(self, other: Any) -> ByteArray:
        return self.copy().__iadd__(other)

    def __mul__(self, times: Any) -> ByteArray:
        count = integers.maximum(integers.as_index(times), 0)
        return ByteArray(xp.ravel(xp.zeros((count, 1), np.uint8) + self._data))

    def __eq__(self, other: Any) -> Any:
        return self._bytes() == (
            other._bytes() if isinstance(other, ByteArray) else bytes(other) if type(other) is bytearray else other
        )

    def __ne__(self, other: Any) -> Any:
        return integers.negate(truth(self == other))

    def copy(self) -> ByteArray:
        return ByteArray(self._data)

    def reverse(self) -> None:
        self._data = xp.array(self._data[::-1])

    def count(self, value: Any) -> Any:
        return (
            call(int, xp.count_nonzero(self._data == _byte(value)))
            if is_number(value)
            else call(self._bytes().count, value)
        )

    def decode(self, *args: Any, **kwargs: Any) -> Any:
        return text.deferred(bytearray.decode, self, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(bytearray, name):
            raise AttributeError(name)
        return getattr(self._bytes(), name) if name in strings.SEARCHES else lacking(f"bytearray.{name}")

    def _unsupported(self, *args: Any) -> Any:
        lacking("bytearray", "in this operation")

    __rmul__ = __mul__
    __imul__ = __radd__ = __delitem__ = __array__ = __lt__ = __gt__ = __le__ = __ge__ = _unsupported


def _count(count: Any) -> Any:
    raise_when(integers.less(count := integers.as_index(count), 0), ValueError, "negative count")
    return count


def _byte(value: Any) -> Any:
    value = integers.as_index(value)
    is_outside = integers.either(integers.less(value, 0), integers.less(255, value))
    raise_when(is_outside, ValueError, "byte must be in range(0, 256)")
    return integers.within(value, 0, 255)


def _bytes_of(source: object) -> Array:
    if isinstance(source, ByteArray):
        return source._data
    if isinstance(source, Array):
        return source if (source.dtype, source.ndim) == (np.uint8, 1) else lacking("bytearray", "of an array's memory")
    if known.is_known(source) and isinstance(source, (bytes, bytearray, list, tuple, range, str)):
        return adopt(np.array(bytearray(source), np.uint8))  # type: ignore[arg-type]
    return xp.array(new_list(generator(source, _byte)), np.uint8)


@implements(bytearray, always=True)
def _new_bytearray(*args: Any, **kwargs: Any) -> Any:
    if len(args) > 1 or kwargs:
        return ByteArray(bytes(*known.plain(args, "as text to encode"), **kwargs))
    if not known.is_known(args) or any(isinstance(each, (StandIn, Lazy)) for each in args):
        return ByteArray(*args)
    return stand_ins.make(lambda: known.run(bytearray, args, {}), lambda: ByteArray(*args))


@implements(bytes, always=True)
def _new_bytes(*args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs or (known.is_known(args) and not isinstance(args[0], (ByteArray, Lazy))):
        return known.run(bytes, known.plain(args, "by `bytes`"), kwargs)
    if not crops.are_possible():
        return bytes(*args)
    return (args[0] if isinstance(args[0], ByteArray) else ByteArray(*args))._bytes()
