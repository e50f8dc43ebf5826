"""`value[index]`, read, assigned and deleted, for every kind of value."""

from __future__ import annotations

import array
import collections
import operator
from typing import Any, NoReturn

import jax
import numpy as np

from autoloop.library import border, known
from autoloop.library.arrays import joining, records
from autoloop.library.python import comparisons, packed, strings
from autoloop.library.table import call
from autoloop.staging.containers import encoded, lists, stand_ins
from autoloop.staging.containers.encoded import Encoded
from autoloop.staging.containers.handles import Handle, handle_of
from autoloop.staging.containers.letters import Chars, Spelled
from autoloop.staging.containers.ragged import Row
from autoloop.staging.containers.tables import Table
from autoloop.staging.control import branches
from autoloop.staging.control.steps import Range, range_steps
from autoloop.staging.control.truth import truth
from autoloop.staging.state import hidden_state, holdings, objects
from autoloop.staging.templates import key_order
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.merging import choose
from autoloop.staging.templates.rows import has_rows
from autoloop.tracing import failures
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA
from autoloop.tracing.signals import need_constant, refuse
from autoloop.values import crops, integers, subscripts
from autoloop.values.array import Array, adopt
from autoloop.values.checks import position, raise_when
from autoloop.values.scalar import Scalar, is_number
from autoloop.values.traced import Kind, Traced, origins_of

_MUTABLE = (list, collections.deque)


def _split_on_choice(index: Any, action: Any) -> Any:
    """If `index` is a choice or a tuple with one, `action` on each index that it may be; else `None`."""
    if isinstance(index, Choice):
        return (branches.for_each(index, action),)
    for k, entry in enumerate(index if type(index) is tuple else ()):
        if isinstance(entry, Choice):
            return (branches.for_each_at(index, k, lambda *entries: action(entries)),)
    return None


def get_item(value: Any, index: Any) -> Any:
    if type(value) in (list, tuple) and type(index) is int and not has_rows(value):
        return value[index]
    if isinstance(value, Choice):
        return _get_of_choice(value, index)
    if isinstance(value, dict) and isinstance(index, Choice):
        return branches.for_each(
            index, lambda each: get_item(value, each), pure=type(value) is dict and _are_plain(value, index)
        )
    if found := _split_on_choice(index, lambda each: get_item(value, each)):
        return found[0]
    if isinstance(value, (np.ndarray, jax.Array)):
        value = Encoded.of(value) if encoded.is_real(value) and not known.is_known(index) else adopt(value)
    if isinstance(value, Encoded):
        return records.get_item(value, index)
    is_stretch = isinstance(value, bytes) or (isinstance(value, str) and isinstance(index, slice))
    if is_stretch and crops.are_possible() and origins_of(index) & DATA:
        return strings.get_item(Chars.of(value), index)
    if isinstance(value, Array):
        return subscripts.get(value, index)
    if isinstance(value, Scalar):
        if value.kind is Kind.PYTHON:
            raise TypeError(f"'{value.python_type.__name__}' object is not subscriptable")
        return subscripts.get(Array.of(value.raw, value.kind, value.origins), index)
    if isinstance(value, (list, tuple, collections.deque, range, Range, str)):
        return _get_of_sequence(value, index)
    if isinstance(value, dict):
        return _get_of_dict(value, index)
    if isinstance(value, (Handle, Spelled)):
        return packed.get_item(value, index) if isinstance(value, Handle) else strings.get_item(value, index)
    return _on_object("__getitem__", operator.getitem, value, index)


def _are_plain(mapping: dict[Any, Any], keys: Choice) -> bool:
    return all(objects.is_value(key) and not isinstance(mapping.get(key), Choice) for key in keys.alternatives)


def _get_of_choice(value: Choice, index: Any) -> Any:
    if is_number(index) and (table := Table.of(value.alternatives)):
        return table.get(value.selector, index)
    plain = all(
        type(each) is dict or (isinstance(each, (list, tuple)) and not has_rows(each)) for each in value.alternatives
    )
    complete = not any(
        isinstance(each, dict) and isinstance(each.get(index), Choice)
        for each in value.alternatives
        if objects.is_value(index)
    )
    return branches.for_each(
        value, lambda each: get_item(each, index), pure=plain and objects.is_value(index) and complete
    )


