"""Reading and assigning `array[index]`, for every kind of index."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.tracing import failures
from autoloop.tracing.context import current
from autoloop.tracing.origins import Origins
from autoloop.values import crops, integers, operands, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array, Flat, disputed, result
from autoloop.values.indexing import subview
from autoloop.values.mixed import Mixed
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar, dtype_of, is_number, kind_of
from autoloop.values.traced import Kind, Traced, origins_of
from autoloop.values.windows import Extent, Mask, Padded, Span

_INVALID = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean arrays "
    "are valid indices"
)
_MASK_LENGTH = "boolean index did not match indexed array; size of boolean axis is {} but size of axis is {}"


class Subscript(NamedTuple):
    """A view, the index arrays that pick from its `axes`, and where the picked axes go in the result."""

    part: Array
    arrays: list[Padded]
    axes: list[int]
    at: int
    origins: Origins
    gives_scalar: bool

    @property
    def order(self) -> list[int]:
        return self.axes + [axis for axis in range(self.part.ndim) if axis not in self.axes]

    @property
    def is_one_mask(self) -> bool:
        return len(self.arrays) == 1 and self.arrays[0].data.dtype == bool and not raws.is_known(self.arrays[0].data)


def get(array: Array, index: Any) -> Any:
    subscript = parse(array, index)
    part = subscript.part
    if subscript.gives_scalar:
        return part.item_value()
    if not subscript.arrays:
        return Array.of(part.load(), part.kind, part.origins) if isinstance(array, Flat) else part
    source = part.load().transposed(subscript.order)
    if subscript.is_one_mask:
        flat, mask = _masked(source, subscript)
        picked = Padded(flat.data, (mask, *flat.extents[1:]))
    else:
        picked = _gather(*_places(source, subscript))
    order = _result_order(subscript, len(picked.extents))
    layout = "C" if subscript.order == sorted(subscript.order) and array.layout == "C" else None
    return result(picked.transposed(order), array.kind, subscript.origins, layout)


def put(array: Array, index: Any, value: Any, combine: str = "set") -> None:
    """`array[index] = value`. With another `combine`, a method of JAX's `.at[]`, repeated indices all count."""
    subscript = parse(array, index)
    part = subscript.part
    if isinstance(value, Array):
        if value.buffer is part.buffer and not subscript.arrays and value.view.key == part.view.key:
            return
        if value.replaces and value.replaces[0].buffer is part.buffer:
            # `a[i] += v` means the same in both dialects.
            for buffer in value.replaces[1]:
                disputed().pop(buffer, None)
    if isinstance(array, Flat) and not (is_number(value) or subscript.gives_scalar):
        value = Traced.rules.call(np.resize, value, get(array, index).shape)
    contents = _assigned(value, part, subscript)
    if subscript.arrays:
        updated = _with_picked(part.load().transposed(subscript.order), subscript, contents, combine)
        contents = updated.transposed(np.argsort(subscript.order).tolist())
    part.store(contents, origins_of(value, index))


def _with_picked(target: Padded, subscript: Subscript, value: Padded, combine: str) -> Padded:
    """`target`, whose picked axes come first, with `value` at the places that the index arrays pick."""
    if subscript.is_one_mask and combine == "set":
        flat, mask = _masked(target, subscript)
        data = _fitted(value, subscript, (mask, *flat.extents[1:]))
        data = raws.where(raws.along(mask.bits, 0, data.ndim), data, raws.lift(flat.data))
        if (count := len(subscript.axes)) > 1 and flat.extents[0].is_cropped:
            spans = (Span(0, extent.length, extent.bound) for extent in target.extents[:count])
            return flat._replace(data=data).regrouped((*spans, *target.extents[count:]))
        return target._replace(data=raws.reshape(data, target.data.shape))
    target, places, extents = _places(target, subscript)
    is_known = all(map(raws.is_known, (target.data, value.data, *places))) and not value.is_window
    if is_known and combine == "set" and not (subscript.at or target.is_window):
        data = target.data.copy()
        data[places] = value.data
        return target._replace(data=data)
    data = _fitted(value, subscript, (*extents, *target.extents[len(places) :]))
    valid = windows.valid_places(extents)
    return target._replace(data=_scatter(jnp.asarray(raws.lift(target.data)), places, valid, data, combine))


def _gather(source: Padded, places: tuple[Raw, ...], extents: tuple[Extent, ...]) -> Padded:
    extents = (*extents, *source.extents[len(places) :])
    if raws.is_known(source.data) and all(map(raws.is_known, places)):
        return Padded(source.data[places], extents)
    data = jnp.asarray(raws.lift(source.data))
    if not data.size:
        return Padded(raws.zeros(windows.bounds_of(extents), data.dtype), extents)
    return Padded(data.at[places].get(mode="clip", wrap_negative_indices=False), extents)


