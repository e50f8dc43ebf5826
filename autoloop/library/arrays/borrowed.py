"""Functions of NumPy and SciPy that JAX has under the same name.

Native code calls the real one. Its twin in JAX gives the shapes of the results, and runs under XLA. `declared` says
which dtypes they return.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from autoloop import internals
from autoloop.backends.native.passes import substitution
from autoloop.ir.cropping import OPEN
from autoloop.library import known, real_calls
from autoloop.library.arrays import declared, lapack_loops, padded_systems, scipy_rules, twins
from autoloop.library.table import binds, enter, implements, lacking, name_of, xp
from autoloop.tracing import failures
from autoloop.tracing.origins import Origins
from autoloop.tracing.signals import need_constant, reraise_swallowed
from autoloop.values import crops, operands
from autoloop.values import raw as raws
from autoloop.values.array import Array, common_layout, result
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, Traced, origins_of

NAMES = {
    "numpy": "block i0 kron polyadd polyder polyfit polyint polysub unwrap vander",
    "numpy.linalg": """
        cholesky cond det eigh eigvalsh inv lstsq matrix_power matrix_rank multi_dot pinv qr slogdet solve svd svdvals
    """,
    "numpy.fft": "fft fft2 fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn rfft rfft2 rfftn",
    "scipy.special": "multigammaln polygamma",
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
# These raise on NaN.
_ITERATIVE = ("cond", "lstsq", "matrix_rank", "pinv", "polyfit", "svd", "svdvals")
# These only move items and do arithmetic, which is faster compiled than called.
_COMPILED = frozenset(
    """
    block block_diag fftshift ifftshift kron matrix_power multi_dot multigammaln polyadd polyder polyint polysub
    toeplitz unwrap vander
    """.split()  # noqa: SIM905
)
_KEEP_INTEGERS = ("lu_solve", "polygamma")
_TAKE_LISTS_OF_ARRAYS = ("block", "multi_dot", "cho_solve", "lu_solve")


@functools.cache
def load(module_name: str) -> None:
    """SciPy is optional, so its rules are made when one of its functions is first called."""
    ours, theirs = importlib.import_module(module_name), importlib.import_module(f"jax.{module_name}")
    for name in NAMES[module_name].split():
        function, twin = getattr(ours, name), twins.TWINS.get(f"{module_name}.{name}") or getattr(theirs, name)
        implements(function)(functools.partial(_apply, module_name, name, function, twin))
    enter({getattr(ours, name): rule for name, rule in scipy_rules.RULES.get(module_name, {}).items()})


def _apply(module: str, name: str, function: Any, twin: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if kwargs.pop("out", None) is not None or any(kwargs[key] for key in kwargs if key.startswith("overwrite")):
        lacking(function, "with its result in place")
    if padded_systems.applies(function, args) and binds(rule := padded_systems.RULES[function], args, kwargs):
        return rule(*args, **kwargs)
    origins, layout = origins_of(args, kwargs), "C" if common_layout(*args) == "C" else None
    if crops.are_possible() and any(isinstance(each, Array) and each.is_window for each in args):
        return _on_windows(module, name, function, twin, args, kwargs)
    plain_args = tuple(_bare(each, name) for each in args)
    plain_kwargs = {key: _bare(each, name) for key, each in kwargs.items()}
    arguments = declared.bind(function, plain_args, plain_kwargs)
    declared.check_shapes(module, name, arguments)
    working = declared.working_dtype(module, name, arguments)
    if _checks_finite(function, kwargs):
        for array in filter(lambda each: isinstance(each, Array), args):
            scipy_rules.require_finite(array)
    if name in _FAILURES and not failures.is_caught_at_run_time(np.linalg.LinAlgError):
        failures.refuse_if_caught(np.linalg.LinAlgError, lambda since: origins)
    call = _Call(name, function, twin, working, plain_args, plain_kwargs)
    with _refusing_what_jax_cannot(function, (args, kwargs)):
        if real_calls.are_possible() and not _is_compiled(name, call.operands):
            loop = lapack_loops.find(function, arguments)
            arrays = real_calls.call(name_of(function), call.real, call.portable, call.operands, loop)
        else:
            *arrays, failed = call.portable(*call.operands)
            call.check(failed, origins)
    made = [result(array, Kind.NUMPY, origins, layout) for array in arrays]
    if name == "matrix_rank" and plain_args and np.ndim(plain_args[0]) < 2:
        return made[0].item()
    if name == "lstsq":
        made[1] = _residuals(made[1], made[2], plain_args[0].shape)
    return declared.packed(module, call.with_results(made))


def _on_windows(module: str, name: str, function: Any, twin: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Trying the twin on a few lengths shows which axes of the results depend on them."""
    origins, lengths = origins_of(args, kwargs), origins_of([each.shape for each in args if isinstance(each, Array)])
    plain_kwargs = {key: _bare(each, name) for key, each in kwargs.items()}
    contents = {k: each.load().leading() for k, each in enumerate(args) if isinstance(each, Array)}
    plain_args = tuple(
        raws.lift(contents[k].data) if k in contents else _bare(each, name) for k, each in enumerate(args)
    )
    arguments = declared.bind(function, plain_args, plain_kwargs)
    call = _Call(name, function, twin, declared.working_dtype(module, name, arguments), plain_args, plain_kwargs)
    windows = {id(plain_args[k]): each for k, each in contents.items()}

    def shapes(length: int) -> list[Any] | None:
        def stand_in(operand: Raw) -> Any:
            if (array := windows.get(id(operand))) is None:
                return operand
            return jax.ShapeDtypeStruct([n if isinstance(n, int) else length for n in array.shape], operand.dtype)

        try:
            return jax.eval_shape(lambda *given: call.portable(*given)[:-1], *map(stand_in, call.operands))
        except Exception:
            reraise_swallowed()
            return None

    trials = [found for length in (1, 2, 9) if (found := shapes(length)) is not None]
    is_plain = all(extent.is_cropped or extent.is_full for each in contents.values() for extent in each.extents)
    if len(trials) < 2 or name == "lstsq" or not is_plain:
        crops.need_padding(lengths, f"`{name_of(function)}` needs the length of its argument.")
    if name in _FAILURES and not failures.is_caught_at_run_time(np.linalg.LinAlgError):
        failures.refuse_if_caught(np.linalg.LinAlgError, lambda since: origins)
    types = [
        (
            tuple(sizes[0] if len(set(sizes)) == 1 else OPEN for sizes in zip(*(each.shape for each in same))),
            same[0].dtype,
        )
        for same in zip(*trials)
    ]
    layout = "C" if common_layout(*args) == "C" else None
    loop = lapack_loops.find(function, arguments) if module == "numpy.linalg" else None
    given = list(contents.values())
    arrays = real_calls.by_loop_on_windows(loop, call.real, given, types, origins) if loop else None
    arrays = arrays or real_calls.on_windows(call.real, call.operands, types, lengths)
    return declared.packed(module, call.with_results([result(each, Kind.NUMPY, origins, layout) for each in arrays]))


