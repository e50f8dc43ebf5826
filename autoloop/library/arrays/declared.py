"""What the borrowed functions take and return, from the types and shapes of their arguments alone.

Running the real function on made-up data would tell the same, but a library may fail or corrupt memory on such data.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

Arguments = dict[str, Any]
_DOUBLE = np.dtype(np.float64)
_NOT_OPERANDS = frozenset({"rcond", "rtol", "tol", "n", "N", "m", "d", "s", "deg", "axes", "axis", "discont"})


def _inexact(*dtypes: np.dtype) -> np.dtype:
    return np.result_type(*(dtype if dtype.kind in "fc" else _DOUBLE for dtype in dtypes))


def _numpy_linalg(*dtypes: np.dtype) -> np.dtype:
    if np.float16 in dtypes:
        raise TypeError("array type float16 is unsupported in linalg")
    return _inexact(*dtypes)


def _lapack(*dtypes: np.dtype) -> np.dtype:
    return np.result_type(np.float32, *dtypes)


def _double(*dtypes: np.dtype) -> np.dtype:
    return np.result_type(_DOUBLE, *dtypes)


def _with_index(*dtypes: np.dtype) -> np.dtype:
    return np.result_type(np.intp, *dtypes)


_BY_MODULE: dict[str, Callable[..., np.dtype]] = {
    "numpy": np.result_type,
    "numpy.linalg": _numpy_linalg,
    "numpy.fft": _inexact,
    "scipy.linalg": _lapack,
}
_BY_NAME: dict[str, Callable[..., np.dtype]] = {
    "numpy.i0": _inexact,
    "numpy.polyder": _with_index,
    "numpy.polyfit": _double,
    "numpy.polyint": _double,
    "numpy.vander": _with_index,
    "numpy.linalg.multi_dot": np.result_type,
    "numpy.fft.fftshift": np.result_type,
    "numpy.fft.ifftshift": np.result_type,
    "scipy.linalg.block_diag": np.result_type,
    "scipy.linalg.det": _double,
    "scipy.linalg.expm": lambda dtype: _lapack(_inexact(dtype)),
    "scipy.linalg.solve": lambda *dtypes: _lapack(_inexact(*dtypes)),
    "scipy.linalg.toeplitz": np.result_type,
}
_INTEGER_RESULTS: dict[str, np.dtype] = {
    "matrix_rank": np.dtype(np.intp),
    "lstsq": np.dtype(np.int32),
    "lu_factor": np.dtype(np.int32),
}
_SQUARE = frozenset(
    "cho_factor cho_solve cholesky det eigh eigvalsh expm inv matrix_power slogdet solve solve_triangular".split()  # noqa: SIM905
)
_MATRICES = _SQUARE | {"cond", "lstsq", "lu", "lu_factor", "lu_solve", "pinv", "qr", "svd", "svdvals"}
_SYSTEMS = frozenset({"cho_solve", "lstsq", "lu_solve", "solve", "solve_triangular"})


def bind(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Arguments:
    """Raises `TypeError` for an argument that only JAX's function takes."""
    return dict(inspect.signature(function).bind(*args, **kwargs).arguments)


def _is_array(value: object) -> bool:
    return isinstance(value, (jax.Array, np.ndarray, np.generic))


def _operands(name: str, arguments: Arguments) -> list[Any]:
    given = [value for key, value in arguments.items() if key not in _NOT_OPERANDS]
    if name in ("cho_solve", "lu_solve"):
        given[0] = given[0][0]
    first, *rest = (jax.tree.leaves(value) for value in given)
    others = (leaf for leaves in rest for leaf in leaves if _is_array(leaf) or name in ("kron", "polyadd", "polysub"))
    return [leaf if _is_array(leaf) else np.asarray(leaf) for leaf in (*first, *others)]


def check_shapes(module: str, name: str, arguments: Arguments) -> None:
    if name not in _MATRICES:
        return
    matrix, *others = _operands(name, arguments)
    is_numpy = module == "numpy.linalg"
    error = np.linalg.LinAlgError if is_numpy else ValueError
    if matrix.ndim < 2 and (is_numpy or matrix.size > 1):
        raise error(f"{matrix.ndim}-dimensional array given. Array must be at least two-dimensional")
    if name in _SQUARE and matrix.ndim > 1 and matrix.shape[-1] != matrix.shape[-2]:
        raise (np.linalg.LinAlgError if name == "expm" else error)("Last 2 dimensions of the array must be square")
    if name in _SYSTEMS and others and matrix.ndim == 2 and 0 < others[0].ndim <= 2 and len(others[0]) != len(matrix):
        raise (error if name == "lstsq" else ValueError)(f"Incompatible shapes {matrix.shape} and {others[0].shape}")


def working_dtype(module: str, name: str, arguments: Arguments) -> np.dtype:
    """The type that the real function computes in."""
    if module == "scipy.special":
        return _DOUBLE
    dtypes = [np.dtype(operand.dtype) for operand in _operands(name, arguments)]
    if name == "matrix_power" and not (isinstance(power := arguments["n"], (int, np.integer)) and power < 0):
        return dtypes[0]
    if name == "unwrap":
        period = arguments.get("period", 1.0)
        is_weak = isinstance(period, jax.Array) and jax.typeof(period).weak_type
        return np.result_type(dtypes[0], period.dtype.type(0).item() if is_weak else getattr(period, "dtype", period))
    return _BY_NAME.get(f"{module}.{name}", _BY_MODULE[module])(*dtypes)


def result_dtype(name: str, working: np.dtype, found: np.dtype) -> np.dtype:
    """JAX's result has the right kind, `found`, and `working` gives it its width."""
    if working.kind in "biu":
        return working
    if found.kind in "biu":
        return _INTEGER_RESULTS.get(name, found)
    real = np.finfo(_inexact(working)).dtype
    return np.result_type(real, np.complex64) if found.kind == "c" else real


@functools.cache
def _named_results() -> dict[tuple[str, ...], Any]:
    module = inspect.getmodule(inspect.unwrap(np.linalg.eigh))
    classes = (each for each in vars(module).values() if isinstance(each, type) and issubclass(each, tuple))
    return {cls._fields: cls for cls in classes if hasattr(cls, "_fields")}


def packed(module: str, results: object) -> Any:
    """Several results in the tuple that the real function gives them in."""
    if not isinstance(results, (tuple, list)):
        return results
    named = _named_results().get(getattr(results, "_fields", ())) if module == "numpy.linalg" else None
    return named(*results) if named else tuple(results)
