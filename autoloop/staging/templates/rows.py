"""Items of a list that live in arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from autoloop.ir.cropping import OPEN
from autoloop.staging.state.stores import Store
from autoloop.staging.templates.variants import Number, Record, Template, Tensor, constants_in, origins_in
from autoloop.tracing.origins import DATA, Origins
from autoloop.tracing.signals import need_constant
from autoloop.values import crops, integers, operands, views
from autoloop.values import raw as raws
from autoloop.values.checks import raise_if_any
from autoloop.values.integers import Int
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, Traced, origins_of
from autoloop.values.views import Axis, View
from autoloop.values.wide import Wide
from autoloop.values.windows import Padded, Span, full

_SHORT = 64


class Rows(Traced):
    """One entry of a real Python list that stands for `length` items of it.

    Being immutable, it survives `+`, `append` and copying as the items would. Each leaf of the items' template
    has a column, in which the items begin at `start`. `made_by` is the control flow that put them there.
    """

    is_run = True

    def __init__(
        self, item: Template, columns: tuple[Raw, ...], start: Int, length: Int, room: int, made_by: Origins
    ) -> None:
        self.item, self.columns, self.room = item, columns, room
        self.start, self.length, self.made_by = start, length, made_by

    @property
    def origins(self) -> Origins:
        return origins_in(self.item) | origins_of(self.start, self.length) | self.made_by

    @property
    def is_static(self) -> bool:
        return isinstance(self.start, int) and isinstance(self.length, int)

    @property
    def capacity(self) -> int:
        return self.length if isinstance(self.length, int) and isinstance(self.start, int) else self.room

    def parts(self) -> tuple[Any, ...]:
        return *(variant.same.value for variant in self.item if variant.same is not None), *constants_in(self.item)

    def part(self, start: Int, length: Int) -> Rows:
        return Rows(self.item, self.columns, start, length, self.room, self.made_by)

    def with_columns(self, item: Template, columns: Iterable[Raw]) -> Rows:
        return Rows(item, tuple(columns), self.start, self.length, self.room, self.made_by)

    def cropped(self) -> Rows:
        """Columns without a bound end with the last item. Those with one are always padded to it."""
        if self.room < OPEN:
            return self
        end = integers.add(self.start, self.length)
        return self.with_columns(self.item, (crops.cropped(column, {0: end}) for column in self.columns))

    def sliced(self, first: Int, step: Int, length: Int) -> Rows:
        """Every `step`th item from `first`, in columns of their own."""
        bound = crops.bound_for(length, self.room) if isinstance(length, Scalar) else max(min(length, self.room), 0)
        at, room = integers.add(self.start, first), room_for_window(length, bound)
        columns = []
        for column in self.columns:
            rest = View.whole(column.shape).axes[1:]
            view = View((at, *(0 for _ in rest)), (Axis(0, step, length if bound else 0, bound), *rest))
            columns.append(as_column(views.read(column, view), room))
        return Rows(self.item, tuple(columns), 0, length, room, self.made_by | origins_of(first, step))

    def tight(self) -> Rows:
        """With columns of exactly `capacity` rows."""
        return self if self.capacity == self.room else self.sliced(0, 1, self.length)

    def constant(self, use: str, fix: str = "") -> Any:
        need_constant(origins_of(self.length) | self.made_by, use, fix)

    def __eq__(self, other: object) -> Any:
        return self.constant("to compare lists")

    __hash__ = Traced.__hash__

    def load_as_array(self, dtype: Any) -> Padded:
        rows = self.tight()
        only = self.item[0] if len(self.item) == 1 else None
        if isinstance(only, Record) and only.shape.cls is Wide:
            return operands.load(self.rules.call(list, self.rules.call(map, _narrowing(dtype), [self])), dtype)
        if isinstance(only, Record) and (store := _store_of(only)) is not None:
            places = self.with_columns(only.fields[1], self.columns)
            return operands.load(store.stacked(operands.as_array([places])), dtype)
        inner = [crops.named(name) for name in only.lengths] if isinstance(only, Tensor) else []
        if isinstance(only, Tensor) and rows.room and any(only.windowed):
            lengths = iter(rows.columns[1:])
            own = [next(lengths) if windowed else None for windowed in only.windowed]
            inner = [
                rows._common_length(column, bound) if named is None and column is not None else named
                for named, column, bound in zip(inner, own, only.bounds)
            ]
        is_whole = isinstance(only, Tensor) and all(n is not None for n, w in zip(inner, only.windowed) if w)
        if not (is_whole or (isinstance(only, Number) and (dtype is None or len(self.columns) <= 2))):
            rows = self.rules.rows_as_arrays(rows, dtype if isinstance(only, Number) else None)
        column = rows.columns[0]
        rest = View.whole(column.shape).axes[1:]
        if is_whole:
            rest = tuple(axis if length is None else axis._replace(length=length) for axis, length in zip(rest, inner))
        bound = crops.bound_for(rows.length, rows.room)
        view = View((rows.start, *(0 for _ in rest)), (Axis(0, 1, rows.length, bound), *rest))
        contents = views.read(column, view)
        return contents if dtype is None else contents._replace(data=raws.cast(contents.data, dtype))

    def _common_length(self, lengths: Raw, bound: int) -> Int:
        number = Number(lengths.dtype, Kind.NUMPY, False, 0, bound, None, self.origins)
        each = operands.as_array([self.with_columns((number,), [lengths])])
        first = raws.take_row(raws.lift(lengths), integers.raw(self.start))
        length = integers.minimum(integers.maximum(Scalar(first, Kind.PYTHON, self.origins), 0), bound)
        raise_if_any(each != length, ValueError, "setting an array element with a sequence. The shape is inhomogeneous")
        return length


def _narrowing(dtype: Any) -> Callable[[Scalar], Scalar]:
    return lambda number: Scalar(number.raw if dtype is None else operands.number_as(number, dtype), Kind.NUMPY, DATA)


def _store_of(item: Record) -> Store | None:
    """If the items are handles, all into one store."""
    first = item.fields[0] if hasattr(item.shape.cls, "from_parts") else ()
    store = first[0].same.value if len(first) == 1 and first[0].same else None
    return store if isinstance(store, Store) else None


def room_for_window(length: Int, bound: int) -> int:
    """A long run is cropped if it can be, so that it costs what it holds."""
    return OPEN if bound > _SHORT and isinstance(length, Scalar) and crops.are_possible() else bound


def as_column(contents: Padded, room: int) -> Raw:
    leading = contents.leading([0])
    if not leading.extents[0].is_cropped:
        return leading.data
    return leading.moved(0, Span(0, leading.shape[0], room) if room >= OPEN else full(room)).data


Segment = Rows | list[Any]


def segments_of(entries: Iterable[Any]) -> list[Segment]:
    """Each run, and each stretch of ordinary items between them."""
    segments: list[Segment] = []
    for entry in entries:
        if isinstance(entry, Rows):
            segments.append(entry)
        elif segments and isinstance(last := segments[-1], list):
            last.append(entry)
        else:
            segments.append([entry])
    return segments


def has_rows(entries: Any) -> bool:
    return Rows in map(type, entries)


def length_of(entries: Any) -> Int:
    total: Int = len(entries)
    if has_rows(entries):
        for entry in entries:
            if isinstance(entry, Rows):
                total = integers.add(integers.sub(total, 1), entry.length)
    return total
