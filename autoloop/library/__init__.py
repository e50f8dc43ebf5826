"""What Python, NumPy and `math` mean for traced values. Importing a module of rules enters them in the table."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from autoloop.library import arithmetic, calls, jax_state
from autoloop.library.arrays import products, selection
from autoloop.library.numbers import by_type, math_module
from autoloop.library.python import (
    algorithms,
    attributes,
    clocks,
    comparisons,
    conversions,
    dicts,
    items,
    iterables,
    ordering,
    statements,
    text,
    typed_buffers,
    user_code,
)
from autoloop.staging.containers import lists
from autoloop.staging.control import branches, catching, iteration
from autoloop.values.traced import Traced

__all__ = [
    "OPERATORS",
    "algorithms",
    "clocks",
    "conversions",
    "dicts",
    "jax_state",
    "math_module",
    "products",
    "selection",
    "typed_buffers",
]


def _mod(left: object, right: Any) -> Any:
    return text.operate("mod", left, right) if isinstance(left, str) else user_code.arithmetic("mod", left, right)


OPERATORS: dict[str, Callable[..., Any]] = {
    "call": calls.call,
    "arithmetic": ordering.arithmetic,
    "get_item": items.get_item,
    "set_item": items.set_item,
    "get_attr": attributes.get_attr,
    "del_item": items.del_item,
    "set_attr": attributes.set_attr,
    "del_attr": attributes.del_attr,
    "if_stmt": statements.if_exp,
    "for_stmt": iteration.for_each,
    "while_stmt": iteration.while_,
    "context": statements.Context,
    "_try_stmt": catching.try_stmt,
    "_with_stmt": statements.with_stmt,
    "generator": iterables.generator,
    "new_list": iterables.new_list,
    "new_set": lambda items: calls.call(set, items),
    "new_dict": iterables.new_dict,
    "fstring": text.fstring,
    "mod": _mod,
    **{name: getattr(comparisons, name) for name in ("eq", "ne", "is_", "is_not", "contains")},
    **{
        name: getattr(statements, name)
        for name in (
            "if_exp",
            "and_",
            "or_",
            "not_",
            "assert_stmt",
            "bound",
            "iterate",
            "unpack",
            "imported",
            "catching",
            "cleaning_up",
        )
    },
}

Traced.rules = SimpleNamespace(
    operate=arithmetic.operate,
    operate_in_place=arithmetic.operate_in_place,
    ufunc=arithmetic.via_numpy,
    call=calls.call,
    get_attr=attributes.get_attr,
    get_item=items.get_item,
    set_item=items.set_item,
    iterate=statements.iterate,
    for_each=branches.for_each,
    by_type=by_type.each,
    rows_as_arrays=lists.as_arrays,
)
