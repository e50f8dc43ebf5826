"""Functions of NumPy and SciPy that JAX has under the same name. `declared` says which dtypes they return."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from autoloop.library import known
from autoloop.library.arrays import declared, padded_systems, scipy_rules
from autoloop.library.table import binds, enter, implements, lacking, name_of
from autoloop.tracing import failures
from autoloop.tracing.signals import need_constant, reraise_swallowed
from autoloop.values import operands
from autoloop.values import raw as raws
from autoloop.values.array import Array, common_layout, result
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, Traced, origins_of

NAMES = {
    "numpy": "block i0 kron polyadd polyder polyfit polyint polymul polysub unwrap vander",
    "numpy.linalg": """
        cholesky cond det eigh eigvalsh inv lstsq matrix_power matrix_rank multi_dot pinv qr slogdet solve svd svdvals
    """,
    "numpy.fft": "fft fft2 fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn rfft rfft2 rfftn",
    "scipy.special": "factorial multigammaln polygamma",
    "scipy.linalg": """
        block_diag cho_factor cho_solve cholesky det eigh expm inv lu lu_factor lu_solve qr solve solve_triangular svd
        toeplitz
    """,
}
# JAX gives NaN or infinity where these raise.
_FAILURES = {
    "inv": "Singular matrix",
    "solve": "Singular matrix",
    "solve_triangular": "singular matrix",
    "cholesky": "Matrix is not positive definite",
    "cho_factor": "Matrix is not positive definite",
}
_KEEP_INTEGERS = ("lu_solve", "polygamma")
_TAKE_LISTS_OF_ARRAYS = ("block", "multi_dot", "cho_solve", "lu_solve")


def _cholesky(a: Raw, *, upper: bool = False) -> Raw:
    """JAX would read the lower triangle for either factor."""
    lower = jnp.linalg.cholesky(a.conj().mT if upper else a, symmetrize_input=False)
    return lower.conj().mT if upper else lower


def _scipy_eigh(a: Raw, *, lower: bool = True, eigvals_only: bool = False, check_finite: bool = True) -> Any:
    values, vectors = jnp.linalg.eigh(a, "L" if lower else "U", symmetrize_input=False)
    return values if eigvals_only else (values, vectors)


_TWINS: dict[str, Callable[..., Any]] = {
    "numpy.linalg.cholesky": _cholesky,
    "numpy.linalg.eigh": functools.partial(jnp.linalg.eigh, symmetrize_input=False),
    "numpy.linalg.eigvalsh": functools.partial(jnp.linalg.eigvalsh, symmetrize_input=False),
    "scipy.linalg.eigh": _scipy_eigh,
}


@functools.cache
def load(module_name: str) -> None:
    """SciPy is optional, so its rules are made when one of its functions is first called."""
    ours, theirs = importlib.import_module(module_name), importlib.import_module(f"jax.{module_name}")
    for name in NAMES[module_name].split():
        function, twin = getattr(ours, name), _TWINS.get(f"{module_name}.{name}") or getattr(theirs, name)
        implements(function)(functools.partial(_apply, module_name, name, function, twin))
    enter({getattr(ours, name): rule for name, rule in scipy_rules.RULES.get(module_name, {}).items()})


def _apply(module: str, name: str, function: Any, twin: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if kwargs.pop("out", None) is not None or any(kwargs[key] for key in kwargs if key.startswith("overwrite")):
        lacking(function, "with its result in place")
    if padded_systems.applies(function, args) and binds(rule := padded_systems.RULES[function], args, kwargs):
        return rule(*args, **kwargs)
    origins, layout = origins_of(args, kwargs), "C" if common_layout(*args) == "C" else None
    plain_args = tuple(_bare(each, name) for each in args)
    plain_kwargs = {key: _bare(each, name) for key, each in kwargs.items()}
    arguments = declared.bind(function, plain_args, plain_kwargs)
    declared.check_shapes(module, name, arguments)
    working = declared.working_dtype(module, name, arguments)
    if _checks_finite(function, kwargs):
        for array in filter(lambda each: isinstance(each, Array), args):
            scipy_rules.require_finite(array)
    if name not in _KEEP_INTEGERS:
        plain_args = _widened(plain_args, working)
    value = _run_twin(function, functools.partial(twin, *plain_args, **plain_kwargs), (args, kwargs))
    leaves, structure = jax.tree.flatten(value)
    if name == "lstsq":
        leaves[1] = _residuals(leaves, plain_args[0], origins)
    if name in _FAILURES:
        finite = [jnp.isfinite(each).all() for each in jax.tree.leaves(plain_args) if hasattr(each, "dtype")]
        failed = jnp.all(jnp.stack(finite)) & ~jnp.isfinite(leaves[0]).all()
        failures.check(failed, origins, np.linalg.LinAlgError, _FAILURES[name])
    made = [
        result(raws.cast(leaf, declared.result_dtype(name, working, leaf.dtype)), Kind.NUMPY, origins, layout)
        if isinstance(leaf, jax.Array)
        else leaf
        for leaf in leaves
    ]
    return declared.packed(module, jax.tree.unflatten(structure, made))


def _checks_finite(function: Any, kwargs: dict[str, Any]) -> bool:
    return "check_finite" in inspect.signature(function).parameters and kwargs.get("check_finite", True)


def _run_twin(function: Any, run: Callable[[], Any], given: Any) -> Any:
    try:
        return run()
    except Exception as error:
        reraise_swallowed()
        scalars = [each for each in jax.tree.leaves(given) if isinstance(each, Scalar)]
        if scalars and (isinstance(error, jax.errors.JAXTypeError) or "race" in str(error) or "hashable" in str(error)):
            need_constant(origins_of(scalars), f"where `{name_of(function)}` needs a constant")
        lacking(function, "with these arguments")


def _residuals(leaves: list[Any], matrix: Any, origins: Any) -> Array:
    """NumPy gives none unless the system is overdetermined and of full rank."""
    rows, columns = matrix.shape
    count = Scalar((leaves[2] == columns) & (rows > columns), Kind.PYTHON, origins) * leaves[1].size
    return Array.of(leaves[1].reshape(-1), Kind.NUMPY, origins)[:count]


def _bare(value: Any, name: str) -> Any:
    """An argument as JAX takes it."""
    if isinstance(value, Array):
        return value.data(f"as the shape of an argument of `{name}`")
    if isinstance(value, Scalar):
        return raws.weakly_typed(value.raw) if value.kind is Kind.PYTHON else value.raw
    if isinstance(value, Traced):
        return value.constant(f"as an argument of `{name}`")
    if type(value) is list and name not in _TAKE_LISTS_OF_ARRAYS and not ("fft" in name and known.is_known(value)):
        return _bare(operands.as_array(value), name)
    return type(value)(_bare(each, name) for each in value) if type(value) in (list, tuple) else value


def _widened(args: Any, dtype: np.dtype) -> Any:
    """JAX would compute in a narrower type than NumPy returns."""
    real = np.finfo(dtype).dtype if dtype.kind == "c" else dtype

    def widen(value: Any) -> Any:
        if not isinstance(value, (jax.Array, np.ndarray)) or (not value.ndim and value.dtype.kind in "biu"):
            return value
        would_truncate = dtype.kind not in "fc" and value.dtype.kind == "f"
        return value if would_truncate else raws.cast(value, np.promote_types(value.dtype, real))

    return jax.tree.map(widen, args)


load("numpy")
load("numpy.linalg")
load("numpy.fft")
