"""Functions of NumPy and SciPy that JAX has under the same name. NumPy itself says which dtypes they return."""

from __future__ import annotations

import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from autoloop.library import known
from autoloop.library.arrays import ufuncs
from autoloop.library.table import RULES, Rule, name_of
from autoloop.tracing import failures
from autoloop.tracing.signals import need_constant, refuse, reraise_swallowed
from autoloop.values import operands
from autoloop.values import raw as raws
from autoloop.values.array import Array, common_layout, result
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, Traced, origins_of

NAMES = {
    "numpy": """
        angle block convolve corrcoef correlate cov cross delete digitize ediff1d einsum gradient insert interp iscomplex
        isneginf isposinf isreal kron lexsort meshgrid nan_to_num nanmedian nanpercentile nanquantile pad polyadd polyder
        polyfit polyint polyval repeat resize roll sinc tensordot tile trace trapezoid tril triu unwrap vander
    """,
    "numpy.linalg": "cholesky cond det eigh eigvalsh inv matrix_power matrix_rank multi_dot pinv qr slogdet solve svd svdvals lstsq",
    "numpy.fft": "fft fft2 fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn rfft rfft2 rfftn",
    "scipy.special": "factorial log_softmax logsumexp multigammaln polygamma softmax",
    "scipy.linalg": """
        block_diag cho_solve cho_factor cholesky det eigh expm inv lu lu_factor lu_solve qr solve solve_triangular svd toeplitz
    """,
}
_FIXED_OPTIONS: dict[str, dict[str, Any]] = {
    "numpy.linalg.cholesky": {"symmetrize_input": False},
    "numpy.linalg.eigh": {"symmetrize_input": False},
    "numpy.linalg.eigvalsh": {"symmetrize_input": False},
    "numpy.einsum": {"precision": "highest"},
    "numpy.tensordot": {"precision": "highest"},
}
# JAX gives NaN or infinity where these raise.
_FAILURES = {
    "inv": "Singular matrix",
    "solve": "Singular matrix",
    "solve_triangular": "singular matrix",
    "cholesky": "Matrix is not positive definite",
    "cho_factor": "Matrix is not positive definite",
}
_KEEP_INTEGERS = {
    "delete",
    "insert",
    "repeat",
    "roll",
    "pad",
    "resize",
    "tile",
    "tril",
    "triu",
    "trace",
    "lu_solve",
    "polygamma",
    "meshgrid",
}
_NEEDS_KNOWN = {"delete": 1, "insert": 1, "repeat": 1}
_PROBE_SIZE = 4096


@functools.cache
def load(module_name: str) -> None:
    """SciPy is optional, so its rules are made when one of its functions is first called."""
    ours, theirs = importlib.import_module(module_name), importlib.import_module(f"jax.{module_name}")
    for name in NAMES[module_name].split():
        function, twin = getattr(ours, name), getattr(theirs, name)
        fixed = _FIXED_OPTIONS.get(f"{module_name}.{name}", {})
        RULES[function] = Rule(functools.partial(_apply, name, function, functools.partial(twin, **fixed)))


