"""Dot products and their kin."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from autoloop.library.arrays import ufuncs
from autoloop.library.table import call, implements
from autoloop.tracing.context import current
from autoloop.values import operands, windows
from autoloop.values import raw as raws
from autoloop.values.array import result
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
            operands.as_array(a).data(), operands.as_array(b).data()
        batch = tuple(map(windows.full, np.broadcast_shapes(left.shape[:-2], right.shape[:-2])))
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
    return value if out is None else ufuncs.call(np.positive, value, out=out, casting="no")


@implements(np.vdot)
def _vdot(a: Any, b: Any) -> Any:
    return dot(call(np.conj, call(np.ravel, a)), call(np.ravel, b))


@implements(np.inner)
def _inner(a: Any, b: Any) -> Any:
    b = operands.as_array(b)
    return dot(a, call(np.swapaxes, b, -1, -2) if b.ndim > 1 else b)


@implements(np.outer)
def _outer(a: Any, b: Any, out: Any = None) -> Any:
    return ufuncs.call(np.multiply, call(np.ravel, a)[:, None], call(np.ravel, b), out=out)