def _is_compiled(name: str, operands: Sequence[Raw]) -> bool:
    is_small = all(each.ndim <= 2 and max(each.shape, default=0) <= substitution.MAX_ROWS for each in operands)
    if name == "unwrap" and any(each.dtype.kind in "iu" and each.ndim for each in operands):
        return False  # NumPy takes the differences before it converts them.
    return name in _COMPILED or (name in ("cho_solve", "solve_triangular") and is_small)


class _Call:
    """One call, as a function of the arrays among its arguments that gives the arrays among its results."""

    def __init__(
        self, name: str, function: Any, twin: Callable[..., Any], working: np.dtype, args: Any, kwargs: Any
    ) -> None:
        self._name, self._twin, self._working = name, twin, working
        self.operands, self._with_operands = _arrays_in((args, kwargs))
        self._shapes: list[tuple[int, ...]] = []
        are_weak = [jax.typeof(operand).weak_type for operand in self.operands]
        self.real = functools.partial(_really, name, function, self._with_operands, are_weak, self._shapes)

    def portable(self, *arrays: Raw) -> list[Any]:
        """The results, and last whether the real function would raise `LinAlgError`."""
        name, (args, kwargs) = self._name, self._with_operands(arrays)
        args = args if name in _KEEP_INTEGERS else _widened(args, self._working)
        results, self.with_results = _arrays_in(self._twin(*args, **kwargs))
        results = [raws.cast(each, declared.result_dtype(name, self._working, each.dtype)) for each in results]
        self._shapes[:] = [each.shape for each in results]
        if name in _ITERATIVE:
            decomposes = args and (name != "matrix_rank" or np.ndim(args[0]) > 1)
            return [*results, jnp.isnan(args[0]).any() if decomposes else np.False_]
        if name not in _FAILURES:
            return [*results, np.False_]
        finite = [jnp.isfinite(each).all() for each in jax.tree.leaves(args) if hasattr(each, "dtype")]
        return [*results, jnp.all(jnp.stack(finite)) & ~jnp.isfinite(results[0]).all()]

    def check(self, failed: Raw, origins: Origins) -> None:
        if self._name in _FAILURES:
            failures.check(failed, origins, np.linalg.LinAlgError, _FAILURES[self._name])
        elif self._name in _ITERATIVE:
            make = functools.partial(np.linalg.LinAlgError, "SVD did not converge")
            if not failures.thrown(failed, np.linalg.LinAlgError, make):
                failures.check_rarely(failed, make)


