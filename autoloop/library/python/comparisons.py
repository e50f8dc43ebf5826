"""`==`, `is` and `in`, which Python would answer with a plain bool without asking a traced value."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from autoloop.library import known
from autoloop.library.python import packed, strings
from autoloop.library.python.conversions import is_bound
from autoloop.library.python.iterables import generator
from autoloop.library.table import call
from autoloop.source import is_user_code
from autoloop.staging.containers.handles import Handle, Member
from autoloop.staging.containers.letters import Spelled
from autoloop.staging.containers.ragged import Row
from autoloop.staging.control import branches
from autoloop.staging.control.steps import Range, require_all_keys
from autoloop.staging.control.truth import truth
from autoloop.staging.state import anatomy, objects
from autoloop.staging.state.stores import need_items
from autoloop.staging.templates import aliases
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.merging import choose
from autoloop.staging.templates.rows import has_rows, length_of
from autoloop.tracing.context import current
from autoloop.tracing.signals import need_constant
from autoloop.values import integers
from autoloop.values.array import Array
from autoloop.values.integers import Bool
from autoloop.values.mixed import Mixed
from autoloop.values.scalar import Scalar, is_number
from autoloop.values.traced import Kind, Traced, origins_of

_FEW = 16


def eq(left: Any, right: Any) -> Any:
    if _is_word(left) and _is_word(right):
        codes: dict[str, int] = {}
        return integers.equal(_code_of(left, codes), _code_of(right, codes))
    if isinstance(left, Choice) and not all(objects.is_value(each) or is_number(each) for each in left.alternatives):
        return branches.for_each(left, lambda each: eq(each, right))
    if isinstance(right, Choice) and not isinstance(left, Choice) and anatomy.split(left):
        return branches.for_each(right, lambda each: eq(left, each))
    if isinstance(left, Handle) or isinstance(right, Handle):
        return _handles_equal(left, right)
    alike = any(isinstance(left, cls) and isinstance(right, cls) for cls in (list, tuple, collections.deque))
    if alike and not known.is_known((*left, *right)):
        return _sequences_equal(left, right)
    if isinstance(left, dict) and isinstance(right, dict) and not known.is_known((left, right)):
        require_all_keys(left, in_order=False)
        require_all_keys(right, in_order=False)
        return left.keys() == right.keys() and _sequences_equal(list(left.values()), [right[key] for key in left])
    outcome = _by_own_method(left, right)
    return left == right if outcome is NotImplemented else outcome


def _handles_equal(left: object, right: object) -> Any:
    if isinstance(left, Row) or isinstance(right, Row):
        return eq(packed.as_read(left), packed.as_read(right))
    classes = (each.python_type if isinstance(each, Member) else type(each) for each in (left, right))
    return is_(left, right) if all(cls.__eq__ is object.__eq__ for cls in classes) else left == right


def _by_own_method(left: object, right: object) -> Any:
    """What the user's `__eq__`, or the one that `dataclass` wrote, says."""
    code = getattr(type(left).__eq__, "__code__", None)
    if code is None or not is_user_code(code):
        return NotImplemented
    if not code.co_filename.startswith("<string>"):
        return call(type(left).__eq__, left, right)
    if not (dataclasses.is_dataclass(left) and type(left) is type(right)):
        return NotImplemented
    names = [field.name for field in dataclasses.fields(left) if field.compare]
    return _sequences_equal(*([getattr(each, name) for name in names] for each in (left, right)))


def _is_word(value: object) -> bool:
    return isinstance(value, Choice) and all(type(each) is str for each in value.alternatives)


def _code_of(word: Choice, codes: dict[str, int]) -> Any:
    return choose(word.selector, [codes.setdefault(each, len(codes)) for each in word.alternatives])


def ne(left: object, right: Any) -> Any:
    if type(left).__ne__ is object.__ne__ or isinstance(left, (list, tuple, dict, Choice)) or _is_row(left, right):
        outcome = eq(left, right)
        return ~outcome if isinstance(outcome, Array) else integers.negate(truth(outcome))
    return left != right


