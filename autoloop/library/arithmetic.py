"""Python's operators on traced values: whose rules apply, and what `+=` does."""

from __future__ import annotations

import collections
import operator
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from autoloop.library import border
from autoloop.library.arrays import records, sparse, ufuncs
from autoloop.library.numbers import by_type, elementwise, python_numbers
from autoloop.library.numbers.python_numbers import python_operator
from autoloop.library.python import packed, strings, text
from autoloop.library.python.typed_buffers import ByteArray
from autoloop.library.table import call
from autoloop.staging.containers import encoded, lists, stand_ins
from autoloop.staging.containers.encoded import Encoded
from autoloop.staging.containers.handles import Handle
from autoloop.staging.containers.letters import Spelled
from autoloop.staging.containers.ragged import Row
from autoloop.staging.control import branches
from autoloop.staging.state import objects
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.text import Text
from autoloop.tracing import places
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA
from autoloop.tracing.signals import refuse
from autoloop.values import crops, integers, operands, windows
from autoloop.values import raw as raws
from autoloop.values.array import Array, adopt, disputed, result
from autoloop.values.mixed import Mixed
from autoloop.values.scalar import Scalar, is_number, kind_of
from autoloop.values.traced import Kind, Traced, origins_of
from autoloop.values.windows import Padded

_SEQUENCES = (list, tuple, str, bytes, collections.deque)


def operate(name: str, *values: Any) -> Any:
    for k, value in enumerate(values):
        if isinstance(value, Choice):
            return _on_choice(name, values[:k], value, values[k + 1 :])
    if name == "matmul" and sparse.is_csr(values[0]):
        return sparse.product(*values)
    if any(isinstance(value, Handle) for value in values):
        return _with_handles(name, values)
    if any(isinstance(value, Encoded) or encoded.is_real(value) for value in values):
        return records.operate(name, *values)
    if any(isinstance(value, Spelled) for value in values):
        return strings.operate(name, *values)
    if any(isinstance(value, Text) for value in values) or (name == "mod" and isinstance(values[0], str)):
        return text.operate(name, *values)
    numeric = all(is_number(value) or isinstance(value, (Array, np.ndarray, jax.Array)) for value in values)
    if not numeric and (outcome := _with_objects(name, values)) is not None:
        return outcome
    kind = max(map(kind_of, values))
    if kind > Kind.NUMPY:
        return _as_jax(name, values, kind)
    if by_type.has_mixed(values):
        return by_type.apply(ufuncs.OPERATORS[name], python_operator(name), values, is_operator=True)
    if kind is Kind.PYTHON:
        return python_numbers.unary(name, *values) if len(values) == 1 else python_numbers.binary(name, *values)
    if name == "pow" and isinstance(values[0], Array) and type(values[1]) is int and values[1] == 2:
        # NumPy's operator takes this short cut, which gives bools another dtype than `np.power` does.
        return ufuncs.apply(np.square, values[:1])
    kernel = elementwise.power if name == "pow" and all(map(is_number, values)) else None
    return ufuncs.apply(ufuncs.OPERATORS[name], values, kernel=kernel)


def _with_handles(name: str, values: Sequence[Any]) -> Any:
    read = list(map(packed.as_read, values))
    for value in read:
        if isinstance(value, Handle):
            value.constant("in arithmetic")
    return python_operator(name)(*read)


def _on_choice(name: str, before: Sequence[Any], choice: Choice, after: Sequence[Any]) -> Any:
    pure = name in ("eq", "ne") and all(map(_compares_safely, (*before, *choice.alternatives, *after)))
    return branches.for_each(choice, lambda each: python_operator(name)(*before, each, *after), pure=pure)


def _compares_safely(value: object) -> bool:
    return value is None or is_number(value) or isinstance(value, str)


def _with_objects(name: str, values: Sequence[Any]) -> Any:
    """An operand is neither a number nor an array. `None` means that NumPy will read it as an array."""
    for value in values:
        if isinstance(value, Traced) and not isinstance(value, (Scalar, Array)):
            value.constant("in arithmetic")
    if any(objects.is_librarys_pytree(type(value)) for value in values):
        return border.call(python_operator(name), values, {})
    if any(isinstance(value, objects.StandIn) for value in values):
        return NotImplemented
    ours, other = values if isinstance(values[0], (Scalar, Array)) else values[::-1]
    if name == "mul" and isinstance(ours, Scalar) and isinstance(other, _SEQUENCES) and ours.letter in "biu":
        if type(other) is list and len(other) == 1 and (is_number(other[0]) or objects.is_value(other[0])):
            crops.prefer_constant(ours.origins)
            if crops.are_possible() and (current().decisions.any_size or ours.origins & DATA):
                return lists.repeated(other[0], integers.as_index(ours))
        if type(other) is bytes and crops.are_possible() and ours.origins & DATA:
            return call(bytes, ByteArray(other) * ours)
        return other * ours.constant("as the length of a list")
    if name == "mul" and isinstance(other, bytearray):
        stand_ins.require(other, "as the length of a bytearray")
    if isinstance(other, (list, tuple, range)) and ours.kind is not Kind.PYTHON:
        return None
    if isinstance(other, (int, float)):
        # An IntEnum, or another subclass of a number.
        plain = int(other) if isinstance(other, int) else float(other)
        return operate(name, *(plain if value is other else value for value in values))
    if hasattr(other, "__float__") or hasattr(other, "__array__"):
        refuse(
            f"A {type(other).__name__} meets a run-time value in arithmetic.",
            "Convert it to a float or an array first.",
        )
    if other is None and name in ("eq", "ne") and isinstance(ours, Array):
        return Traced.rules.call(np.full, ours.shape, name == "ne")
    return NotImplemented


