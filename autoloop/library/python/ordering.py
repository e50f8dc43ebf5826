"""`min`, `max` and `sorted`, and the order of tuples and objects that they rely on."""

from __future__ import annotations

import collections
import dataclasses
import functools
import operator
import types
from typing import Any

import numpy as np

from autoloop.library import known
from autoloop.library.python import user_code
from autoloop.library.python.folds import fold_from_first
from autoloop.library.python.iterables import MISSING, generator, new_list
from autoloop.library.python.rewritten import rewritten
from autoloop.library.table import call, implements
from autoloop.operators import NO_VALUE
from autoloop.source import is_user_code
from autoloop.staging.containers import lists
from autoloop.staging.control import branches
from autoloop.staging.control.truth import truth
from autoloop.staging.state import holdings, objects
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.merging import choose
from autoloop.staging.templates.rows import Rows, has_rows
from autoloop.tracing import failures
from autoloop.values import crops, integers, operands
from autoloop.values.checks import raise_when
from autoloop.values.integers import Bool
from autoloop.values.scalar import Scalar, dtype_of, is_number

_UPDATED_BY_OR = (dict, collections.defaultdict, collections.OrderedDict)


def _extreme(name: str, *args: Any, key: Any = None, default: Any = MISSING) -> Any:
    """As in Python, a later item wins only if it compares as strictly better, which decides ties and NaN."""
    if not args or (len(args) > 1 and default is not MISSING):
        raise TypeError(f"{name}() takes one iterable and perhaps a default, or several values")
    compare = "lt" if name == "min" else "gt"

    def better(best: Any, item: Any) -> Any:
        if key is not None:
            entry = (call(key, item), item)
            return choose(precedes(compare, entry[0], best[0]), [best, entry])
        if all(type(n) is int or (type(n) is Scalar and n.python_type is int) for n in (best, item)):
            return (integers.minimum if name == "min" else integers.maximum)(best, item)
        return choose(precedes(compare, item, best), [best, item])

    def start(item: Any) -> Any:
        return item if key is None else (call(key, item), item)

    seen: Bool
    if len(args) > 1:
        seen, best = True, functools.reduce(better, args[1:], start(args[0]))
    else:
        seen, best = fold_from_first(better, args[0], start)
    if default is MISSING:
        raise_when(integers.negate(seen), ValueError, f"{name}() iterable argument is empty")
    best = best if key is None or best is NO_VALUE else best[1]
    return best if default is MISSING else choose(seen, [default, best])


implements(min, always=True, takes_choices=True)(functools.partial(_extreme, "min"))
implements(max, always=True, takes_choices=True)(functools.partial(_extreme, "max"))


def precedes(name: str, a: Any, b: Any) -> Bool:
    """`a < b` or `a > b`, also for tuples and objects with traced values in them."""
    if isinstance(a, Choice):
        return branches.for_each(a, lambda each: precedes(name, each, b))
    if isinstance(b, Choice):
        return branches.for_each(b, lambda each: precedes(name, a, each))
    if objects.keeps_state_in_attributes(type(a)) and type(a) is type(b):
        return _object_precedes(name, a, b)
    if not any(isinstance(a, cls) and isinstance(b, cls) for cls in (tuple, list)) or known.is_known((a, b)):
        return truth(getattr(operator, name)(a, b))
    a, b = lists.items(a), lists.items(b)
    if not (a and b):
        return getattr(operator, name)(len(a), len(b))
    tied = truth(call(operator.eq, a[0], b[0]))
    if all(map(is_number, (*a, *b))):
        return truth(choose(tied, [precedes(name, a[0], b[0]), precedes(name, a[1:], b[1:])]))
    # Later items may have no order, which matters only after a tie.
    return branches.cond(tied, lambda: precedes(name, a[1:], b[1:]), lambda: precedes(name, a[0], b[0]))


def _object_precedes(name: str, a: Any, b: Any) -> Bool:
    cls = type(a)
    if getattr(getattr(cls, "__dataclass_params__", None), "order", False):
        fields = [field.name for field in dataclasses.fields(cls) if field.compare]
        return precedes(name, *([getattr(each, field) for field in fields] for each in (a, b)))
    for method, pair in ((name, (a, b)), ("gt" if name == "lt" else "lt", (b, a))):
        function = getattr(cls, f"__{method}__")
        if isinstance(function, types.FunctionType) and is_user_code(function.__code__):
            return truth(call(function, *pair))
    return truth(getattr(operator, name)(a, b))


