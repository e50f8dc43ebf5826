"""NumPy's ufuncs on traced values, with NumPy's dtypes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from autoloop.library import known
from autoloop.library.numbers import integer_ops
from autoloop.library.numbers.elementwise import COMPARISON_NAMES, kernel_of
from autoloop.library.table import name_of
from autoloop.tracing import failures
from autoloop.tracing.context import current
from autoloop.tracing.signals import refuse
from autoloop.values import operands, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array, common_layout, result
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar, is_number, is_python_number, kind_of, limits_of, python_type_of
from autoloop.values.traced import Kind, Traced, origins_of
from autoloop.values.windows import Padded

OPERATORS: dict[str, np.ufunc] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "divmod": np.divmod, "pow": np.power, "matmul": np.matmul, "lshift": np.left_shift,
    "rshift": np.right_shift, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "lt": np.less,
    "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal,
    "neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert,
}  # fmt: skip
OPERATOR_NAMES = {ufunc: name for name, ufunc in OPERATORS.items()}


def lacking(function: Any, name: str = "") -> Any:
    refuse(
        f"`{name or name_of(function)}` is not supported on values known only at run time.",
        "Call it outside the function, or write it with the functions that the manual lists.",
    )


def call(
    ufunc: np.ufunc, *args: Any, out: Any = None, where: Any = True, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} positional arguments but {len(args)} were given")
    inputs, outs = args[: ufunc.nin], args[ufunc.nin :] or (out if isinstance(out, tuple) else (out,))
    value = apply(ufunc, inputs, dtype, casting)
    if all(target is None for target in outs):
        return value
    stored = [store(ufunc, *pair, where, casting) for pair in zip(value if ufunc.nout > 1 else (value,), outs)]
    return tuple(stored) if ufunc.nout > 1 else stored[0]


def store(ufunc: np.ufunc, value: Any, out: Any, where: Any, casting: Any) -> Any:
    if not isinstance(out, Array):
        raise TypeError("return arrays must be of ArrayType")
    if not np.can_cast(value.dtype, out.dtype, casting):
        message = f"Cannot cast ufunc '{ufunc.__name__}' output from {value.dtype!r} to {out.dtype!r} with casting rule '{casting}'"
        raise TypeError(message)
    if value.ndim > out.ndim:
        raise ValueError("non-broadcastable output operand doesn't match the broadcast shape")
    if where is not True:
        value = Traced.rules.call(np.where, where, Traced.rules.call(np.asarray, value).astype(out.dtype), out)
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
    return ufunc.resolve_dtypes(
        (*given, *unknown), signature=(None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout, casting=casting
    )


def _type_for_promotion(value: Any, contents: Padded | None) -> Any:
    if contents is not None:
        return contents.data.dtype
    return np.dtype(bool) if python_type_of(value) is bool else python_type_of(value)


def apply(ufunc: np.ufunc, inputs: Sequence[Any], dtype: Any = None, casting: Any = "same_kind") -> Any:
    if known.is_known(inputs):
        return known.run(ufunc, inputs, {} if dtype is None else {"dtype": dtype, "casting": casting})
    if ufunc is np.matmul:
        return Traced.rules.call(np.linalg.matmul, *inputs)
    kernel = kernel_of(ufunc) or lacking(ufunc)
    loaded = [None if is_number(value) and kind_of(value) is Kind.PYTHON else operands.load(value) for value in inputs]
    for contents in filter(None, loaded):
        raws.canonical(contents.data.dtype)
    dtypes = list(map(raws.canonical, _loop(ufunc, tuple(map(_type_for_promotion, inputs, loaded)), dtype, casting)))
    if (found := _on_integers(ufunc, inputs, dtypes)) is not None:
        return found
    if ufunc.__name__ in COMPARISON_NAMES:
        dtypes = _narrowed_for_comparison(inputs, loaded, dtypes)
    values = [Padded(operands.number_as(x, to), ()) if c is None else c for x, c, to in zip(inputs, loaded, dtypes)]
    datas, extents = windows.broadcast_together(values)
    if ufunc is np.power and dtypes[1].kind == "i":
        _check_exponents(values[1], origins_of(inputs[1]))

    def compute() -> Any:
        ready = safe_padding([raws.cast(data, to) for data, to in zip(datas, dtypes)], extents)
        outputs = kernel(*ready)
        bounds = tuple(extent.bound for extent in extents)
        return [
            raws.broadcast(raws.cast(x, to), bounds)
            for x, to in zip(outputs if ufunc.nout > 1 else [outputs], dtypes[ufunc.nin :])
        ]

    # Equal expressions give one value, so that `x[x > 0] = f(x[x > 0])` is seen to use one mask.
    key = (ufunc, tuple(dtypes), tuple(map(_identity, datas)), tuple(extent.key for extent in extents))
    outputs = current().cached(key, (datas, extents), compute)
    made = [result(Padded(x, extents), Kind.NUMPY, origins_of(*inputs), common_layout(*inputs)) for x in outputs]
    return tuple(made) if ufunc.nout > 1 else made[0]


def _identity(data: Raw) -> Any:
    return (data.dtype, data.tobytes()) if raws.is_known(data) and data.ndim == 0 else id(data)


def safe_padding(datas: list[Raw], extents: tuple[windows.Extent, ...]) -> list[Raw]:
    """Padding that gave NaN would reach a gradient, where zero times NaN is NaN."""
    valid = windows.valid_places(extents) if current().differentiable else None
    if valid is None:
        return datas
    inexact = [isinstance(data, jax.Array) and raws.letter(data.dtype) in "fc" for data in datas]
    return [
        raws.where(valid, data, np.asarray(0.5, data.dtype)) if needed else data for data, needed in zip(datas, inexact)
    ]


def _on_integers(ufunc: np.ufunc, inputs: Sequence[Any], dtypes: list[np.dtype]) -> Any:
    """Scalar integers keep their forms, since they are often indices."""
    name = OPERATOR_NAMES.get(ufunc)
    if len(inputs) != 2 or not all(map(is_number, inputs)) or any(dtype.kind not in "iu" for dtype in dtypes[:2]):
        return None
    if name in integer_ops.COMPARISONS:
        return integer_ops.compare(name, *inputs, Kind.NUMPY)  # type: ignore[call-arg]
    return integer_ops.apply(name, *inputs, dtypes[0], Kind.NUMPY) if name in integer_ops.OPERATIONS else None  # type: ignore[call-arg]


def _narrowed_for_comparison(
    inputs: Sequence[Any], loaded: list[Padded | None], dtypes: list[np.dtype]
) -> list[np.dtype]:
    """A Python int may lie outside the other side's range, so it was made wide. A known one that fits need not be."""
    for number, other in zip(inputs, loaded[::-1]):
        if is_python_number(number) and isinstance(number, int) and other is not None and other.data.dtype.kind in "iu":
            least, most = limits_of(other.data.dtype)
            if least <= number <= most:
                return [raws.canonical(other.data.dtype)] * 2 + dtypes[2:]
    return dtypes


def _check_exponents(exponents: Padded, origins: Any) -> None:
    message = "Integers to negative integer powers are not allowed."
    if not raws.is_known(exponents.data) or exponents.is_window:
        failures.check(jnp.any(exponents.filled(0) < 0), origins, ValueError, message)
    elif (exponents.data < 0).any():
        raise ValueError(message)


def cast_scalar(value: Scalar, dtype: Any) -> Scalar:
    """`np.int32(x)` and the like."""
    if value.kind is Kind.PYTHON and value.letter == "f" and np.dtype(dtype).kind in "iu":
        value = Traced.rules.call(int, value)
    data = operands.number_as(value, dtype)
    exact = value.letter in "biu" and raws.letter(data.dtype) in "iu"
    keeps = exact and limits_of(data.dtype)[0] <= value.form.lower() and value.form.upper() <= limits_of(data.dtype)[1]
    return Scalar(data, Kind.NUMPY, value.origins, value.form if keeps else None)
