"""Reading and assigning `array[index]`, for every kind of index."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from autoloop.tracing import failures
from autoloop.tracing.context import current
from autoloop.tracing.origins import Origins
from autoloop.values import integers, operands, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array, result
from autoloop.values.indexing import subview
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar, is_number, kind_of
from autoloop.values.traced import Kind, Traced, origins_of
from autoloop.values.windows import Extent, Mask, Padded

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
    if not subscript.arrays:
        return subscript.part.item_value() if subscript.gives_scalar else subscript.part
    source = subscript.part.load().transposed(subscript.order)
    if subscript.is_one_mask:
        flat, mask = _masked(source, subscript)
        picked = Padded(flat.data, (mask, *flat.extents[1:]))
    else:
        source, places, extents = _places(source, subscript)
        if raws.is_known(source.data) and all(map(raws.is_known, places)):
            data = source.data[places]
        else:
            data = jnp.asarray(raws.lift(source.data))
            shape = (*(extent.bound for extent in extents), *data.shape[len(places) :])
            data = (
                data.at[places].get(mode="clip", wrap_negative_indices=False)
                if data.size
                else raws.zeros(shape, data.dtype)
            )
        picked = Padded(data, (*extents, *source.extents[len(places) :]))
    order = _result_order(subscript, len(picked.extents))
    layout = "C" if subscript.order == sorted(subscript.order) and array.layout == "C" else None
    return result(picked.transposed(order), array.kind, subscript.origins, layout)


def put(array: Array, index: Any, value: Any, combine: str = "set") -> None:
    """`array[index] = value`. With another `combine`, a method of JAX's `.at[]`, repeated indices all count."""
    subscript = parse(array, index)
    part = subscript.part
    if (
        isinstance(value, Array)
        and value.buffer is part.buffer
        and not subscript.arrays
        and value.view.key == part.view.key
    ):
        return
    if isinstance(value, Array) and value.replaces and value.replaces[0].buffer is part.buffer:
        # `a[i] += v` means the same in both dialects.
        for buffer in value.replaces[1]:
            current().disputed.pop(buffer, None)
    contents, origins = _assigned(value, part, subscript), origins_of(value) | origins_of(index)
    if not subscript.arrays:
        part.store(contents, origins)
        return
    target = part.load().transposed(subscript.order)
    if subscript.is_one_mask and combine == "set":
        flat, mask = _masked(target, subscript)
        data = _fitted(contents, subscript, (mask, *flat.extents[1:]))
        data = raws.where(raws.along(mask.bits, 0, data.ndim), data, raws.lift(flat.data))
        updated = target._replace(data=raws.reshape(data, target.data.shape))
    else:
        target, places, extents = _places(target, subscript)
        if all(map(raws.is_known, (target.data, contents.data, *places))) and combine == "set" and not subscript.at:
            data = target.data.copy()
            data[places] = contents.data
        else:
            data = _fitted(contents, subscript, (*extents, *target.extents[len(places) :]))
            data = _scatter(jnp.asarray(raws.lift(target.data)), places, windows.valid_places(extents), data, combine)
        updated = target._replace(data=data)
    part.store(updated.transposed(np.argsort(subscript.order).tolist()), origins)


def parse(array: Array, index: Any) -> Subscript:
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
    if not any(entry is Ellipsis for entry in entries):
        entries.append(Ellipsis)
    basic: list[Any] = []
    arrays, axes = [], []
    for entry in entries:
        if isinstance(entry, Padded):
            if not entry.extents:
                entry, added = Padded.of(raws.reshape(entry.data, (1,))), [None]
            else:
                added = [slice(None)] * _axes_used(entry)  # type: ignore[list-item]
            made = sum(not isinstance(earlier, (int, Scalar)) for earlier in basic)
            arrays.append(entry)
            axes += range(made, made + len(added))
            basic += added
        else:
            basic += [slice(None)] * (array.ndim - used) if entry is Ellipsis else [entry]
    part = subview(array, basic)
    origins = part.origins | origins_of(index) if arrays else frozenset()
    return Subscript(part, arrays, axes, axes[0] if axes and adjacent else 0, origins, gives_scalar)


def _entry(entry: Any) -> Any:
    if entry is None or entry is Ellipsis or isinstance(entry, slice) or type(entry) is int:
        return entry
    if isinstance(entry, Scalar) and entry.letter in "iu":
        return integers.as_index(entry)
    if not isinstance(entry, (Traced, bool)) and not hasattr(entry, "__len__") and hasattr(entry, "__index__"):
        return integers.as_index(entry)
    contents = operands.load(entry, np.intp if isinstance(entry, (list, tuple)) and not entry else None)
    if raws.letter(contents.data.dtype) not in "biu":
        raise IndexError(_INVALID)
    return contents


def _axes_used(entry: Any) -> int:
    if isinstance(entry, Padded):
        return len(entry.extents) if entry.data.dtype == bool else 1
    return entry is not None and entry is not Ellipsis


def _assigned(value: Any, part: Array, subscript: Subscript) -> Padded:
    if not is_number(value):
        contents = operands.load(value, part.dtype)
        if subscript.gives_scalar and contents.extents and part.kind is Kind.NUMPY:
            raise ValueError("setting an array element with a sequence.")
        return contents
    if (
        part.letter in "iu"
        and kind_of(value) is not Kind.JAX
        and (kind_of(value) is Kind.PYTHON or not subscript.arrays)
    ):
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
    for axis in range(len(mask.extents)):
        mask = windows.matched(mask, axis, source.extents[axis], IndexError, _MASK_LENGTH)
    return source.flattened(0, len(mask.extents)), flat_mask(mask, subscript.origins)


def flat_mask(mask: Padded, origins: Origins) -> Mask:
    def real_bits() -> Raw:
        return raws.reshape(mask.filled(False), (mask.data.size,))

    key = ("bits", id(mask.data), tuple(extent.key for extent in mask.extents))
    return Mask(current().cached(key, mask, real_bits), origins)


def nonzero(mask: Padded, origins: Origins) -> list[Padded]:
    if raws.is_known(mask.data) and not mask.is_window:
        return [Padded.of(places) for places in np.nonzero(mask.data)]
    extent = flat_mask(mask, origins)
    ranks = (raws.along(each.ranks(), axis, mask.data.ndim) for axis, each in enumerate(mask.extents))
    return [Padded(raws.broadcast(rank, mask.data.shape).reshape(-1), (extent,)) for rank in ranks]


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
        least, most = index.min(), index.max()
        failed = (least < -size) | (most >= size)
        if valid is not None:
            failed &= valid.any()
        failures.check(failed, origins, IndexError, message, jnp.where(most >= size, most, least), size)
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
    bounds = np.broadcast_shapes(*(place.shape for place in places))
    turn = raws.iota(int(np.prod(bounds))).reshape(bounds)
    turn = turn if valid is None else jnp.where(valid, turn, -1)
    latest = jnp.full(shape, -1, turn.dtype).at[places].max(turn, mode="drop")
    return (latest.at[places].get(mode="clip") == turn) & (turn >= 0)
