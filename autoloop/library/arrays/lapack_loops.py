"""The gufuncs behind `numpy.linalg`. Native code calls them without Python, which matters for small matrices."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg

from autoloop.library.arrays.declared import Arguments


def find(function: Any, arguments: Arguments) -> np.ufunc | None:
    """The gufunc that the function would hand these arguments to as they are, if there is one."""
    arrays = [arguments[key] for key in ("a", "b", "x") if key in arguments]
    if not (arguments.keys() & {"a", "x"}) or any(
        not getattr(each, "size", 0) or each.dtype != arrays[0].dtype for each in arrays
    ):
        return None
    name = _name(function, arguments) if arrays[0].dtype.char in "dD" else None
    return getattr(_umath_linalg, name, None) if name else None


def _solver(a: Any, b: Any) -> str | None:
    return "solve1" if (a.ndim, b.ndim) == (2, 1) else "solve" if a.shape[:-1] == b.shape[:-1] else None


def _for_scipy(name: str, arguments: Arguments) -> str | None:
    """SciPy calls the same routines of LAPACK, in a copy of its own."""
    if "a" not in arguments or arguments["a"].ndim != 2:
        return None
    if name in ("cholesky", "cho_factor"):
        return "cholesky_lo" if arguments.get("lower") else "cholesky_up"
    if not arguments.keys() <= {"a", "b", "check_finite"}:
        return None
    return _solver(arguments["a"], arguments["b"]) if name == "solve" else name if name in ("inv", "det") else None


def _name(function: Any, arguments: Arguments) -> str | None:
    linalg, option = np.linalg, arguments.get
    if function.__module__.startswith("scipy.linalg"):
        return _for_scipy(function.__name__, arguments)
    if function in (linalg.inv, linalg.det, linalg.slogdet):
        return function.__name__
    if function is linalg.solve:
        return _solver(arguments["a"], arguments["b"])
    if function is linalg.cholesky:
        return "cholesky_up" if option("upper") else "cholesky_lo"
    if function in (linalg.eigh, linalg.eigvalsh):
        return f"{function.__name__}_{'up' if option('UPLO') in ('U', 'u') else 'lo'}"
    if function is linalg.svd and not option("hermitian"):
        return "svd" if not option("compute_uv", True) else "svd_f" if option("full_matrices", True) else "svd_s"
    return "svd" if function is linalg.svdvals else None