def _is_row(*values: Any) -> bool:
    return any(isinstance(each, Row) for each in values)


def _any_of(conditions: Iterable[Bool]) -> Bool:
    return functools.reduce(integers.either, [False, *conditions])


def _all_of(conditions: Iterable[Bool]) -> Bool:
    return functools.reduce(integers.both, [True, *conditions])


def _items_equal(a: object, b: Any) -> Bool:
    if (is_same := packed.identical(a, b)) is not None:
        return branches.cond(is_same, lambda: True, lambda: truth(eq(a, b)))
    return (a is b and not isinstance(a, Scalar)) or truth(eq(a, b))


def _sequences_equal(left: Any, right: Any) -> Bool:
    alike = integers.equal(length_of(left), length_of(right))
    if alike is not False and not (has_rows(left) or has_rows(right)) and all(map(is_number, (*left, *right))):
        return _all_of(map(_items_equal, left, right))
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
    if (is_same := packed.identical(left, right)) is not None:
        return is_same
    if any(isinstance(each, Spelled) for each in (left, right)) and _are_texts(left, right):
        need_items("with `is`")
    if any(isinstance(each, Mixed) for each in (left, right)) and _may_be_bool(right):
        return left.rules.by_type(is_, left, right)
    if isinstance(left, Scalar):
        if _may_be_bool(right):
            return left.letter == "b" and left.kind is Kind.PYTHON and truth(left == right)
        if is_number(right):
            need_constant(origins_of(left, right), "with `is`", "Compare numbers with `==`.")
    _require_known_identity(left, right)
    return False


def _are_texts(*values: Any) -> bool:
    return all(isinstance(each, (str, bytes, Spelled)) for each in values)


def _may_be_bool(value: object) -> bool:
    return type(value) is bool or (isinstance(value, Scalar) and value.letter == "b")


def _require_known_identity(left: object, right: object) -> None:
    """Two objects of the trace may stand for one of Python's, if compiled code copied it."""
    seals = current().seals
    if isinstance(left, Array) and isinstance(right, Array):
        linked = aliases.may_share(left, right) and left.buffer is not right.buffer
        if linked or (id(left.buffer) in seals and id(right.buffer) in seals):
            homes = (home for x in (left, right) for home in x.buffer.root.homes)
            selectors = [selector for home in homes for selector, _ in home.guard]
            need_constant(origins_of(selectors), "to decide which array `is` which")
    elif all(isinstance(each, objects.StandIn) and each._is_handle for each in (left, right)):
        need_items("with `is`")
    elif id(left) in seals and id(right) in seals:
        need_constant(seals[id(left)].origins, "to decide which object `is` which")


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
        return _any_of(matches)
    if isinstance(container, (range, Range)) and (isinstance(container, Range) or isinstance(item, Scalar)):
        offset, step = item - container.start, container.step
        inside = call(bool, (offset // step >= 0) & (offset // step < call(len, container)))
        return integers.both(inside, truth(offset % step == 0))
    if isinstance(container, Spelled) or (isinstance(item, Spelled) and _are_texts(container)):
        return strings.contains(container, item)
    if isinstance(container, Row):
        return call(any, generator(container, lambda each: _items_equal(each, item)))
    if isinstance(container, (str, bytes, Traced)) or (known.is_known(item) and _is_plain(container)):
        return item in (container.constant("as a container") if isinstance(container, Traced) else container)
    if (
        isinstance(container, (list, tuple, set, frozenset))
        and len(container) <= _FEW
        and all(map(is_number, (item, *container)))
    ):
        return _any_of(_items_equal(each, item) for each in container)
    return call(any, generator(container, lambda each: _items_equal(each, item)))


def _is_plain(container: object) -> bool:
    if isinstance(container, (list, tuple, collections.deque)):
        return known.is_known(list(container))
    return isinstance(container, (set, frozenset, range))