def parse(array: Array, index: object) -> Subscript:
    entries = [_entry(entry) for entry in (index if isinstance(index, tuple) else (index,))]
    if sum(entry is Ellipsis for entry in entries) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    used = sum(map(_axes_used, entries))
    if used > array.ndim:
        raise IndexError(f"too many indices for array: array is {array.ndim}-dimensional, but {used} were indexed")
    gives_scalar = len(entries) == array.ndim and all(isinstance(entry, (int, Scalar)) for entry in entries)
    # Beside an index array, integers count as index arrays when NumPy decides where the picked axes go.
    picking = [k for k, entry in enumerate(entries) if isinstance(entry, (int, Scalar, Padded))]
    adjacent = not picking or picking[-1] - picking[0] < len(picking)
    basic, arrays, axes = _separated(entries, array.ndim - used)
    part = subview(array, basic)
    origins = part.origins | origins_of(index) if arrays else frozenset()
    return Subscript(part, arrays, axes, axes[0] if axes and adjacent else 0, origins, gives_scalar)


def _separated(entries: list[Any], spare_axes: int) -> tuple[list[Any], list[Padded], list[int]]:
    """The entries that make a view, the index arrays, and the axes of that view from which they pick."""
    basic: list[Any] = []
    arrays: list[Padded] = []
    axes: list[int] = []
    for entry in entries if any(entry is Ellipsis for entry in entries) else [*entries, Ellipsis]:
        if not isinstance(entry, Padded):
            basic += [slice(None)] * spare_axes if entry is Ellipsis else [entry]
            continue
        added: list[Any] = [slice(None)] * _axes_used(entry)
        if not added:
            # A single bool is a mask on a new axis.
            entry, added = Padded.of(raws.reshape(entry.data, (1,))), [None]
        made = sum(not isinstance(earlier, (int, Scalar)) for earlier in basic)
        arrays.append(entry)
        axes += range(made, made + len(added))
        basic += added
    return basic, arrays, axes


def _entry(entry: object) -> Any:
    if entry is None or entry is Ellipsis or isinstance(entry, slice) or type(entry) is int:
        return entry
    if isinstance(entry, Mixed) and entry.letter != "b":
        for k in (k for k, case in enumerate(entry.cases) if dtype_of(case).kind == "b"):
            cause = "This index is a bool here and an integer on another path, and NumPy takes a bool as a mask."
            failures.refuse_when(
                integers.flag(integers.equal(entry.tag, k)), cause, "Convert it with `int`.", always=True
            )
    if isinstance(entry, Mixed) and entry.letter in "fc":
        entry = entry.rules.by_type(lambda case: 0 if dtype_of(case).kind == "b" else _entry(case), entry)
    if isinstance(entry, Scalar) and entry.letter in "iu":
        return integers.as_index(entry)
    if not isinstance(entry, (Traced, bool)) and not hasattr(entry, "__len__") and hasattr(entry, "__index__"):
        return integers.as_index(entry)
    contents = operands.load(entry, np.intp if isinstance(entry, (list, tuple)) and not entry else None)
    if raws.letter(contents.data.dtype) not in "biu":
        raise IndexError(_INVALID)
    return contents


def _axes_used(entry: object) -> int:
    if isinstance(entry, Padded):
        return len(entry.extents) if entry.data.dtype == bool else 1
    return entry is not None and entry is not Ellipsis


def _assigned(value: object, part: Array, subscript: Subscript) -> Padded:
    if not is_number(value):
        contents = operands.load(value, part.dtype)
        if isinstance(value, (list, tuple)) and not subscript.arrays and len(contents.extents) > part.ndim:
            raise ValueError("setting an array element with a sequence.")
        if subscript.is_one_mask and len(subscript.axes) == part.ndim and len(contents.extents) > 1:
            raise TypeError("NumPy boolean array indexing assignment requires a 0 or 1-dimensional input")
        if subscript.gives_scalar and contents.extents and part.kind is Kind.NUMPY:
            raise ValueError("setting an array element with a sequence.")
        return contents
    kind = kind_of(value)
    if part.letter in "iu" and (kind is Kind.PYTHON or (kind is not Kind.JAX and not subscript.arrays)):
        # NumPy stores a scalar through Python's `int`, so it raises where a cast would wrap.
        if not isinstance(value, Scalar):
            scratch = np.empty(1, part.dtype)
            scratch[0] = value
            return Padded.of(scratch.reshape(()))
        if value.letter in "iuf" and value.dtype != part.dtype and (value.kind is Kind.PYTHON or part.letter == "i"):
            value = Traced.rules.call(int, value)
    return operands.load(value, part.dtype)


def _masked(source: Padded, subscript: Subscript) -> tuple[Padded, Mask]:
    """`source` with the masked axes made into one, and the items of it that the mask picks."""
    mask = subscript.arrays[0]
    for axis, (own, target) in enumerate(zip(mask.extents, source.extents)):
        mask = windows.matched(mask, axis, target, IndexError, _MASK_LENGTH)
        if windows.start_together(own, target) and own.bound == target.bound:
            # With the mask's own length, all that one mask picks from several windows lines up without being moved.
            mask, source = mask.with_extent(axis, own, mask.data), source.with_extent(axis, own, source.data)
    return source.flattened(0, len(mask.extents)), flat_mask(mask, subscript.origins)


