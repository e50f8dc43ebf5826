"""The form of what a library gave: its containers, dtypes and shapes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from autoloop.ir.cropping import OPEN
from autoloop.staging.containers import encoded, lists
from autoloop.staging.containers.encoded import Encoded
from autoloop.staging.templates.leaves import Aval
from autoloop.tracing.origins import DATA
from autoloop.values import integers
from autoloop.values import raw as raws
from autoloop.values.array import Array, layout_of
from autoloop.values.scalar import PYTHON_NUMBERS, Scalar
from autoloop.values.traced import Kind
from autoloop.values.windows import Padded, Span


class ResultForm(NamedTuple):
    """`extra` is a constant itself, the class of a list's numbers, or an array's layout and whether it is a view."""

    cls: type
    dtype: Any = None
    shape: tuple[int, ...] = ()
    parts: tuple[ResultForm, ...] = ()
    extra: Any = None


def _is_number(cls: type) -> bool:
    return cls in PYTHON_NUMBERS or (issubclass(cls, (np.number, np.bool_)) and raws.is_supported(np.dtype(cls)))


def form_of(value: Any, inputs: Sequence[np.ndarray], leaves: list[Any]) -> ResultForm | None:
    """Adds the value's arrays to `leaves`. `None` if it holds anything else."""
    cls = type(value)
    if value is None or cls is str:
        return ResultForm(cls, extra=value)
    if isinstance(value, (np.ndarray, np.generic)) and encoded.is_encodable(value.dtype):
        columns = (
            each.astype(each.dtype.newbyteorder("=")) if not each.dtype.isnative else each
            for each in encoded.columns_of(np.asarray(value))
        )
        forms = (form_of(each, inputs, leaves) for each in columns)
        return ResultForm(Encoded, parts=tuple(filter(None, forms)), extra=(value.dtype, value.ndim))
    is_numbers = cls is list and len(kinds := set(map(type, value))) == 1 and _is_number(*kinds)
    if cls is np.ndarray or _is_number(cls) or is_numbers:
        leaves.append(array := np.asarray(value))
        if not raws.is_supported(array.dtype) or (int in (cls, *(kinds if is_numbers else ())) and array.dtype != int):
            return None
        if cls is not np.ndarray:
            return ResultForm(cls, array.dtype, array.shape, extra=type(value[0]) if is_numbers else None)
        is_view = any(np.may_share_memory(array, each) for each in inputs)
        return ResultForm(cls, array.dtype, array.shape, extra=(layout_of(array), is_view))
    if cls is list or (isinstance(value, tuple) and not getattr(value, "__dict__", None)):
        parts = [form_of(each, inputs, leaves) for each in value]
        return None if None in parts else ResultForm(cls, parts=tuple(filter(None, parts)))
    return None


def joined(a: ResultForm, b: ResultForm) -> ResultForm | None:
    """The form that holds both, if they differ only in lengths."""
    if (a.cls, str(a.dtype), len(a.shape), len(a.parts)) != (b.cls, str(b.dtype), len(b.shape), len(b.parts)):
        return None
    extra = a.extra
    if a.cls is np.ndarray:
        extra = extra[0] if extra[0] == b.extra[0] else None, extra[1] or b.extra[1]
    parts = list(map(joined, a.parts, b.parts))
    if None in parts or (a.cls is not np.ndarray and a.extra != b.extra):
        return None
    shape = tuple(m if m == n else OPEN for m, n in zip(a.shape, b.shape))
    return ResultForm(a.cls, a.dtype, shape, tuple(filter(None, parts)), extra)


def types_of(form: ResultForm) -> list[Aval]:
    own = [] if form.dtype is None else [(form.shape, form.dtype)]
    return own + [each for part in form.parts for each in types_of(part)]


def traced(form: ResultForm, leaves: Iterator[Any], lengths: Iterator[Any], views: list[Array]) -> Any:
    """Adds to `views` the arrays that are views of an argument in Python."""
    if form.dtype is None:
        parts = [traced(part, leaves, lengths, views) for part in form.parts]
        if form.cls is Encoded:
            return encoded.made(form.extra[0], form.extra[1], parts)
        return (
            parts if form.cls is list else tuple.__new__(form.cls, parts) if issubclass(form.cls, tuple) else form.extra
        )
    data = next(leaves)
    sizes = [integers.bounded(next(lengths), 0, OPEN, DATA) if size >= OPEN else size for size in form.shape]
    if form.cls is list:
        return lists.of_numbers(data, sizes[0], _kind(form.extra), DATA)
    if form.cls is not np.ndarray:
        return Scalar(data, _kind(form.cls), DATA)
    spans = tuple(Span(0, length, bound) for length, bound in zip(sizes, form.shape))
    array = Array.of(Padded(data, spans), Kind.NUMPY, DATA, form.extra[0])
    views += [array] * form.extra[1]
    return array


def _kind(cls: type) -> Kind:
    return Kind.PYTHON if cls in PYTHON_NUMBERS else Kind.NUMPY