def _really(
    name: str, function: Any, with_operands: Any, are_weak: list[bool], shapes: list[Any], *arrays: np.ndarray
) -> list[Any]:
    """It outlives the trace, so it holds nothing traced."""
    args, kwargs = with_operands([array.item() if is_weak else array[()] for array, is_weak in zip(arrays, are_weak)])
    value = function(*args, **kwargs)
    results = list(value[: len(shapes)]) if isinstance(value, tuple) else [value]
    if name == "lstsq" and not results[1].size:
        results[1] = np.zeros(shapes[1])
    return results


def _arrays_in(tree: Any) -> tuple[list[Any], Callable[[Sequence[Any]], Any]]:
    """The arrays, and a function that gives the tree with others in their places."""
    leaves, structure = jax.tree.flatten(tree)
    places = [k for k, leaf in enumerate(leaves) if isinstance(leaf, (jax.Array, np.ndarray))]
    arrays, others = (
        [leaves[k] for k in places],
        [None if k in places else leaf for k, leaf in enumerate(leaves)],
    )

    def replaced(new: Sequence[Any]) -> Any:
        by_place = dict(zip(places, new))
        return jax.tree.unflatten(structure, [by_place.get(k, leaf) for k, leaf in enumerate(others)])

    return arrays, replaced


def _checks_finite(function: Any, kwargs: dict[str, Any]) -> bool:
    return "check_finite" in inspect.signature(function).parameters and kwargs.get("check_finite", True)


@contextlib.contextmanager
def _refusing_what_jax_cannot(function: Any, given: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reraise_swallowed()
        scalars = [each for each in jax.tree.leaves(given) if isinstance(each, Scalar)]
        if scalars and internals.may_want_a_constant(error):
            need_constant(origins_of(scalars), f"where `{name_of(function)}` needs a constant")
        lacking(function, "with these arguments")


def _residuals(sums: Array, rank: Scalar, shape: tuple[int, int]) -> Array:
    """NumPy gives none unless the system is overdetermined and of full rank."""
    rows, columns = shape
    count = Scalar((rank.raw == columns) & (rows > columns), Kind.PYTHON, rank.origins) * sums.size
    return xp.ravel(sums)[:count]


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

    def widen(value: object) -> Any:
        if not isinstance(value, (jax.Array, np.ndarray)) or (not value.ndim and value.dtype.kind in "biu"):
            return value
        would_truncate = dtype.kind not in "fc" and value.dtype.kind == "f"
        return value if would_truncate else raws.cast(value, np.promote_types(value.dtype, real))

    return jax.tree.map(widen, args)


load("numpy")
load("numpy.linalg")
load("numpy.fft")
