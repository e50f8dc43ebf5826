"""What Python and NumPy do with arrays of records, of times and of strings. What has no rule here is a library call."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from autoloop.library import any_function, known
from autoloop.library.arrays import times, ufuncs
from autoloop.library.numbers.python_numbers import python_operator
from autoloop.library.python import strings
from autoloop.library.python.rewritten import rewritten
from autoloop.library.table import call, lacking, name_of, xp
from autoloop.staging.containers import encoded
from autoloop.staging.containers.encoded import TICKS, Encoded, Fixed
from autoloop.staging.containers.letters import Spelled
from autoloop.staging.control import branches
from autoloop.staging.state import objects
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.rows import Rows
from autoloop.values import integers, subscripts, wide
from autoloop.values.array import Array
from autoloop.values.scalar import is_number
from autoloop.values.traced import Traced

_FILLED = (np.zeros, np.empty, np.full)
_LIKE = {np.zeros_like: np.zeros, np.empty_like: np.zeros, np.full_like: np.full}
_AS_FUNCTIONS = frozenset({
    "argmax", "argmin", "argsort", "cumsum", "max", "mean", "min", "nonzero", "repeat", "searchsorted", "sum", "take",
})  # fmt: skip


def holds_encoded(values: Iterable[Any]) -> bool:
    def holds(value: Any) -> bool:
        if isinstance(value, Rows):
            return any(getattr(getattr(each, "shape", None), "cls", None) in (Encoded, Fixed) for each in value.item)
        return (
            holds_encoded(value)
            if type(value) in (list, tuple)
            else isinstance(value, (Encoded, Fixed)) or encoded.is_real(value)
        )

    return any(map(holds, values))


def get_item(value: Encoded, index: Any) -> Any:
    if _is_field(value, index):
        part = _field(value, index)
        return encoded.made(part.dtype, part.ndim, part.columns)
    columns = [subscripts.get(column, place) for column, place in _places(value, index)]
    return encoded.made(value.dtype, value.ndim + columns[0].ndim - value.columns[0].ndim, columns)


def _is_field(value: Encoded, index: object) -> bool:
    if isinstance(index, Spelled) or (type(index) is list and any(isinstance(each, str) for each in index)):
        lacking("Indexing", "by a list of fields, or by a name from the data")
    return isinstance(index, str) or (not value.ndim and bool(value.dtype.names) and is_number(index))


def _field(value: Encoded, index: Any) -> Encoded:
    return value.field(index if isinstance(index, str) else (value.dtype.names or ())[index])


def _places(value: Encoded, index: object) -> list[tuple[Array, tuple[Any, ...]]]:
    """The index leaves each column's own axes alone, and never gives a scalar: a record is a view."""
    if not isinstance(value.columns[0], Array):
        raise IndexError("invalid index to scalar variable.")
    entries = index if isinstance(index, tuple) else (index,)
    entries += () if any(each is Ellipsis for each in entries) else (...,)
    return [(column, (*entries, *[slice(None)] * (column.ndim - value.ndim))) for column in value.columns]


def set_item(value: Encoded, index: Any, item: object) -> None:
    if isinstance(item, Choice):
        branches.for_each(item, functools.partial(set_item, value, index))
    elif _is_field(value, index):
        set_item(_field(value, index), ..., item)
    elif value.dtype.names:
        _set_record(value, index, item)
    else:
        [(column, place)] = _places(value, index)
        call(operator.setitem, column, place, _plain_as(item, value.dtype))


def _set_record(value: Encoded, index: Any, item: object) -> None:
    """Field by field, in their order, whatever their names."""
    names, item = value.dtype.names or (), Encoded.of(item) if isinstance(item, (np.void, np.ndarray)) else item
    if isinstance(item, Encoded) and item.dtype.names:
        item = tuple(get_item(_copy(item), name) for name in item.dtype.names)
    elif isinstance(item, list):
        lacking("Assigning", "a list to an array of records")
    if isinstance(item, tuple) and len(item) != len(names):
        raise ValueError(f"could not assign tuple of length {len(item)} to structure with {len(names)} fields.")
    entries = _places(Encoded(value.dtype, value.columns[0].ndim, value.columns[:1]), index)[0][1]
    for name, each in zip(names, item if isinstance(item, tuple) else itertools.repeat(item)):
        set_item(value.field(name), (*entries, *[slice(None)] * value.dtype[name].ndim), each)


