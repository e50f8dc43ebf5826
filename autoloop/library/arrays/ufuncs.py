"""NumPy's ufuncs on traced values, with NumPy's dtypes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from autoloop.library import known
from autoloop.library.numbers import integer_ops
from autoloop.library.numbers.elementwise import COMPARISON_NAMES, KERNELS, kernel_of
from autoloop.library.table import lacking, xp
from autoloop.tracing import failures
from autoloop.tracing.context import current
from autoloop.values import operands, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array, common_layout, result
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar, is_number, kind_of, limits_of, python_type_of
from autoloop.values.traced import Kind, origins_of
from autoloop.values.windows import Padded

OPERATORS: dict[str, np.ufunc] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "divmod": np.divmod, "pow": np.power, "matmul": np.matmul, "lshift": np.left_shift,
    "rshift": np.right_shift, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "lt": np.less,
    "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal,
    "neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert,
}  # fmt: skip
OPERATOR_NAMES = {ufunc: name for name, ufunc in OPERATORS.items()}
GENERALISED: dict[np.ufunc, Callable[..., Any]] = {}
"""The rules of ufuncs that work on whole axes, such as `matmul`."""


def call(
    ufunc: np.ufunc, *args: Any, out: Any = None, where: Any = True, dtype: Any = None, casting: Any = "same_kind",
    order: str = "K",
) -> Any:  # fmt: skip
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} positional arguments but {len(args)} were given")
    inputs, outs = args[: ufunc.nin], args[ufunc.nin :] or (out if isinstance(out, tuple) else (out,))
    values = apply(ufunc, inputs, dtype, casting)
    made = []
    for value, target in itertools.zip_longest(values if ufunc.nout > 1 else (values,), outs):
        if target is not None:
            value = store(ufunc, value, target, where, casting)
        elif order in ("C", "F") and value.ndim:
            value = xp.asarray(value, order=order)
        made.append(value)
    return tuple(made) if ufunc.nout > 1 else made[0]


def store(function: Any, value: Any, out: Any, where: Any = True, casting: Any = "same_kind") -> Any:
    """What `function` gives when it is asked to put its `value` in `out`."""
    if out is None:
        return value
    if not isinstance(out, Array):
        raise TypeError("return arrays must be of ArrayType")
    if not np.can_cast(value.dtype, out.dtype, casting):
        if isinstance(function, np.ufunc) and function.nout == 1:
            # NumPy raises its own subclass of `TypeError`, which has no public name.
            function.resolve_dtypes((*[value.dtype] * function.nin, out.dtype), casting=casting)
        raise TypeError(
            f"Cannot cast ufunc '{function.__name__}' output from {value.dtype!r} to {out.dtype!r} "
            f"with casting rule '{casting}'"
        )
    if value.ndim > out.ndim:
        raise ValueError("non-broadcastable output operand doesn't match the broadcast shape")
    if where is not True:
        value = xp.where(where, xp.asarray(value).astype(out.dtype), out)
    out.store(operands.load(value, out.dtype), origins_of(value))
    return out


@functools.lru_cache(maxsize=4096)
def _loop(ufunc: np.ufunc, given: tuple[Any, ...], dtype: Any, casting: Any) -> tuple[np.dtype, ...]:
    unknown = (None,) * ufunc.nout
    compares_integers = ufunc.__name__ in COMPARISON_NAMES and all(np.dtype(each).kind in "biu" for each in given)
    if compares_integers or all(isinstance(each, type) for each in given):
        given = tuple(map(np.dtype, given))
    if dtype is None:
        return ufunc.resolve_dtypes((*given, *unknown), casting=casting)
    signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    return ufunc.resolve_dtypes((*given, *unknown), signature=signature, casting=casting)


def _type_for_promotion(value: Any, contents: Padded | None) -> Any:
    if contents is not None:
        raws.canonical(contents.data.dtype)  # Refuses text and objects.
        return contents.data.dtype
    return np.dtype(bool) if python_type_of(value) is bool else python_type_of(value)


def loop_for(ufunc: np.ufunc, inputs: Sequence[Any]) -> tuple[np.dtype, ...]:
    """The dtypes of the operands and the results of NumPy's own loop."""

    def promoting(value: Any) -> Any:
        if is_number(value) and kind_of(value) is Kind.PYTHON:
            return _type_for_promotion(value, None)
        return value.dtype if is_number(value) else operands.as_array(value).dtype

    return tuple(map(raws.canonical, _loop(ufunc, tuple(map(promoting, inputs)), None, "same_kind")))


