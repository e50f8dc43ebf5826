"""The methods of lists, dicts and deques, where traced values change what they must do."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable
from typing import Any

from autoloop.library import known
from autoloop.library.python import comparisons, items, iterables, ordering
from autoloop.library.table import call, implements
from autoloop.staging.containers import lists, stand_ins
from autoloop.staging.control import branches
from autoloop.staging.control.iteration import for_each
from autoloop.staging.control.steps import Lazy, note_hashing, pull, require_all_keys, source_of
from autoloop.staging.control.truth import truth
from autoloop.staging.state import holdings, objects
from autoloop.staging.templates import key_order
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.merging import choose
from autoloop.staging.templates.rows import has_rows, length_of
from autoloop.tracing import failures
from autoloop.values import integers
from autoloop.values.checks import raise_when

_PASS_THROUGH = {"append", "clear", "copy"}


def method(owner: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    if isinstance(owner, collections.deque) and name in _DEQUE:
        return _on_deque(owner, name, *args, **kwargs)
    if name == "copy" and isinstance(owner, dict):
        return key_order.copied(owner, owner.copy(*args, **kwargs))
    if (name == "update" or isinstance(owner, set)) and any(isinstance(each, objects.StandIn) for each in args):
        stand_ins.require(owner, f"as a key that `{name}` gets")
    if name == "update" and isinstance(owner, dict):
        with stand_ins.keying(owner):
            return _update(owner, *args, **kwargs)
    if name in _PASS_THROUGH:
        return getattr(owner, name)(*map(branches.bound, args), **kwargs)
    table = _LIST if isinstance(owner, list) else _DICT if isinstance(owner, dict) else {}
    if name in table:
        return table[name](owner, *args, **kwargs)
    if isinstance(owner, dict):
        require_all_keys(owner)
    elif isinstance(owner, (list, collections.deque)):
        holdings.refill(owner, {None: lists.items(list(owner))})
    else:
        note_hashing(list(owner) if name == "pop" else ())
        with stand_ins.keying(owner):
            args = tuple(list(pull(source_of(each))) for each in args) if name == "update" else args
            return getattr(owner, name)(*args, **kwargs)
    return getattr(owner, name)(*args, **kwargs)


def _pop(entries: list[Any], index: Any = -1) -> Any:
    return lists.pop(entries, index) if has_rows(entries) or not known.is_known(index) else entries.pop(index)


def _insert(entries: list[Any], index: Any, value: Any) -> None:
    (lists.insert if has_rows(entries) or not known.is_known(index) else list.insert)(entries, index, value)


def _sort(entries: list[Any], **options: Any) -> None:
    entries[:] = ordering.sorted_list(entries, **options)


def _extend(entries: list[Any], iterable: object) -> None:
    if isinstance(iterable, Lazy) and failures.catcher():
        for_each(iterable, lambda item: entries.append(item))  # An error halfway leaves those before it.
    else:
        entries.extend(iterables.new_list(iterable))


def _matches(entries: Any, value: Any) -> Any:
    return iterables.generator(entries, lambda each: truth(comparisons.eq(each, value)))


def _index(entries: Any, value: Any, *bounds: Any) -> Any:
    if bounds or known.is_known((entries, value)):
        return lists.items(entries).index(value, *bounds)
    found = iterables.generator(call(enumerate, _matches(entries, value)), lambda pair: pair[0], lambda pair: pair[1])
    at = call(next, found, -1)
    raise_when(integers.less(at, 0), ValueError, "the value is not in the list")
    return at


def _remove(entries: list[Any], value: Any) -> None:
    _pop(entries, _index(entries, value))


_LIST: dict[str, Callable[..., Any]] = {
    "extend": _extend,
    "pop": _pop,
    "insert": _insert,
    "reverse": lists.reverse,
    "sort": _sort,
    "index": _index,
    "remove": _remove,
    "count": lambda entries, value: call(sum, _matches(entries, value)),
}


def _extend_left(entries: list[Any], iterable: Any) -> None:
    added = iterables.new_list(iterable)
    lists.reverse(added)
    entries[:0] = added


_DEQUE: dict[str, Callable[..., Any]] = {
    **{name: _LIST[name] for name in ("extend", "reverse", "index", "remove", "count")},
    "append": lambda entries, value: entries.append(branches.bound(value)),
    "appendleft": lambda entries, value: entries.insert(0, branches.bound(value)),
    "extendleft": _extend_left,
    "pop": lambda entries: _pop(entries),
    "popleft": lambda entries: _pop(entries, 0),
}


def _on_deque(owner: collections.deque[Any], name: str, *args: Any, **kwargs: Any) -> Any:
    """A deque would count a run of items as one, so the work is done on a list."""
    entries = list(owner)
    result = _DEQUE[name](entries, *args, **kwargs)
    _refill_deque(owner, entries, keep_left=name.endswith("left"))
    return result


def _refill_deque(owner: collections.deque[Any], entries: list[Any], *, keep_left: bool = False) -> None:
    most = owner.maxlen
    if most is not None and (len(entries) > most or not integers.at_most(length_of(entries), most)):
        entries = items.get_item(entries, slice(most) if keep_left or not most else slice(-most, None))
    holdings.refill(owner, {None: entries})


@implements(collections.deque, always=True)
def _new_deque(iterable: Any = (), maxlen: Any = None) -> collections.deque[Any]:
    made: collections.deque[Any] = collections.deque(maxlen=None if maxlen is None else operator.index(maxlen))
    _refill_deque(made, iterables.new_list(iterable))
    return made


def _get(mapping: dict[Any, Any], key: object, default: Any = None) -> Any:
    if isinstance(key, Choice):
        return branches.for_each(key, lambda each: _get(mapping, each, default))
    if known.is_known(key):
        return branches.or_default(mapping.get(key, objects.UNBOUND), lambda: default)
    selector, found = items.key_position(mapping, key)
    value = choose(integers.select(found, selector, len(mapping)), [*mapping.values(), default])
    return branches.or_default(value, lambda: default)


def _setdefault(mapping: dict[Any, Any], key: Any, default: Any = None) -> Any:
    value = _get(mapping, key, default)
    items.set_item(mapping, key, value)
    return value


def _pop_key(mapping: dict[Any, Any], key: Any, *default: Any) -> Any:
    value = _get(mapping, key, *default) if default else items.get_item(dict(mapping), key)
    with stand_ins.keying(mapping):
        hash(key)
    mapping.pop(key, None)
    return value


def _update(mapping: dict[Any, Any], *args: Any, **kwargs: Any) -> None:
    for source in args:
        if isinstance(source, dict):
            require_all_keys(source)
    sources = [each if isinstance(each, dict) else list(pull(source_of(each))) for each in args]
    counts = isinstance(mapping, collections.Counter)
    for key, value in (collections.Counter if counts else dict)(*sources, **kwargs).items():
        key_order.put(mapping, key, _get(mapping, key, 0) + value if counts else value)


def _move_to_end(mapping: Any, key: object, last: Any = True) -> None:
    if isinstance(key, Choice):
        branches.for_each(key, lambda each: _move_to_end(mapping, each, last))
    elif last is True:
        key_order.put(mapping, key, _pop_key(mapping, key))
    else:
        key_order.require_settled(mapping)
        mapping.move_to_end(key, last)


_DICT: dict[str, Callable[..., Any]] = {
    "get": _get,
    "setdefault": _setdefault,
    "pop": _pop_key,
    "move_to_end": _move_to_end,
}