def _plain_as(item: object, dtype: np.dtype) -> Any:
    """The one column of `np.asarray(item, dtype)`."""
    if not encoded.is_encodable(dtype):
        return times.astype(item, dtype) if encoded.is_time(item) else item
    if known.is_known(item):
        return Encoded.of(np.asarray(known.plain(item, ""), dtype)).columns[0]
    if isinstance(item, Encoded) and item.dtype == dtype:
        return item.columns[0]
    if dtype.kind in "mM" and (encoded.is_time(item) or is_number(item) or isinstance(item, Array)):
        return _columns(times.astype(item, dtype))[0]
    if isinstance(item, Spelled) and (item.python_type is bytes) == (dtype.kind == "S"):
        return _codes(item, dtype.itemsize // (1 if dtype.kind == "S" else 4))
    return _columns(_by_library(np.asarray, item, dtype))[0]


def _columns(value: object) -> tuple[Any, ...]:
    return (
        (value.codes,)
        if isinstance(value, Fixed)
        else (value if isinstance(value, Encoded) else Encoded.of(value)).columns
    )


@rewritten
def _codes(text: Spelled, width: int) -> Any:
    codes = np.zeros(width, np.uint32)
    for at in range(min(len(text), width)):
        codes[at] = strings.code_at(text, at)
    return codes


def _copy(value: Encoded) -> Any:
    return Encoded(value.dtype, value.ndim, [each if is_number(each) else xp.copy(each) for each in value.columns])


def _by_library(function: Any, *args: Any, **kwargs: Any) -> Any:
    if known.is_known((args, kwargs)):
        return known.run(function, args, kwargs)
    if not any_function.can_take(function, args, kwargs):
        lacking(function, "on records, times or strings, outside native code or in place")
    return any_function.call(name_of(function), function, args, kwargs)


def operate(name: str, *values: Any) -> Any:
    if any(map(encoded.is_time, values)) and (result := times.operate(name, *values)) is not NotImplemented:
        return result
    ours, other = (values[0], values[-1]) if isinstance(values[0], Encoded) else (values[-1], values[0])
    if name in ("eq", "ne") and other is None and not ours.ndim:
        return name == "ne"
    if name in ("eq", "ne") and isinstance(ours, Encoded) and _fits(other, ours.dtype):
        differs = xp.any(ours.columns[0] != _plain_as(other, ours.dtype), axis=-1)
        return differs if name == "ne" else ~differs
    return _by_library(python_operator(name), *values)


def _fits(text: object, dtype: np.dtype) -> bool:
    """Whether it is a string that the dtype holds whole."""
    own = np.asarray(text).dtype if isinstance(text, (str, bytes)) else None
    return own is not None and own.kind == dtype.kind and own.itemsize <= dtype.itemsize


def operate_in_place(name: str, target: Encoded, operand: Any) -> Any:
    result = operate(name, target, operand)
    if not target.ndim:
        return result
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"Cannot cast the result from {result.dtype} to {target.dtype}")
    set_item(target, ..., result)
    return target


def _dtype_in(args: Sequence[Any], kwargs: dict[str, Any], function: Any) -> np.dtype | None:
    given = kwargs.get("dtype", [*args, None, None][2 if function in (np.full, np.full_like) else 1])
    return (
        None
        if given is None or isinstance(given, Traced) or objects.package_of_class(type(given)) == "numba"
        else np.dtype(given)
    )


