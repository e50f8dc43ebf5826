"""Functions written with JAX, where JAX's function of the same name means something else than the real one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special
import numpy as np

from autoloop.values import raw as raws
from autoloop.values.raw import Raw

_MOST_SQUARINGS = 64  # JAX's 16 give NaN from a norm of 7e5 on.


def _cholesky(a: Raw, *, upper: bool = False) -> Raw:
    lower = jnp.linalg.cholesky(_mirrored(a, not upper), symmetrize_input=False)
    return lower.conj().mT if upper else lower


def _eigh(a: Raw, UPLO: str = "L", *, function: Callable[..., Any]) -> Any:
    return function(_mirrored(a, UPLO.upper() == "L"), UPLO.upper(), symmetrize_input=False)


def _scipy_cholesky(a: Raw, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Raw:
    return _cholesky(a, upper=not lower)


def _scipy_eigh(a: Raw, *, lower: bool = True, eigvals_only: bool = False, check_finite: bool = True) -> Any:
    values, vectors = jnp.linalg.eigh(_mirrored(a, lower), symmetrize_input=False)
    return values if eigvals_only else (values, vectors)


@jax.custom_jvp
def _det(a: Raw) -> Raw:
    """JAX expands a matrix of up to three rows by cofactors, which cancel."""
    lu, pivots = jax.scipy.linalg.lu_factor(a)
    swaps = jnp.sum(pivots != jnp.arange(pivots.shape[-1]), -1)
    return jnp.prod(jnp.diagonal(lu, 0, -2, -1), -1) * (1 - 2 * (swaps % 2)).astype(a.dtype)


_det.defjvp(lambda primals, tangents: (_det(*primals), jax.jvp(jnp.linalg.det, primals, tangents)[1]))


def _singular_values(a: Raw, hermitian: bool) -> Raw:
    return abs(jnp.linalg.eigvalsh(_mirrored(a), symmetrize_input=False)) if hermitian else jnp.linalg.svdvals(a)


def _matrix_rank(A: Raw, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Raw:
    """JAX takes `rtol` as an absolute bound."""
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    if A.ndim < 2:
        return jnp.any(A != 0).astype(int)
    values = _singular_values(A, hermitian)
    if tol is None:
        tol = values.max(-1, initial=0) * (max(A.shape[-2:]) * np.finfo(values.dtype).eps if rtol is None else rtol)
    return jnp.sum(values > jnp.asarray(tol)[..., None], -1)


_UNSET: Any = object()


def _pinv(a: Raw, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> Raw:
    """JAX's default cut-off is ten times the size times the precision."""
    if rcond is None:
        rcond = 1e-15 if rtol is _UNSET else max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
    return jnp.linalg.pinv(_mirrored(a) if hermitian else a, rtol=rcond, hermitian=hermitian)


def _mirrored(a: Raw, lower: bool = True, image: Callable[[Raw], Raw] = jnp.conj) -> Raw:
    """The whole matrix that one triangle stands for. The derivatives of JAX would read both."""
    return jnp.where(np.tri(a.shape[-1], dtype=bool) if lower else np.tri(a.shape[-1], dtype=bool).T, a, image(a.mT))


def _scipy_solve(
    a: Raw,
    b: Raw,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
) -> Raw:
    """JAX reads both triangles of a matrix that is said to be symmetric."""
    if assume_a in ("sym", "symmetric", "her", "hermitian"):
        a, assume_a = _mirrored(a, lower, jnp.conj if assume_a.startswith("her") else jnp.asarray), None
    return jax.scipy.linalg.solve(a, b, lower, assume_a=assume_a or "gen")


def _cond(x: Raw, p: Any = None) -> Raw:
    """JAX's is NaN for a matrix of zeros."""
    value = jnp.linalg.cond(x, p)
    return jnp.where(jnp.isnan(value) & ~jnp.isnan(x).any((-2, -1)), np.inf, value)


def _expm(A: Raw) -> Raw:
    return jax.scipy.linalg.expm(A, max_squarings=_MOST_SQUARINGS)


def _polyder(p: Any, m: int = 1) -> Any:
    """JAX's goes through floats."""
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


def _toeplitz(c: Raw, r: Raw | None = None) -> Raw:
    """JAX's is a convolution, which spreads a NaN."""
    c, r = jnp.atleast_1d(c), jnp.atleast_1d(jnp.conj(c) if r is None else r)
    below = np.arange(c.shape[-1])[:, None] - np.arange(r.shape[-1])
    return jnp.where(below >= 0, c[..., np.maximum(below, 0)], r[..., np.maximum(-below, 0)])


def _polygamma(n: Any, x: Any) -> Raw:
    """JAX takes a narrow integer as a narrow float, and has NaN at the poles."""
    x = raws.cast(jnp.asarray(x), np.dtype(np.float64))
    at_pole = jnp.where(jnp.asarray(n) % 2 == 1, np.inf, -np.inf)
    value = jnp.where(x == 0, -jnp.copysign(np.inf, x), jax.scipy.special.polygamma(n, x))
    return jnp.where((x <= 0) & (x == jnp.floor(x)) & (n > 0), at_pole, value)


TWINS: dict[str, Callable[..., Any]] = {
    "scipy.linalg.toeplitz": _toeplitz,
    "numpy.polyder": _polyder,
    "numpy.linalg.cholesky": _cholesky,
    "numpy.linalg.cond": _cond,
    "numpy.linalg.det": _det,
    "numpy.linalg.eigh": functools.partial(_eigh, function=jnp.linalg.eigh),
    "numpy.linalg.eigvalsh": functools.partial(_eigh, function=jnp.linalg.eigvalsh),
    "numpy.linalg.matrix_rank": _matrix_rank,
    "numpy.linalg.pinv": _pinv,
    "scipy.linalg.cholesky": _scipy_cholesky,
    "scipy.linalg.det": lambda a, overwrite_a=False, check_finite=True: _det(a),
    "scipy.linalg.eigh": _scipy_eigh,
    "scipy.linalg.expm": _expm,
    "scipy.linalg.solve": _scipy_solve,
    "scipy.special.polygamma": _polygamma,
}
