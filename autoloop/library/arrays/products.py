"""Dot products and their kin."""

from __future__ import annotations

import string
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.library.arrays import ufuncs
from autoloop.library.arrays.shaping import maybe_view
from autoloop.library.table import implements, lacking, xp
from autoloop.tracing.context import current
from autoloop.values import integers, operands, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array, result
from autoloop.values.checks import raise_when
from autoloop.values.traced import Kind, origins_of
from autoloop.values.windows import Padded

_MISMATCH = "shapes not aligned: a dimension of size {} meets one of size {}"


def _contracted(a: Any, b: Any) -> tuple[Any, Any, Padded, Padded]:
    """Both operands, with one dtype and zeros outside the axis that is summed over."""
    x, y = operands.load(a), operands.load(b)
    if not (x.extents and y.extents):
        raise ValueError("matmul: an input operand does not have enough dimensions")
    dtype = raws.canonical(np.result_type(x.data.dtype, y.data.dtype))
    i, j = len(x.extents) - 1, max(len(y.extents) - 2, 0)
    # Moving the smaller operand is cheaper, unless its bound would be lost.
    if x.data.size < y.data.size and x.extents[i].bound >= y.extents[j].bound:
        x = windows.matched(x, i, y.extents[j], ValueError, _MISMATCH)
    else:
        y = windows.matched(y, j, x.extents[i], ValueError, _MISMATCH)
    everywhere = current().differentiable
    left = x._replace(data=raws.cast(x.data, dtype)).filled(0, None if everywhere else [i])
    right = y._replace(data=raws.cast(y.data, dtype)).filled(0, None if everywhere else [j])
    return left, right, x, y


@implements(np.linalg.matmul)
def matmul(a: Any, b: Any) -> Any:
    left, right, x, y = _contracted(a, b)
    batch: tuple[windows.Extent, ...] = ()
    if len(x.extents) > 2 and len(y.extents) > 2:
        if any(not extent.is_full for extent in (*x.extents[:-2], *y.extents[:-2])):
            lacking(np.matmul, "of stacks whose number of matrices varies")
        batch = tuple(map(windows.full, lax.broadcast_shapes(left.shape[:-2], right.shape[:-2])))
    else:
        batch = x.extents[:-2] + y.extents[:-2]
    extents = (*batch, *x.extents[-2:-1], *y.extents[-1:][: len(y.extents) - 1])
    return result(Padded(jnp.matmul(left, right, precision="highest"), extents), Kind.NUMPY, origins_of(a, b))


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = operands.as_array(a), operands.as_array(b)
    if not (a.ndim and b.ndim):
        return ufuncs.call(np.multiply, a, b, out=out)
    left, right, x, y = _contracted(a, b)
    extents = (*x.extents[:-1], *y.extents[:-2], *y.extents[-1:][: b.ndim - 1])
    value = result(Padded(jnp.dot(left, right, precision="highest"), extents), Kind.NUMPY, origins_of(a, b))
    if out is not None and (out.dtype, out.ndim) != (value.dtype, value.ndim):
        raise ValueError("output array is not acceptable (must have the right datatype and number of dimensions)")
    return ufuncs.store(np.dot, value, out)


@implements(np.vdot)
def _vdot(a: Any, b: Any) -> Any:
    return dot(xp.ravel(a).conj(), xp.ravel(b))


@implements(np.inner)
def _inner(a: Any, b: Any) -> Any:
    b = operands.as_array(b)
    return dot(a, xp.swapaxes(b, -1, -2) if b.ndim > 1 else b)


@implements(np.outer, np.linalg.outer)
def _outer(a: Any, b: Any, out: Any = None) -> Any:
    return ufuncs.call(np.multiply, xp.ravel(a)[:, None], xp.ravel(b), out=out)


@implements(np.linalg.vecdot)
def _vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Any:
    return _einsum("...i,...i", xp.moveaxis(x1, axis, -1).conj(), xp.moveaxis(x2, axis, -1))