def flat_mask(mask: Padded, origins: Origins) -> Mask:
    def real_bits() -> Mask:
        flat = mask.flattened() if crops.are_possible() else mask
        bits = raws.reshape(flat.filled(False), (flat.data.size,))
        return Mask(bits, origins, flat.extents[0].reach if crops.are_possible() else len(bits))

    key = ("bits", id(mask.data), tuple(extent.key for extent in mask.extents))
    return current().cached(key, mask, real_bits)._replace(origins=origins)


def nonzero(mask: Padded, origins: Origins) -> list[Padded]:
    if raws.is_known(mask.data) and not mask.is_window:
        return [Padded.of(places) for places in np.nonzero(mask.data)]
    extent = flat_mask(mask, origins)
    ranks = (raws.along(each.ranks(), axis, mask.data.ndim) for axis, each in enumerate(mask.extents))
    return [
        Padded(mask._replace(data=raws.broadcast(rank, mask.data.shape)).flattened().data, (extent,)) for rank in ranks
    ]


def _places(source: Padded, subscript: Subscript) -> tuple[Padded, tuple[Raw, ...], tuple[Extent, ...]]:
    """Checked, non-negative indices into the leading axes of `source`, and their common extents."""
    source = source.leading(range(len(subscript.axes)))
    arrays: list[Padded] = []
    for array in subscript.arrays:
        if array.data.dtype != bool:
            arrays.append(array)
            continue
        for axis in range(len(array.extents)):
            array = windows.matched(array, axis, source.extents[len(arrays) + axis], IndexError, _MASK_LENGTH)
        arrays += nonzero(array, subscript.origins)
    try:
        datas, extents = windows.broadcast_together(arrays)
    except ValueError as error:
        raise IndexError(f"shape mismatch: indexing arrays: {error}") from None
    valid = windows.valid_places(extents)
    lengths = source.shape
    places = (_checked(data, lengths[k], valid, subscript.axes[k], subscript.origins) for k, data in enumerate(datas))
    return source, tuple(places), extents


def _checked(index: Raw, length: integers.Int, valid: Raw | None, axis: int, origins: Origins) -> Raw:
    message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
    if raws.is_known(index) and isinstance(length, int) and valid is None:
        index = index.astype(np.intp)
        if (outside := (index < -length) | (index >= length)).any():
            raise IndexError(message.format(index[outside][0], length))
        return np.where(index < 0, index + length, index).astype(raws.index_dtype())
    index, size = jnp.asarray(raws.cast(index, raws.index_dtype())), integers.raw(length)
    index = index if valid is None else jnp.where(valid, index, 0)
    if index.size:
        outside = (index < -size) | (index >= size)
        outside = outside if valid is None else outside & valid
        culprit = jnp.where(outside, index, np.iinfo(index.dtype).max).min()
        failures.check(outside.any(), origins, IndexError, message, culprit, size)
    return jnp.where(index < 0, index + size, index)


def _result_order(subscript: Subscript, ndim: int) -> list[int]:
    picked = ndim - (subscript.part.ndim - len(subscript.axes))
    rest = list(range(picked, ndim))
    return [*rest[: subscript.at], *range(picked), *rest[subscript.at :]]


def _fitted(value: Padded, subscript: Subscript, extents: tuple[Extent, ...]) -> Raw:
    """`value` broadcast to what the subscript picks, with the picked axes first."""
    order = _result_order(subscript, len(extents))
    data = windows.broadcast_to(value, tuple(extents[axis] for axis in order))
    return raws.cast(data, subscript.part.dtype).transpose(np.argsort(order).tolist())


def _scatter(data: Raw, places: tuple[Raw, ...], valid: Raw | None, value: Raw, combine: str) -> Raw:
    if not (data.size and value.size):
        return data
    if combine == "set" and jax.default_backend() != "cpu":
        valid = last_of_each(places, data.shape[: len(places)], valid)
    if valid is not None:
        places = (jnp.where(valid, places[0], data.shape[0]), *places[1:])
    return getattr(data.at[places], combine)(value, mode="drop", wrap_negative_indices=False)


def last_of_each(places: tuple[Raw, ...], shape: tuple[int, ...], valid: Raw | None) -> Raw:
    """Of repeated indices NumPy keeps the last, and a parallel scatter any."""
    bounds = lax.broadcast_shapes(*(place.shape for place in places))
    turn = raws.iota(int(np.prod(bounds))).reshape(bounds)
    turn = turn if valid is None else jnp.where(valid, turn, -1)
    latest = jnp.full(shape, -1, turn.dtype).at[places].max(turn, mode="drop")
    return (latest.at[places].get(mode="clip") == turn) & (turn >= 0)
