"""Linear algebra on windows. Padding that leaves the answer alone takes the place of what lies outside."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from autoloop.library.table import call, xp
from autoloop.tracing.context import current
from autoloop.tracing.origins import only_inputs
from autoloop.values import crops, integers
from autoloop.values.array import Array
from autoloop.values.checks import raise_when
from autoloop.values.operands import as_array
from autoloop.values.traced import Kind, origins_of

# Padding adds singular values of zero, where the derivative is NaN.
_BY_SVD = (np.linalg.lstsq, np.linalg.pinv, np.polyfit)


def applies(function: Any, values: Any) -> bool:
    """A size that the arguments alone decide is better made a constant."""
    if function not in RULES or crops.are_possible() or (function in _BY_SVD and current().differentiable):
        return False
    shapes = [value.shape for value in values if isinstance(value, Array) and value.is_window]
    return bool(shapes) and not only_inputs(origins_of(shapes)) and all(len(shape) <= 2 for shape in shapes)


def _padded(a: Array, *sizes: int) -> Array:
    """With zeros after its items, up to `sizes` along the first axes."""
    whole = Array.of(a.load().leading().filled(0), Kind.NUMPY, a.origins)[tuple(map(slice, sizes))]
    return xp.pad(whole, [(0, size - bound) for size, bound in zip((*sizes, *a.bounds[len(sizes) :]), whole.bounds)])


def _square(a: Array) -> Array:
    """The matrix, and then the identity along the diagonal."""
    if a.ndim != 2:
        a.data()
        raise np.linalg.LinAlgError("Array must be two-dimensional")
    raise_when(integers.differ(*a.shape), np.linalg.LinAlgError, "Last 2 dimensions of the array must be square")
    size = min(a.bounds)
    return _padded(a, size, size) + xp.diag(xp.arange(size) >= a.shape[0])


def _cut(a: Array, *shape: Any) -> Array:
    return a[tuple(map(slice, shape))].copy()


def _solve(a: Any, b: Any) -> Array:
    a, b = as_array(a), as_array(b)
    square = _square(a)
    raise_when(integers.differ(a.shape[0], b.shape[0]), ValueError, "solve: the shapes of the operands do not match")
    return _cut(call(np.linalg.solve, square, _padded(b, square.bounds[0])), *b.shape)


def _lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    """Zero rows change nothing, and zero columns get zeros in the solution of least norm."""
    a, b = as_array(a), as_array(b)
    rows, columns = a.shape
    raise_when(integers.differ(rows, b.shape[0]), np.linalg.LinAlgError, "Incompatible dimensions")
    if rcond is None:
        rcond = np.finfo(np.result_type(a.dtype, b.dtype, 1.0)).eps * xp.maximum(rows, columns)
    solution, _, rank, singular = call(np.linalg.lstsq, _padded(a), _padded(b, a.bounds[0]), rcond)
    solution = _cut(solution, columns, *b.shape[1:])
    residuals = xp.atleast_1d(xp.sum(abs(b - a @ solution) ** 2, 0))
    count = residuals.size * ((rank == columns) & (rows > columns))
    return solution, _cut(residuals, count), rank, _cut(singular, integers.minimum(rows, columns))


def _polyfit(x: Any, y: Any, deg: Any) -> Array:
    x, y = as_array(x) + 0.0, as_array(y) + 0.0
    raise_when(integers.equal(x.size, 0), TypeError, "expected non-empty vector for x")
    raise_when(integers.differ(x.size, y.shape[0]), TypeError, "expected x and y to have same length")
    if (deg := deg.__index__()) < 0:
        raise ValueError("expected deg >= 0")
    powers = xp.stack([x.astype(np.result_type(x.dtype, float)) ** k for k in range(deg, -1, -1)], 1)
    scale = xp.sqrt(xp.sum(powers * powers, 0))
    return (_lstsq(powers / scale, y, np.finfo(x.dtype).eps * x.size)[0].T / scale).T


def _of_square(function: Any, a: Any, **options: Any) -> Any:
    found = call(function, _square(a), **options)
    return _cut(found, *a.shape) if isinstance(found, Array) else found


RULES: dict[Any, Callable[..., Any]] = {
    np.linalg.solve: _solve,
    np.linalg.lstsq: _lstsq,
    np.linalg.pinv: lambda a, rcond=None: _cut(call(np.linalg.pinv, _padded(a), rcond), *a.shape[::-1]),
    np.polyfit: _polyfit,
    **{
        function: functools.partial(_of_square, function)
        for function in (np.linalg.inv, np.linalg.det, np.linalg.slogdet, np.linalg.cholesky)
    },
}