def _get_of_sequence(value: Any, index: Any) -> Any:
    if isinstance(index, Array) and index.is_known:
        index = index.constant("")
    if known.is_known(index) and not (isinstance(value, Range) or (isinstance(value, _MUTABLE) and has_rows(value))):
        return value[index]
    if isinstance(index, slice) and not isinstance(value, list):
        need_constant(
            origins_of(index, value if isinstance(value, Range) else ()), f"to slice a {call(type, value).__name__}"
        )
    if isinstance(value, (range, Range)):
        at = position(integers.as_index(index), call(len, value), "range object index out of range")
        return range_steps(value).at(at)
    return lists.get(value if isinstance(value, list) else list(value), index)


def _get_of_dict(mapping: dict[Any, Any], key: object) -> Any:
    if known.is_known(key):
        if type(mapping) in (collections.defaultdict, collections.Counter) and (
            key not in mapping or isinstance(mapping[key], Choice)
        ):
            return _get_or_make(mapping, key)
        return branches.bound(mapping[key], KeyError, key if isinstance(key, str) else repr(key))
    if type(mapping) is not dict:
        with stand_ins.keying(mapping, is_tally=True):
            hash(key)
    selector, found = key_position(mapping, key)
    if failures.is_caught_at_run_time(KeyError):
        branches.cond(found, lambda: None, lambda: raise_missing(key))
    elif isinstance(key, Scalar):
        failures.refuse_if_caught(KeyError, lambda since: key.origins)
        if current().checks:
            failures.record(integers.flag(integers.negate(found)), lambda value: KeyError(value.item()), [key.raw])
    elif isinstance(key, Spelled):
        branches.cond(found, lambda: None, lambda: raise_missing(key))
    else:
        raise_when(integers.negate(found), KeyError, "a key that is known only at run time")
    if not mapping:
        raise KeyError(key)
    return branches.bound(choose(selector, list(mapping.values())), KeyError, "a key that is known only at run time")


def raise_missing(key: Any) -> NoReturn:
    raise KeyError(key)


def _get_or_make(mapping: Any, key: Any) -> Any:
    is_counter = isinstance(mapping, collections.Counter)
    if not is_counter and mapping.default_factory is None:
        return branches.bound(mapping[key], KeyError, repr(key))
    value = branches.or_default(
        mapping.get(key, objects.UNBOUND), lambda: 0 if is_counter else call(mapping.default_factory)
    )
    if isinstance(value, Choice) and any(type(each) is set for each in value.alternatives):
        stand_ins.require(mapping, "to decide which set is in a dict")
    if not is_counter:
        key_order.put(mapping, key, value)
    return value


def key_position(mapping: dict[Any, Any], key: Any) -> tuple[integers.Int, integers.Bool]:
    """Where a traced key is among the dict's keys, and whether it is."""
    selector: integers.Int = 0
    found: integers.Bool = False
    for k, each in enumerate(mapping):
        matches = truth(comparisons.eq(key, each))
        selector, found = integers.select(matches, k, selector), integers.either(found, matches)
    return selector, found


def set_item(value: Any, index: Any, item: Any) -> None:
    if isinstance(value, Choice):
        if is_number(index) and is_number(item) and (table := Table.of(value.alternatives)):
            table.put(value.selector, index, item)
        else:
            branches.for_each(value, lambda each: set_item(each, index, item))
    elif _split_on_choice(index, lambda each: set_item(value, each, item)):
        pass
    elif isinstance(value, Array):
        if isinstance(item, Choice):
            branches.for_each(item, lambda each: set_item(value, index, each))
        else:
            subscripts.put(value, index, item)
    elif isinstance(value, Encoded):
        records.set_item(value, index, item)
    elif isinstance(value, list):
        _set_of_list(value, index, item)
    elif isinstance(value, Handle):
        packed.set_item(value, index, item)
    elif isinstance(value, collections.deque):
        entries = list(value)
        _set_of_list(entries, integers.as_index(index), item)
        holdings.refill(value, {None: entries})
    elif isinstance(value, dict) and not known.is_known(index):
        _set_of_dict(value, index, item)
    elif type(value) in objects.DICTS:
        key_order.put(value, index, item)
    elif isinstance(value, (jax.Array, np.ndarray)):
        refuse(
            "This assigns into an array that was made by code that is not converted.",
            "Copy it first, with `np.array(x)`.",
        )
    elif isinstance(value, Scalar):
        raise TypeError(f"'{value.python_type.__name__}' object does not support item assignment")
    else:
        _on_object("__setitem__", operator.setitem, value, index, item)