def arithmetic(name: str, *values: Any) -> Any:
    if name == "ior" and getattr(values[0], "python_type", type(values[0])) in _UPDATED_BY_OR:
        call(values[0].update, values[1])
        return values[0]
    if name not in ("lt", "le", "gt", "ge") or not all(map(_is_tuple, values)):
        return user_code.arithmetic(name, *values)
    strictly = precedes(f"{name[0]}t", *values)
    return strictly if name[1] == "t" else integers.either(strictly, truth(call(operator.eq, *values)))


def _is_tuple(value: object) -> bool:
    return any(map(_is_tuple, value.alternatives)) if isinstance(value, Choice) else type(value) is tuple


def is_less(a: Any, b: Any) -> Bool:
    return precedes("lt", a, b)


@implements(sorted, always=True)
def sorted_list(iterable: Any, *, key: Any = None, reverse: Any = False) -> list[Any]:
    items = new_list(iterable)
    keys = items if key is None else new_list(generator(items, functools.partial(call, key)))
    if _are_known(keys):
        items = lists.items(items)
        return [items[k] for k in sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)]
    keys = lists.as_tuples(keys)
    if reverse:
        # Equal items keep their order in a reversed sort too.
        items, keys = lists.backwards(items), lists.backwards(keys)
    by_comparing = _order_by_merging if crops.are_possible() and has_rows(keys) else _order_by_insertion
    order = _order_of_numbers(keys) if lists.has_plain_order(keys) else by_comparing(keys)
    result = new_list(generator(order, lambda k: lists.item_at(items, integers.as_index(k))))
    return lists.backwards(result) if reverse else result


def _are_known(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return all(map(_are_known, value))
    if objects.keeps_state_in_attributes(type(value)):
        return known.is_known(holdings.contents(value))
    return known.is_known(value)


def _order_of_numbers(keys: list[Any]) -> Any:
    *earlier, last = map(_as_sortable, lists.by_position(keys))
    order = call(np.argsort, last)
    for column in reversed(earlier):
        order = order[call(np.argsort, column[order])]
    return order


def _as_sortable(numbers: list[Any]) -> Any:
    column = operands.as_array(numbers)
    if column.letter == "f":
        cause = "A list with a NaN in it is sorted, and Python's result then depends on its algorithm."
        failures.refuse_when(integers.flag(truth(call(np.any, column != column))), cause, "Use `np.sort`.")
        exact = 2 ** (np.finfo(column.dtype).nmant + 1)
        for each in numbers:
            if (rounded := _is_beyond(each, exact)) is not False:
                cause = "Floats are sorted together with an integer that is too large to be one exactly."
                failures.refuse_when(integers.flag(rounded), cause, "Use one type in each position.")
    return column


def _is_beyond(entry: Any, most: int) -> Bool:
    """Whether an entry of a list is, or holds, an integer of more than this size."""
    if isinstance(entry, Rows):
        entry = operands.as_array([entry])
        is_wide = entry.letter in "iu" and np.iinfo(entry.dtype).max > most
        return is_wide and truth(call(np.any, (entry > most) | (entry < -most)))
    if dtype_of(entry).kind not in "iu":
        return False
    return integers.either(truth(entry > most), truth(entry < -most))


@rewritten
def _order_by_insertion(keys: list[Any]) -> list[int]:
    order: list[int] = []
    for new in range(len(keys)):
        at = new
        while at > 0 and is_less(keys[new], keys[order[at - 1]]):
            at -= 1
        order.insert(at, new)
    return order


@rewritten
def _order_by_merging(keys: list[Any]) -> Any:
    count, width = len(keys), 1
    order, merged = np.arange(count), np.arange(count)
    while width < count:
        for start in range(0, count, 2 * width):
            left, middle, end = start, min(start + width, count), min(start + 2 * width, count)
            right = middle
            for at in range(start, end):
                if right < end and (left == middle or is_less(keys[order[right]], keys[order[left]])):
                    merged[at], right = order[right], right + 1
                else:
                    merged[at], left = order[left], left + 1
        order[:], width = merged, 2 * width
    return order