def _apply(name: str, function: Any, twin: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if name in _NEEDS_KNOWN and not known.is_known(args[1:2] or kwargs):
        need_constant(origins_of(args[1:2] or kwargs), f"to decide the shape of `{name_of(function)}`'s result")
    if kwargs.pop("out", None) is not None or kwargs.get("copy") is False:
        ufuncs.lacking(function, f"{name_of(function)} with its result in place")
    origins, layout = origins_of(args, kwargs), "C" if common_layout(*args) == "C" and name != "einsum" else None
    plain_args, plain_kwargs = _bare((args, kwargs), name)
    expected = _probe(function, plain_args, plain_kwargs)
    if expected is not None and name not in _KEEP_INTEGERS:
        plain_args = _widened(plain_args, jax.tree.leaves(expected)[0].dtype)
    try:
        value = twin(*plain_args, **plain_kwargs)
    except Exception as error:
        reraise_swallowed()
        scalars = [each for each in jax.tree.leaves((args, kwargs)) if isinstance(each, Scalar)]
        if scalars and (isinstance(error, jax.errors.JAXTypeError) or "race" in str(error) or "hashable" in str(error)):
            need_constant(origins_of(scalars), f"where `{name_of(function)}` needs a constant")
        refuse(
            f"`{name_of(function)}` cannot be compiled with these arguments: {str(error).splitlines()[0]}",
            "Call it outside the function.",
        )
    leaves, structure = jax.tree.flatten(value)
    if name == "lstsq":
        leaves[1] = _residuals(leaves, plain_args[0], origins)
    if name in _FAILURES:
        finite = [jnp.isfinite(each).all() for each in jax.tree.leaves(plain_args) if hasattr(each, "dtype")]
        failures.check(
            jnp.all(jnp.stack(finite)) & ~jnp.isfinite(leaves[0]).all(), origins, np.linalg.LinAlgError, _FAILURES[name]
        )
    if expected is not None and len(examples := jax.tree.leaves(expected)) == len(leaves):
        structure = jax.tree.structure(expected)
        leaves = [
            raws.cast(x, np.asarray(like).dtype) if isinstance(x, jax.Array) else x for x, like in zip(leaves, examples)
        ]
    return structure.unflatten(
        [result(x, Kind.NUMPY, origins, layout) if isinstance(x, jax.Array) else x for x in leaves]
    )


def _residuals(leaves: list[Any], matrix: Any, origins: Any) -> Array:
    """NumPy gives none unless the system is overdetermined and of full rank."""
    rows, columns = matrix.shape
    count = Scalar((leaves[2] == columns) & (rows > columns), Kind.PYTHON, origins) * leaves[1].size
    return Array.of(leaves[1].reshape(-1), Kind.NUMPY, origins)[:count]


def _bare(value: Any, name: str, depth: int = 0) -> Any:
    if isinstance(value, Array):
        return value.data(f"as the shape of an argument of `{name}`")
    if isinstance(value, Scalar):
        return raws.weakly_typed(value.raw) if value.kind is Kind.PYTHON else value.raw
    if isinstance(value, Traced):
        return value.constant(f"as an argument of `{name}`")
    if isinstance(value, dict):
        return {key: _bare(each, name, depth + 1) for key, each in value.items()}
    is_sequence_of_arrays = name in (
        "block",
        "multi_dot",
        "lexsort",
        "cho_solve",
        "lu_solve",
        "tensordot",
        "pad",
        "tile",
        "resize",
    )
    if (
        type(value) is list
        and not is_sequence_of_arrays
        and (depth == 2 and name != "roll" or operands.holds_traced(value))
    ):
        return operands.as_array(value).data()
    return type(value)(_bare(each, name, depth + 1) for each in value) if type(value) in (list, tuple) else value


def _probe(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """NumPy's result on harmless values, or `None`. Large arrays are shrunk, and then its errors mean nothing."""
    arrays = [each for each in jax.tree.leaves((args, kwargs)) if isinstance(each, (jax.Array, np.ndarray))]
    shrunk = any(each.size > _PROBE_SIZE for each in arrays)

    def stand_in(value: Any) -> Any:
        if not isinstance(value, jax.Array) and not (shrunk and isinstance(value, np.ndarray)):
            return value
        shape = tuple(min(size, 4) for size in value.shape) if shrunk else value.shape
        data = (
            np.eye(*shape[-2:]) + np.zeros(shape) if len(shape) > 1 else np.arange(1, np.prod(shape) + 1).reshape(shape)
        )
        data = data.astype(value.dtype)
        return data.item() if not shape and jax.typeof(value).weak_type else data

    try:
        with warnings.catch_warnings(action="ignore"):
            probe_args, probe_kwargs = jax.tree.map(stand_in, (args, kwargs))
            return jax.tree.map(np.asarray, function(*probe_args, **probe_kwargs))
    except (ValueError, TypeError, IndexError):
        if shrunk or any(isinstance(each, jax.Array) and not each.ndim for each in arrays):
            return None
        raise


def _widened(args: Any, dtype: np.dtype) -> Any:
    """JAX would compute in a narrower type than NumPy returns."""
    real = np.finfo(dtype).dtype if dtype.kind == "c" else dtype

    def widen(value: Any) -> Any:
        if not isinstance(value, (jax.Array, np.ndarray)) or (not value.ndim and value.dtype.kind in "biu"):
            return value
        return (
            raws.cast(value, np.promote_types(value.dtype, real))
            if dtype.kind in "fc" or value.dtype.kind != "f"
            else value
        )

    return jax.tree.map(widen, args)


for _module in ("numpy", "numpy.linalg", "numpy.fft"):
    load(_module)
