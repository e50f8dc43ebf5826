"""What can be done with text that a call is given as data."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autoloop.library.python import text
from autoloop.library.python.rewritten import rewritten
from autoloop.library.table import binds, call, implements
from autoloop.staging.containers import lists
from autoloop.staging.containers.letters import LAST_ASCII, LAST_CODE, Built, BuiltBytes, Char, Chars, Spelled, in_case
from autoloop.staging.control import branches
from autoloop.staging.control.steps import make_range
from autoloop.staging.control.truth import truth
from autoloop.staging.state.stores import all_stores, need_items
from autoloop.staging.templates.choice import Choice
from autoloop.tracing import failures
from autoloop.tracing.origins import DATA
from autoloop.values import crops, integers
from autoloop.values import raw as raws
from autoloop.values.checks import position, raise_when
from autoloop.values.indexing import resolve
from autoloop.values.integers import Bool, Int
from autoloop.values.scalar import Scalar, is_number
from autoloop.values.traced import Kind

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_TEXTS = (str, bytes, Spelled)
_FEW = 16


def _spelled(value: object, like: Spelled) -> Spelled:
    if not isinstance(value, _TEXTS) or not issubclass(getattr(value, "python_type", type(value)), like.python_type):
        need_items("beside something that is not text of its kind")
    return value if isinstance(value, Spelled) else Chars.of(value)


def code_at(value: Spelled, at: Int) -> Int:
    """For converted code, where `value.code` would be an attribute of the string."""
    return value.code(at)


def _any(conditions: list[Bool]) -> Bool:
    return functools.reduce(integers.either, [False, *conditions])


def get_item(value: Spelled, index: object) -> Any:
    if not isinstance(index, slice):
        message = "string index out of range" if value.python_type is str else "index out of range"
        return value.item(position(integers.as_index(index), value.length, message))
    if not isinstance(value, Chars):
        return (Built if value.python_type is str else BuiltBytes).from_parts([lists.get(_codes(value), index)])
    return value.sliced(*resolve(index, value.length))


def operate(name: str, *values: Any) -> Any:
    if name == "add" and all(map(_is_str, values)):
        return Built.from_parts([_codes(values[0]) + _codes(values[1])])
    if name not in _COMPARISONS:
        return text.operate(name, *values)
    ours, other = values if isinstance(values[0], Spelled) else values[::-1]
    if name in ("eq", "ne") and (
        other is None or type(other) is tuple or (is_number(other) and not isinstance(other, np.generic))
    ):
        return name == "ne"
    if name in ("eq", "ne") and type(other) is str and other and _is_whole_argument(ours):
        need_items("as an option")  # Compiling for each one drops the branches of the others.
    a, b = (_spelled(each, ours) for each in values)
    if integers.same(a.length, 1) and integers.same(b.length, 1):
        return getattr(operator, name)(a.code(0), b.code(0))
    if name in ("eq", "ne"):
        equal = branches.cond(integers.equal(a.length, b.length), lambda: _matches(a, 0, b), lambda: False)
        return equal if name == "eq" else integers.negate(equal)
    return getattr(operator, name)(_difference(a, b), 0)


def _is_str(value: object) -> bool:
    return type(value) is str or (isinstance(value, Spelled) and value.python_type is str)


def _codes(value: Any) -> list[Any]:
    if isinstance(value, (Built, Char)):
        return value.codes if isinstance(value, Built) else [value.number]
    return (
        list(map(ord, value))
        if type(value) is str
        else call(list, call(map, functools.partial(code_at, value), make_range(value.length)))
    )


def _is_whole_argument(value: Spelled) -> bool:
    return isinstance(value, Chars) and value.length is value.store.length


@rewritten
def _matches(whole: Spelled, first: Int, part: Spelled) -> Bool:
    """Whether `part` is at `first`, where there is room for it."""
    for k in range(len(part)):  # noqa: SIM110 (this is converted)
        if code_at(whole, first + k) != code_at(part, k):
            return False
    return True


@rewritten
def _difference(a: Spelled, b: Spelled) -> Int:
    for k in range(min(len(a), len(b))):
        if gap := code_at(a, k) - code_at(b, k):
            return gap
    return len(a) - len(b)


def contains(container: Any, item: Any) -> Bool:
    if isinstance(item, Char) and type(container) is str and len(container) <= _FEW:
        return _any([integers.equal(item.number, ord(each)) for each in container])
    ours = container if isinstance(container, Spelled) else item
    return integers.less(-1, _find(_spelled(container, ours), item))


@rewritten
def _next_match(whole: Spelled, part: Spelled, first: Int) -> Int:
    for at in range(first, len(whole) - len(part) + 1):
        if _matches(whole, at, part):
            return at
    return -1


def _find(value: Spelled, sub: Any, start: Any = 0, /) -> Int:
    start = integers.as_index(start)
    first = integers.select(integers.less(start, 0), integers.maximum(integers.add(start, value.length), 0), start)
    return _next_match(value, _spelled(sub, value), first)


def _index(value: Spelled, sub: Any, start: Any = 0, /) -> Int:
    at = _find(value, sub, start)
    raise_when(integers.less(at, 0), ValueError, f"sub{'string' if value.python_type is str else 'section'} not found")
    return at


@rewritten
def _count(value: Spelled, sub: Any, /) -> Int:
    part, count, at = _spelled(sub, value), 0, 0
    while at + len(part) <= len(value):
        if _matches(value, at, part):
            count, at = count + 1, at + max(len(part), 1)
        else:
            at += 1
    return count


def _has_end(is_last: bool, value: Spelled, ends: object, /) -> Bool:
    def has(part: Spelled) -> Bool:
        spare = integers.sub(value.length, part.length)
        return branches.cond(integers.less(-1, spare), lambda: _matches(value, spare * is_last, part), lambda: False)

    return _any([has(_spelled(each, value)) for each in (ends if type(ends) is tuple else (ends,))])


def _ascii(code: Int) -> Int:
    if integers.upper(code) > LAST_ASCII:
        beyond = integers.flag(integers.less(LAST_ASCII, code))
        failures.refuse_when(beyond, "This needs ASCII text.", "Use `ord`.", always=True)
    return code


def _passes(test: str, value: Spelled, at: Int) -> Bool:
    """`value[at : at + 1].test()`."""
    if value.python_type is bytes:
        table, code = [getattr(bytes([k]), test)() for k in range(256)], value.code(at)
    else:
        table, code = [getattr(chr(k), test)() for k in range(LAST_ASCII + 1)], _ascii(value.code(at))
    return Scalar(raws.take_row(raws.lift(np.array(table)), integers.raw(code)), Kind.PYTHON, DATA)


@rewritten
def _all_pass(test: str, value: Spelled, /) -> Bool:
    for at in range(len(value)):
        if not _passes(test, value, at):
            return False
    return len(value) > 0


@rewritten
def _is_in_case(test: str, value: Spelled, /) -> Bool:
    found: Bool = False
    for at in range(len(value)):
        if _passes("islower" if test == "isupper" else "isupper", value, at):
            return False
        found = found or _passes(test, value, at)
    return found


def _with_case(case: str, value: Spelled, /) -> Any:
    if isinstance(value, Char):
        return Char.from_parts([in_case(_ascii(value.number), case)])
    if isinstance(value, Chars) and value.store.last_code <= (LAST_ASCII if value.python_type is str else 255):
        return Chars(value.store, value.start, value.step, value.length, case)
    return text.method(case, value)


def _is_among(letters: Any, value: Spelled, at: Int) -> Bool:
    if letters is None:
        return _passes("isspace", value, at)
    return _any([integers.equal(value.code(at), code) for code in Chars.of(letters).store.codes[:-1].tolist()])


@rewritten
def _strip(left: bool, right: bool, value: Chars, letters: Any = None, /) -> Any:
    first, end = 0, len(value)
    while left and first < end and _is_among(letters, value, first):
        first += 1
    while right and first < end and _is_among(letters, value, end - 1):
        end -= 1
    return _between(value, first, end)


def _between(value: Chars, first: Int, end: Int) -> Chars:
    return value.sliced(first, 1, integers.within(integers.sub(end, first), 0, integers.upper(value.length)))


@rewritten
def _split(value: Chars, sep: Any = None, /) -> list[Any]:
    parts, first = [], 0
    if sep is None:
        for at in range(len(value) + 1):
            if at == len(value) or _passes("isspace", value, at):
                if first < at:
                    parts.append(_between(value, first, at))
                first = at + 1
        return parts
    part = _spelled(sep, value)
    if len(part) == 0:
        raise ValueError("empty separator")
    while first <= len(value):
        at = _next_match(value, part, first)
        end = len(value) if at < 0 else at
        parts.append(_between(value, first, end))
        first = end + len(part)
    return parts


SEARCHES: dict[str, Callable[..., Any]] = {
    "find": _find,
    "index": _index,
    "count": _count,
    "startswith": functools.partial(_has_end, False),
    "endswith": functools.partial(_has_end, True),
}
_METHODS: dict[str, Callable[..., Any]] = {
    **SEARCHES,
    **{name: functools.partial(_all_pass, name) for name in ("isalnum", "isalpha", "isdigit", "isspace")},
    **{name: functools.partial(_is_in_case, name) for name in ("islower", "isupper")},
    **{name: functools.partial(_with_case, name) for name in ("lower", "upper")},
}
_OF_STRETCHES: dict[str, Callable[..., Any]] = {
    "split": _split,
    "strip": functools.partial(_strip, True, True),
    "lstrip": functools.partial(_strip, True, False),
    "rstrip": functools.partial(_strip, False, True),
}


def method(name: str, value: Spelled, /, *args: Any, **kwargs: Any) -> Any:
    rule = _METHODS.get(name) or (_OF_STRETCHES.get(name) if isinstance(value, Chars) else None)
    for k, each in enumerate(args):
        if isinstance(each, Choice):
            return branches.for_each_at(args, k, functools.partial(method, name, value, **kwargs))
    if rule and binds(rule, (value, *args), kwargs):
        return rule(value, *args)
    if name not in text.TEXT_METHODS or value.python_type is not str:
        need_items(f"for its `{name}`")
    return text.method(name, value, *args, **kwargs)


@implements(ord)
def _ord(value: Any) -> Int:
    if not isinstance(value, Spelled):
        return ord(value.constant("by `ord`"))
    message = "ord() expected a character, but string of length {} found"
    raise_when(integers.negate(integers.equal(value.length, 1)), TypeError, message, value.length)
    return value.code(0)


@implements(chr)
def _chr(code: Any) -> Any:
    if not ((all_stores() or crops.are_possible()) and code.origins & DATA):
        return chr(code)
    code = integers.as_index(code)
    outside = integers.either(integers.less(code, 0), integers.less(LAST_CODE, code))
    raise_when(outside, ValueError, "chr() arg not in range(0x110000)")
    return Char.from_parts([integers.within(code, 0, LAST_CODE)])


def to_int(value: Spelled) -> Int:
    """Of one digit."""
    other = integers.negate(integers.both(integers.equal(value.length, 1), truth(_passes("isdigit", value, 0))))
    failures.refuse_when(integers.flag(other), "This needs text that is one digit.", "Use `ord`.", always=True)
    return integers.within(integers.sub(value.code(0), ord("0")), 0, 9)
