"""Calls."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from autoloop.errors import AutoloopError
from autoloop.operators.code_table import CodeTable
from autoloop.operators.conversion import converted
from autoloop.operators.overloading import overloadable
from autoloop.source import is_user_code

_refused: CodeTable[bool] = CodeTable()


@overloadable
def arithmetic(name: str, *operands: Any) -> Any:
    """The operator whose special method is `__<name>__`."""
    return getattr(operator, f"__{name}__")(*operands)


@overloadable
def call(fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Converts the user's own functions on the way in, so that overloads apply in helpers too."""
    if type(fn) is FunctionType:
        fn = _converted_if_possible(fn)
    elif type(fn) is MethodType and type(fn.__func__) is FunctionType:
        fn = MethodType(_converted_if_possible(fn.__func__), fn.__self__)
    return fn(*args, **kwargs)


def _converted_if_possible(fn: FunctionType) -> FunctionType:
    if is_user_code(fn.__code__) and not _refused.get(fn.__code__):
        try:
            return converted(fn)
        except AutoloopError:
            _refused.put(fn.__code__, True)
    return fn


def decorating(decorator: Any) -> Callable[[Any], Any]:
    """Sends the call that `@decorator` makes through `call`."""
    return functools.partial(call, decorator)
