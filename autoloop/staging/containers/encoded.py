"""Arrays of records, of dates and times, and of strings of one width, held as arrays of plain numbers."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from autoloop.ir.builder import replaced
from autoloop.staging.containers.letters import LAST_CODE, Spelled
from autoloop.staging.templates.choice import Choice
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA, Origins
from autoloop.tracing.signals import need_constant
from autoloop.values import integers, operands
from autoloop.values import raw as raws
from autoloop.values.array import Array, adopt
from autoloop.values.integers import Int
from autoloop.values.traced import Kind, Subscriptable, Traced, origins_of
from autoloop.values.windows import Padded

TICKS = np.dtype(np.int64)


def is_encodable(dtype: np.dtype) -> bool:
    if dtype.names:
        fields = (dtype[name].base for name in dtype.names)
        return all(
            is_encodable(each) or (raws.is_supported(each.newbyteorder("=")) and each.kind != "V") for each in fields
        )
    return dtype.kind in "mMSU" and dtype.itemsize > 0


def columns_of(array: np.ndarray) -> list[np.ndarray]:
    """Views of each field's numbers, of the ticks, or of the codes, which run along one more axis."""
    dtype = array.dtype
    if dtype.names:
        return [column for name in dtype.names for column in columns_of(array[name])]
    if dtype.kind in "mM":
        return [array.view(TICKS.newbyteorder(dtype.byteorder))]
    if dtype.kind in "SU":
        return [
            array[..., None].view(np.dtype(np.uint8 if dtype.kind == "S" else np.uint32).newbyteorder(dtype.byteorder))
        ]
    return [array]


def decoded(dtype: np.dtype, ndim: int, columns: Sequence[Any]) -> Any:
    array = np.zeros(np.shape(columns[0])[:ndim], dtype)
    for view, column in zip(columns_of(array), columns):
        view[...] = column
    return (array.view(np.recarray) if dtype.type is np.record else array) if ndim else array[()]


class Encoded(Subscriptable):
    """Each column has the `ndim` axes first. With none it is one item: a record, which is a view, or a time."""

    def __init__(self, dtype: np.dtype, ndim: int, columns: Sequence[Any]) -> None:
        self.dtype, self.ndim, self.columns = dtype, ndim, tuple(columns)

    @staticmethod
    def of(value: Any) -> Encoded:
        """A real array or item, copied."""
        array = np.asarray(value)
        columns = [adopt(column.astype(column.dtype.newbyteorder("="))) for column in columns_of(array)]
        is_time = not array.ndim and array.dtype.kind in "mM"
        return Encoded(array.dtype, array.ndim, [each.item_value() for each in columns] if is_time else columns)

    @staticmethod
    def from_parts(parts: Sequence[Any]) -> Any:
        dtype, axes, *columns = parts
        if (k := next((k for k, each in enumerate(parts) if isinstance(each, Choice)), None)) is not None:
            return Traced.rules.for_each(parts[k], lambda each: Encoded.from_parts(replaced(parts, k, each)))
        return made(dtype, len(axes), columns)

    def parts(self) -> tuple[Any, ...]:
        return self.dtype, range(self.ndim), *self.columns

    def family(self) -> Hashable:
        return self.dtype, self.ndim

    @property
    def origins(self) -> Origins:
        return origins_of(self.columns)

    @property
    def python_type(self) -> type:
        return self.dtype.type if not self.ndim else np.recarray if self.dtype.type is np.record else np.ndarray

    @property
    def shape(self) -> tuple[Int, ...]:
        return self.columns[0].shape[: self.ndim] if self.ndim else ()

    @property
    def is_known(self) -> bool:
        return all(not isinstance(each, Traced) or (isinstance(each, Array) and each.is_known) for each in self.columns)

    def constant(self, use: str, fix: str = "") -> Any:
        if not self.is_known:
            need_constant(self.origins, use, fix)
        value = decoded(
            self.dtype, self.ndim, [each.constant(use) if isinstance(each, Array) else each for each in self.columns]
        )
        if self.ndim:
            value.flags.writeable = False  # A write to it would not reach the columns.
        return value

    def load_as_array(self, dtype: Any) -> Padded:
        return operands.load(self.constant("as an array of numbers", "Take a field of it, or use `astype`."), dtype)

    def field(self, name: str) -> Encoded:
        """Also of plain numbers, which are then its one column."""
        names = self.dtype.names or ()
        if name not in names:
            raise (
                ValueError(f"no field of name {name}")
                if names
                else IndexError("only integers and slices are valid indices")
            )
        *earlier, count = (len(columns_of(np.zeros(0, self.dtype[each]))) for each in names[: names.index(name) + 1])
        own = self.dtype[name]
        return Encoded(own.base, self.ndim + own.ndim, self.columns[sum(earlier) : sum(earlier) + count])


def made(dtype: np.dtype, ndim: int, columns: Sequence[Any]) -> Any:
    """As NumPy gives it: plain numbers as they are, and an item as a scalar."""
    if not any(isinstance(each, Traced) for each in columns):
        return decoded(dtype, ndim, columns)
    if dtype.names or (ndim and is_encodable(dtype)):
        return Encoded(dtype, ndim, columns)
    [column] = columns
    if dtype.kind in "SU":
        return (
            Fixed(Array.of(column.load(), Kind.NUMPY, column.origins))
            if not column.is_known
            else decoded(dtype, 0, [column.constant("")])
        )
    if isinstance(column, Array) and not ndim:
        return made(dtype, 0, [column.item_value()])
    return Encoded(dtype, 0, columns) if dtype.kind in "mM" else column


class Fixed(Spelled):
    """An item of an array of strings: its codes, and zeros up to the array's width."""

    def __init__(self, codes: Array) -> None:
        self.codes, self.python_type = codes, bytes if codes.dtype == np.uint8 else str

    @staticmethod
    def from_parts(parts: Sequence[Any]) -> Any:
        [codes] = parts
        if isinstance(codes, Array):
            return Fixed(codes)
        return decoded(np.dtype(("S" if codes.dtype == np.uint8 else "U", len(codes))), 0, parts)

    def parts(self) -> tuple[Any, ...]:
        return (self.codes,)

    def family(self) -> Hashable:
        return self.python_type, self.codes.bounds

    @property
    def length(self) -> Int:  # type: ignore[override]
        def find() -> Int:
            [width], data = self.codes.bounds, self.codes.data()
            return integers.bounded(jnp.max(jnp.where(data != 0, raws.iota(width) + 1, 0)), 0, width, DATA)

        return current().cached(("length", id(self)), self, find)

    def code(self, at: Int) -> Int:
        code = raws.cast(raws.take_row(raws.lift(self.codes.data()), integers.raw(at)), raws.index_dtype())
        return integers.bounded(code, 0, 255 if self.python_type is bytes else LAST_CODE, DATA)


def is_time(value: object) -> bool:
    return isinstance(value, (np.datetime64, np.timedelta64)) or (
        isinstance(value, Encoded) and value.dtype.kind in "mM"
    )


def is_real(value: object) -> bool:
    """Whether it is a NumPy array or time that would have to be encoded to meet a traced value."""
    return isinstance(value, (np.ndarray, np.datetime64, np.timedelta64)) and is_encodable(value.dtype)