ufuncs.GENERALISED.update(
    {
        np.matmul: matmul,
        np.vecdot: _vecdot,
        np.matvec: lambda a, x: matmul(a, operands.as_array(x)[..., None])[..., 0],
        np.vecmat: lambda x, a: matmul(operands.as_array(x).conj()[..., None, :], a)[..., 0, :],
    }
)


@implements(np.einsum)
def _einsum(subscripts: object, *arrays: Any, out: Any = None, dtype: Any = None, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        lacking(np.einsum, "with lists of axes")
    arrays = tuple(map(operands.as_array, arrays))
    # NumPy raises for wrong subscripts, and gives the dtype.
    dtype = np.einsum(subscripts, *(np.ones((1,) * a.ndim, a.dtype) for a in arrays), dtype=dtype).dtype
    terms, output = _spelled_out(subscripts, [a.ndim for a in arrays])
    contents = [operands.load(a, dtype) for a in arrays]
    extents: dict[str, windows.Extent] = {}
    for k, term in enumerate(terms):
        for axis, label in enumerate(term):
            if windows.is_one(extents.setdefault(label, contents[k].extents[axis])):
                extents[label] = contents[k].extents[axis]
            elif not windows.is_one(contents[k].extents[axis]):
                contents[k] = windows.matched(contents[k], axis, extents[label], ValueError, _MISMATCH)
    data = jnp.einsum(f"{','.join(terms)}->{output}", *(each.filled(0) for each in contents), precision="highest")
    padded = Padded(raws.cast(data, dtype), tuple(extents[label] for label in output))
    if len(arrays) == 1 and output and set(output) == set(terms[0]) and out is None:
        return maybe_view(arrays[0], padded)
    return ufuncs.store(np.einsum, result(padded, Kind.NUMPY, origins_of(arrays), None), out, casting="safe")


def _spelled_out(subscripts: str, ndims: list[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with a letter for each axis that `...` stands for."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    counts = [ndim - len(term.replace("...", "")) for term, ndim in zip(inputs.split(","), ndims)]
    batch = spare[: max(counts)]
    terms = [term.replace("...", batch[len(batch) - count :]) for term, count in zip(inputs.split(","), counts)]
    if not arrow:
        output = "..." + "".join(sorted(label for label in inputs if label.isalpha() and inputs.count(label) == 1))
    return terms, output.replace("...", batch)


@implements(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    a, b = operands.as_array(a), operands.as_array(b)
    ours, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    left, right = list(string.ascii_lowercase[: a.ndim]), list(string.ascii_uppercase[: b.ndim])
    for i, j in zip(ours, theirs, strict=True):
        raise_when(integers.differ(a.shape[i], b.shape[j]), ValueError, "shape-mismatch for sum")
        right[j] = left[i]
    output = [label for label in left + right if (label in left) != (label in right)]
    return xp.asarray(_einsum(f"{''.join(left)},{''.join(right)}->{''.join(output)}", a, b), order="C")


@implements(np.trace)
def _trace(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    a = operands.as_array(a)
    # The diagonal of a window would keep its array from being written.
    return xp.sum(xp.diagonal(a.copy() if a.is_window else a, offset, axis1, axis2), -1, dtype)


implements(np.linalg.trace)(lambda x, *, offset=0, dtype=None: _trace(x, offset, -2, -1, dtype))


@implements(np.cross, np.linalg.cross)
def _cross(a: Any, b: Any, *, axis: int | None = -1) -> Any:
    axis = -1 if axis is None else axis
    a, b = xp.moveaxis(a, axis, -1), xp.moveaxis(b, axis, -1)
    sizes = {a.shape[-1].__index__(), b.shape[-1].__index__()}
    if sizes != {3}:
        # Whether vectors of two items are still allowed depends on NumPy's version.
        np.cross(np.ones(a.bounds[-1]), np.ones(b.bounds[-1]))
        if sizes == {2}:
            return xp.asarray(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])
        lacking(np.cross, "of vectors that differ in length")
    return xp.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], axis)
