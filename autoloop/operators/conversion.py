"""Makes converted functions. The code is converted once; each function is then just that code on some cells."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import CellType, CodeType, FunctionType
from typing import Any, Literal

from autoloop.converters import Conversion, Variant, convert_code
from autoloop.operators.code_table import CodeTable
from autoloop.source import generator_origin, is_converted

_OPERATORS = CellType(sys.modules["autoloop.operators"])
_conversions: dict[Variant, CodeTable[Conversion | Literal[False]]] = {
    "staged": CodeTable(),
    "overloaded": CodeTable(),
    "catching": CodeTable(),
    "native": CodeTable(),
    "pushing": CodeTable(),
}


def converted(
    fn: Any,
    *,
    globals: dict[str, Any] | None = None,
    closure: Sequence[CellType] | None = None,
    variant: Literal["staged", "overloaded", "catching", "native"] = "staged",
) -> FunctionType:
    """`fn` rewritten into calls to operators, on its own globals and cells unless others are given.

    `closure` is parallel to `fn.__code__.co_freevars`. The "native" variant keeps Python's own control flow;
    the "overloaded" one rewrites arithmetic too, so that the user's operator methods can be converted. The
    "catching" one also makes blocks of `try` and `with`.
    """
    if is_converted(fn.__code__):
        return fn
    conversion = _conversion(fn.__code__, fn.__globals__, variant)
    assert conversion, "only the pushing variant can be missing"
    namespace = fn.__globals__ if globals is None else globals
    return _function(conversion, fn, namespace, fn.__closure__ if closure is None else closure)


def pushing(fn: Any) -> FunctionType | None:
    """The twin of a converted generator function: `twin(emit, *args, **kwargs)` calls `emit` on each item.

    It returns as soon as `emit` answers true. There is no twin if the generator uses the value of a `yield`.
    """
    origin = generator_origin(fn.__code__)
    conversion = origin and _conversion(origin, fn.__globals__, "pushing")
    return _function(conversion, fn, fn.__globals__, fn.__closure__) if conversion else None


def _conversion(code: CodeType, namespace: dict[str, Any], variant: Variant) -> Conversion | Literal[False]:
    table = _conversions[variant]
    conversion = table.get(code)
    return table.put(code, convert_code(code, namespace, variant) or False) if conversion is None else conversion


def _function(
    conversion: Conversion, like: FunctionType, namespace: dict[str, Any], closure: Sequence[CellType] | None
) -> FunctionType:
    cells = dict(zip(like.__code__.co_freevars, closure or ()))
    cells[conversion.operators_name] = _OPERATORS
    closure = tuple([cells[name] for name in conversion.code.co_freevars])
    function = FunctionType(conversion.code, namespace, like.__name__, like.__defaults__, closure)
    function.__kwdefaults__ = like.__kwdefaults__
    function.__qualname__ = like.__qualname__
    return function