def _as_jax(name: str, values: Sequence[Any], kind: Kind) -> Any:
    if name == "matmul" and any(isinstance(value, Array) and value.is_window for value in values):
        return _as_kind(Traced.rules.call(np.linalg.matmul, *values), kind)
    if name == "matmul" or not any(isinstance(value, Array) and value.is_window for value in values):
        return _wrapped(_jax_operator(name, list(map(_jax_operand, values))), None, kind, values)
    datas, extents = windows.broadcast_together(list(map(operands.load, values)))
    datas = [_jax_operand(value) if is_number(value) else raws.for_jax(data) for value, data in zip(values, datas)]
    return _wrapped(_jax_operator(name, ufuncs.safe_padding(datas, extents)), extents, kind, values)


def _jax_operator(name: str, plain: Sequence[Any]) -> Any:
    with current().callers.entered():
        return python_operator(name)(*plain)


def _jax_operand(value: object) -> Any:
    plain = border.unwrap(value)
    return jax.numpy.asarray(plain) if isinstance(value, Traced) and raws.is_known(plain) else plain


def _wrapped(data: object, extents: Any, kind: Kind, values: Sequence[Any]) -> Any:
    if isinstance(data, tuple):
        return tuple(_wrapped(each, extents, kind, values) for each in data)
    return result(Padded(data, extents) if extents else data, kind, origins_of(*values))


def _as_kind(value: Any, kind: Kind) -> Any:
    return result(operands.load(value), kind, origins_of(value))


def operate_in_place(name: str, target: object, operand: object) -> Any:
    in_place = getattr(operator, f"i{name}")
    if isinstance(target, Choice):
        return branches.for_each(target, lambda each: in_place(each, operand))
    if isinstance(target, Encoded) and not isinstance(operand, Choice):
        return records.operate_in_place(name, target, operand)
    if isinstance(target, Row) and name == "add":
        packed.extend(target, operand)
        return target
    if isinstance(target, Handle):
        target.constant("in an assignment with an operator")
    if isinstance(operand, Choice):
        return branches.for_each(operand, lambda each: in_place(target, each))
    if not isinstance(target, Array) or Kind.JAX in (target.kind, kind_of(operand)):
        return operate(name, target, operand)
    if target.kind is Kind.NUMPY and isinstance(operand, Mixed):
        by_type.apply(ufuncs.OPERATORS[name], in_place, (target, operand), is_operator=True)
        return target
    if target.kind is Kind.NUMPY:
        return ufuncs.call(ufuncs.OPERATORS[name], target, operand, out=target)
    value = operate(name, target, operand)
    root = target.buffer.root
    roots = [each for each in (root, *(home.buffer.root for home in root.homes)) if each not in disputed()]
    disputed().update(dict.fromkeys(roots, places.here()))
    current().block.reads.discard(root)
    value.replaces = target, roots
    return value


def via_numpy(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """NumPy hands over `np.float64(2) * x` as a ufunc, but with a JAX array the operator is JAX's."""
    inputs = [adopt(value) if isinstance(value, jax.Array) else value for value in inputs]
    is_operator = method == "__call__" and not options and ufunc in ufuncs.OPERATOR_NAMES
    if is_operator and any(kind_of(value) > Kind.NUMPY or isinstance(value, Choice) for value in inputs):
        return operate(ufuncs.OPERATOR_NAMES[ufunc], *inputs)
    if is_operator and ufunc is np.power and isinstance(inputs[0], np.generic) and is_number(inputs[1]):
        return operate("pow", *inputs)
    if any(isinstance(target, np.ndarray) for target in options.get("out", ())):
        refuse(
            "An array made by code that is not converted gets a run-time value.", "Copy it first: `x = np.array(x)`."
        )
    return Traced.rules.call(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **options)