def _set_of_list(entries: list[Any], index: Any, item: Any) -> None:
    if isinstance(index, slice):
        new = call(list, item)
        if known.is_known(index) and index == slice(None):
            entries[:] = new
        elif index.step is None and (has_rows(entries) or has_rows(new) or not known.is_known(index)):
            lists.replace(entries, index, new)
        else:
            entries[:] = lists.items(entries)
            entries[index] = lists.items(new)
    elif known.is_known(index) and not has_rows(entries):
        entries[index] = item
    elif is_number(item) and (table := Table.holding(entries)):
        table.put(table.row_of[id(entries)], index, item)
    else:
        lists.put(entries, index, handle_of(item) if len(entries) == 1 and has_rows(entries) else item)


def _set_of_dict(mapping: dict[Any, Any], key: Any, item: Any) -> None:
    fix = "Give the dict all its keys beforehand, or use an array."
    if not mapping or not origins_of(key) & DATA:
        with stand_ins.keying(mapping, is_tally=is_number(item)):
            need_constant(origins_of(key), "as a new key of a dict", fix)
    selector, found = key_position(mapping, key)
    if found is not True and not stand_ins.start_over_when(integers.flag(integers.negate(found)), mapping):
        cause = "A key that is known only at run time is added to a dict."
        failures.refuse_when(integers.flag(integers.negate(found)), cause, fix, always=True)
    for k, (each, old) in enumerate(list(mapping.items())):
        key_order.note_write(mapping, each, integers.equal(selector, k))
        mapping[each] = choose(integers.equal(selector, k), [old, item])


def del_item(value: Any, index: Any) -> None:
    if isinstance(value, Choice):
        branches.for_each(value, lambda each: del_item(each, index))
    elif isinstance(value, list) and not isinstance(index, slice) and (has_rows(value) or not known.is_known(index)):
        lists.pop(value, index)
    elif isinstance(value, list) and isinstance(index, slice) and index.step is None:
        _set_of_list(value, index, [])
    elif isinstance(value, list):
        value[:] = lists.items(value)
        del value[index]
    elif isinstance(value, collections.deque):
        entries = list(value)
        del_item(entries, integers.as_index(index))
        holdings.refill(value, {None: entries})
    elif isinstance(value, Row):
        packed.change(value, lambda entries: del_item(entries, index))
    elif isinstance(value, (Handle, Spelled)):
        value.constant("with `del`")
    elif isinstance(value, Traced):
        raise ValueError("cannot delete array elements")
    elif isinstance(value, dict):
        get_item(dict(value), index)
        with stand_ins.keying(value):
            del value[index]
    else:
        _on_object("__delitem__", operator.delitem, value, index)


def _on_object(name: str, plain: Any, value: object, *args: Any) -> Any:
    cls = type(value)
    if objects.keeps_state_in_attributes(cls) and hasattr(cls, name):
        return call(getattr(cls, name), value, *args)
    if objects.package_of_class(cls) in objects.JAX_PACKAGES:
        return border.call(plain, (value, *args), {})
    if isinstance(value, Traced):
        value.constant("as text that the function looks at")
    if (value is np.r_ or value is np.c_) and not known.is_known(args):
        return joining.concatenated(value, *args)
    if objects.package_of_class(cls) == "numpy" and hasattr(cls, "__getitem__") and not hasattr(cls, "__len__"):
        return known.run(plain, (value, *args), {})
    if cls in (array.array, bytearray):
        stand_ins.require_if_needed(value, known.is_known(args))
    if hidden_state.has_hidden_state(value):
        hidden_state.touch(value)
    return plain(value, *args)
