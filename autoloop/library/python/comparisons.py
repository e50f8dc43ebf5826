"""`==`, `is` and `in`, which Python would answer with a plain bool without asking a traced value."""

from __future__ import annotations

import collections
import dataclasses
import functools
from typing import Any

import numpy as np

from autoloop.library import known
from autoloop.library.python.conversions import is_bound
from autoloop.library.python.iterables import generator
from autoloop.library.table import call
from autoloop.source import is_user_code
from autoloop.staging import aliases, branches, objects
from autoloop.staging.choice import Choice
from autoloop.staging.merging import choose
from autoloop.staging.rows import has_rows, length_of
from autoloop.staging.steps import Range, require_all_keys
from autoloop.staging.truth import truth
from autoloop.tracing.context import current
from autoloop.tracing.signals import need_constant
from autoloop.values import integers
from autoloop.values.array import Array
from autoloop.values.integers import Bool
from autoloop.values.scalar import Scalar, is_number
from autoloop.values.traced import Kind, Traced, origins_of

_FEW = 16


def eq(left: Any, right: Any) -> Any:
    if _is_word(left) and _is_word(right):
        codes: dict[str, int] = {}
        return integers.equal(_code_of(left, codes), _code_of(right, codes))
    if isinstance(left, Choice) and not all(objects.is_value(each) or is_number(each) for each in left.alternatives):
        return branches.for_each(left, lambda each: eq(each, right))
    if isinstance(right, Choice) and not isinstance(left, Choice) and objects.split(left):
        return branches.for_each(right, lambda each: eq(left, each))
    alike = any(isinstance(left, cls) and isinstance(right, cls) for cls in (list, tuple, collections.deque))
    if alike and not known.is_known((*left, *right)):
        return _sequences_equal(left, right)
    if isinstance(left, dict) and isinstance(right, dict) and not known.is_known((left, right)):
        require_all_keys(left), require_all_keys(right)  # type: ignore[func-returns-value]
        return left.keys() == right.keys() and _sequences_equal(list(left.values()), [right[key] for key in left])
    method = getattr(type(left).__eq__, "__code__", None)
    if method and is_user_code(method):
        if method.co_filename.startswith("<string>") and dataclasses.is_dataclass(left) and type(left) is type(right):
            names = [field.name for field in dataclasses.fields(left) if field.compare]
            return _sequences_equal(*([getattr(each, name) for name in names] for each in (left, right)))
        if (
            not method.co_filename.startswith("<string>")
            and (outcome := call(type(left).__eq__, left, right)) is not NotImplemented
        ):
            return outcome
    return left == right


def _is_word(value: Any) -> bool:
    return isinstance(value, Choice) and all(type(each) is str for each in value.alternatives)


def _code_of(word: Choice, codes: dict[str, int]) -> Any:
    return choose(word.selector, [codes.setdefault(each, len(codes)) for each in word.alternatives])


def ne(left: Any, right: Any) -> Any:
    if type(left).__ne__ is object.__ne__ or isinstance(left, (list, tuple, dict, Choice)):
        outcome = eq(left, right)
        return ~outcome if isinstance(outcome, Array) else integers.negate(truth(outcome))
    return left != right


def _items_equal(a: Any, b: Any) -> Bool:
    return (a is b and not isinstance(a, Scalar)) or truth(eq(a, b))


def _sequences_equal(left: Any, right: Any) -> Bool:
    alike = integers.equal(length_of(left), length_of(right))
    if alike is not False and not (has_rows(left) or has_rows(right)) and all(map(is_number, (*left, *right))):
        return functools.reduce(integers.both, map(_items_equal, left, right), True)  # type: ignore[arg-type]
    return branches.cond(
        alike, lambda: call(all, generator(call(zip, left, right), lambda pair: _items_equal(*pair))), lambda: False
    )


def is_(left: Any, right: Any) -> Bool:
    if left is right and not (isinstance(left, Choice) and left.may_be_unbound):
        return True
    if isinstance(left, Choice):
        return branches.for_each(left, lambda each: is_(each, right), pure=True)
    if isinstance(right, Choice) or (isinstance(right, Scalar) and not isinstance(left, Scalar)):
        return is_(right, left)
    if isinstance(left, Scalar):
        if type(right) is bool or (isinstance(right, Scalar) and right.letter == "b"):
            return left.letter == "b" and left.kind is Kind.PYTHON and truth(left == right)
        if is_number(right):
            need_constant(origins_of(left, right), "with `is`", "Compare numbers with `==`.")
    seals = current().seals
    if isinstance(left, Array) and isinstance(right, Array):
        if (aliases.may_share(left, right) and left.buffer is not right.buffer) or all(
            id(x.buffer) in seals for x in (left, right)
        ):
            homes = (home for x in (left, right) for home in x.buffer.root.homes)
            need_constant(
                origins_of([selector for home in homes for selector, _ in home.guard]),
                "to decide which array `is` which",
            )
    elif id(left) in seals and id(right) in seals:
        need_constant(seals[id(left)].origins, "to decide which object `is` which")
    return False


def is_not(left: Any, right: Any) -> Bool:
    return integers.negate(is_(left, right))


def contains(container: Any, item: Any) -> Bool:
    if isinstance(container, Choice):
        return branches.for_each(container, lambda each: contains(each, item))
    if isinstance(item, Choice):
        return branches.for_each(item, lambda each: contains(container, each))
    if isinstance(container, (Array, np.ndarray)):
        return truth(call(np.any, container == item))
    if objects.keeps_state_in_attributes(type(container)) and hasattr(container, "__contains__"):
        return truth(call(type(container).__contains__, container, item))
    if isinstance(container, dict):
        if known.is_known(item):
            return item in container and is_bound(container[item])
        matches = (integers.both(truth(eq(item, key)), is_bound(value)) for key, value in container.items())
        return functools.reduce(integers.either, matches, False)  # type: ignore[arg-type]
    if isinstance(container, (range, Range)) and (isinstance(container, Range) or isinstance(item, Scalar)):
        offset, step = item - container.start, container.step
        inside = call(bool, (0 <= offset // step) & (offset // step < call(len, container)))
        return integers.both(inside, truth(offset % step == 0))
    if isinstance(container, (str, bytes, Traced)) or (known.is_known(item) and _is_plain(container)):
        return item in (container.constant("as a container") if isinstance(container, Traced) else container)
    if (
        isinstance(container, (list, tuple, set, frozenset))
        and len(container) <= _FEW
        and all(map(is_number, (item, *container)))
    ):
        return functools.reduce(integers.either, (_items_equal(each, item) for each in container), False)  # type: ignore[arg-type]
    return call(any, generator(container, lambda each: _items_equal(each, item)))


def _is_plain(container: Any) -> bool:
    if isinstance(container, (list, tuple, collections.deque)):
        return known.is_known(list(container))
    return isinstance(container, (set, frozenset, range))