def makes_encoded(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    if function not in _FILLED and function not in _LIKE:
        return False
    try:
        dtype = _dtype_in(args, kwargs, function)
    except TypeError:
        return False
    return dtype is not None and encoded.is_encodable(dtype) and wide.are_possible()


def _filled(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    dtype, (shape, *rest) = _dtype_in(args, kwargs, function), args
    if function in _LIKE:
        function, shape, dtype = _LIKE[function], shape.shape, shape.dtype if dtype is None else dtype
    fill = [kwargs.get("fill_value", *rest[:1])] if function is np.full else []
    dtype = fill[0].dtype if dtype is None else dtype
    if not encoded.is_encodable(dtype):
        return call(function, shape, *fill, dtype=dtype)
    shape = tuple(shape) if isinstance(shape, (tuple, list)) else (shape,)
    columns = encoded.columns_of(np.zeros(0, dtype))
    made = Encoded(
        dtype, len(shape), [xp.zeros((*shape, *each.shape[1:]), each.dtype.newbyteorder("=")) for each in columns]
    )
    for each in fill:
        set_item(made, ..., each)
    return made


def _diff(value: Encoded) -> Any:
    return get_item(value, (..., slice(1, None))) - get_item(value, (..., slice(-1)))


_OF_ONE: dict[Any, Callable[[Encoded], Any]] = {
    np.asarray: lambda value: value,
    np.array: _copy,
    np.copy: _copy,
    np.diff: _diff,
    np.shape: operator.attrgetter("shape"),
}


def call_numpy(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if (function in _FILLED or function in _LIKE) and args and kwargs.keys() <= {"dtype", "fill_value"}:
        return _filled(function, args, kwargs)
    if not (kwargs or known.is_known(args)):
        if function in ufuncs.OPERATOR_NAMES and len(args) == function.nin:
            return operate(ufuncs.OPERATOR_NAMES[function], *args)
        if function is np.isnat and encoded.is_time(*args):
            return times.is_nat(*args)
        if function in _OF_ONE and len(args) == 1 and isinstance(args[0], Encoded) and args[0].ndim:
            return _OF_ONE[function](*args)
    return _by_library(function, *args, **kwargs)


def astype(value: Any, dtype: Any, **options: Any) -> Any:
    kinds = {value.dtype.kind, np.dtype(dtype).kind}
    if kinds & {"m", "M"} and kinds <= set("mMiuf") and not options:
        return times.astype(value, np.dtype(dtype))
    return _by_library(np.astype, value, dtype, **options)


def view(value: Any, dtype: Any) -> Any:
    """Between times and their ticks."""
    ticks, dtype = value.columns[0] if encoded.is_time(value) else value, np.dtype(dtype)
    if isinstance(ticks, Encoded) or ticks.dtype != TICKS or not (dtype == TICKS or dtype.kind in "mM"):
        lacking("view", "as another dtype than times or their ticks")
    return encoded.made(dtype, value.ndim, [ticks])


def _sort(value: Encoded, *args: Any, **kwargs: Any) -> None:
    set_item(value, ..., xp.sort(value, *args, **kwargs))


def _item(value: Encoded) -> Any:
    if value.ndim or not value.dtype.names:
        lacking("item", "of anything but one record")
    return tuple(call(get_item(value, name).item) for name in value.dtype.names)


_METHODS: dict[str, Callable[..., Any]] = {
    "astype": astype,
    "copy": _copy,
    "fill": lambda value, item: set_item(value, ..., item),
    "item": _item,
    "ravel": lambda value: value if value.ndim == 1 else xp.ravel(value),
    "sort": _sort,
    "view": view,
}


def get_attr(value: Encoded, name: str) -> Any:
    if name in ("dtype", "shape", "ndim"):
        return getattr(value, name)
    if name in ("size", "itemsize", "nbytes"):
        size = integers.product(value.shape)
        return size if name == "size" else integers.mul(size if name == "nbytes" else 1, value.dtype.itemsize)
    if name in _AS_FUNCTIONS:
        return functools.partial(call, getattr(np, name), value)
    if name in _METHODS and not (value.is_known and name in ("item", "view")):
        return functools.partial(_METHODS[name], value)
    if is_attribute(value, name):
        return get_item(value, name)
    if value.is_known:
        return known.adopted(getattr(value.constant(""), name))
    getattr(value.python_type, name)
    return lacking(name, "of records, times or strings")


def is_attribute(value: Encoded, name: str) -> bool:
    return value.dtype.type is np.record and name in (value.dtype.names or ()) and not hasattr(value.python_type, name)