def apply(
    ufunc: np.ufunc, inputs: Sequence[Any], dtype: Any = None, casting: Any = "same_kind", *, kernel: Any = None
) -> Any:
    """`kernel` replaces the ufunc's own, for an operator that computes in another way."""
    if known.is_known(inputs):
        return known.run(ufunc, inputs, {} if dtype is None else {"dtype": dtype, "casting": casting})
    if ufunc.signature:
        product = GENERALISED.get(ufunc) or lacking(ufunc)
        return product(*(inputs if dtype is None else (xp.asarray(value, dtype) for value in inputs)))
    kernel = kernel or kernel_of(ufunc) or lacking(ufunc)
    # Python's numbers take the other operand's dtype, so they are loaded once that is known.
    loaded = [None if is_number(value) and kind_of(value) is Kind.PYTHON else operands.load(value) for value in inputs]
    dtypes = list(map(raws.canonical, _loop(ufunc, tuple(map(_type_for_promotion, inputs, loaded)), dtype, casting)))
    if ufunc not in KERNELS and any(dtype.kind == "c" for dtype in dtypes):
        lacking(ufunc, "of complex numbers")
    if (found := _on_integers(ufunc, inputs, dtypes)) is not None:
        return found
    if ufunc.__name__ in COMPARISON_NAMES:
        inputs, dtypes = _fitted_for_comparison(inputs, loaded, dtypes)
    values = [Padded(operands.number_as(x, to), ()) if c is None else c for x, c, to in zip(inputs, loaded, dtypes)]
    if ufunc is np.power and dtypes[1].kind == "i":
        _check_exponents(values[1], origins_of(inputs[1]))
    origins, layout = origins_of(*inputs), common_layout(*inputs)
    made = [result(output, Kind.NUMPY, origins, layout) for output in _outputs(kernel, values, dtypes)]
    return tuple(made) if ufunc.nout > 1 else made[0]


def _outputs(kernel: Callable[..., Any], values: list[Padded], dtypes: list[np.dtype]) -> list[Padded]:
    """`dtypes` has those of the operands, then those of the outputs."""
    datas, extents = windows.broadcast_together(values)

    def compute() -> list[Padded]:
        outputs = kernel(*safe_padding(list(map(raws.cast, datas, dtypes)), extents))
        outputs = map(raws.cast, outputs if isinstance(outputs, tuple) else (outputs,), dtypes[len(datas) :])
        return [Padded(raws.broadcast(output, windows.bounds_of(extents)), extents) for output in outputs]

    # Equal expressions give one value, so that `x[x > 0] = f(x[x > 0])` is seen to use one mask.
    key = (kernel, tuple(dtypes), tuple(map(_identity, datas)), tuple(extent.key for extent in extents))
    return current().cached(key, (datas, extents), compute)


def _identity(data: Raw) -> Any:
    return (data.dtype, data.tobytes()) if raws.is_known(data) and data.ndim == 0 else id(data)


def safe_padding(datas: list[Raw], extents: tuple[windows.Extent, ...]) -> list[Raw]:
    """Padding that gave NaN would reach a gradient, where zero times NaN is NaN."""
    valid = windows.valid_places(extents) if current().differentiable else None
    if valid is None:
        return datas

    def safe(data: Raw) -> Raw:
        if not isinstance(data, jax.Array) or raws.letter(data.dtype) not in "fc":
            return data
        return jnp.where(valid, data, 0.5)

    return list(map(safe, datas))


def _on_integers(ufunc: np.ufunc, inputs: Sequence[Any], dtypes: list[np.dtype]) -> Any:
    """Scalar integers keep their forms, since they are often indices."""
    if len(inputs) != 2 or not all(map(is_number, inputs)) or any(dtype.kind not in "iu" for dtype in dtypes[:2]):
        return None
    name, (a, b) = OPERATOR_NAMES.get(ufunc, ""), inputs
    if name in integer_ops.COMPARISONS:
        return integer_ops.compare(name, a, b, Kind.NUMPY)
    return integer_ops.apply(name, a, b, dtypes[0], Kind.NUMPY) if name in integer_ops.OPERATIONS else None


def _fitted_for_comparison(
    inputs: Sequence[Any], loaded: list[Padded | None], dtypes: list[np.dtype]
) -> tuple[Sequence[Any], list[np.dtype]]:
    """A Python int may lie outside the other side's range, so it was made wide. A known one need not be."""
    for number, other in zip(inputs, loaded[::-1]):
        if type(number) is int and other is not None and other.data.dtype.kind in "iu":
            least, most = limits_of(dtype := raws.canonical(other.data.dtype))
            if not least <= number <= most:
                beyond, dtype = np.inf if number > most else -np.inf, np.dtype(np.float32)
                inputs = [beyond if value is number else value for value in inputs]
            return inputs, [dtype, dtype, *dtypes[2:]]
    return inputs, dtypes


def _check_exponents(exponents: Padded, origins: Any) -> None:
    message = "Integers to negative integer powers are not allowed."
    if not raws.is_known(exponents.data) or exponents.is_window:
        failures.check(jnp.any(exponents.filled(0) < 0), origins, ValueError, message)
    elif (exponents.data < 0).any():
        raise ValueError(message)


def cast_scalar(value: Scalar, dtype: Any) -> Scalar:
    """`np.int32(x)` and the like."""
    data = operands.number_as(value, dtype)
    exact = value.letter in "biu" and raws.letter(data.dtype) in "iu"
    keeps = exact and limits_of(data.dtype)[0] <= value.form.lower() and value.form.upper() <= limits_of(data.dtype)[1]
    return Scalar(data, Kind.NUMPY, value.origins, value.form if keeps else None)
