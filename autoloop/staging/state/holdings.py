"""What a mutable object holds, read and replaced without running any of the user's code."""

from __future__ import annotations

import contextlib
import operator
import types
from collections.abc import Iterable
from typing import Any

from autoloop.staging.state import pytrees
from autoloop.staging.state.objects import DICTS, SEQUENCES, UNBOUND
from autoloop.values.traced import Traced


@pytrees.cached
def _slots(cls: type) -> dict[str, Any]:
    members = (item for base in cls.__mro__ if "__slots__" in vars(base) for item in vars(base).items())
    return {name: member for name, member in members if isinstance(member, types.MemberDescriptorType)}


def contents(target: object) -> dict[Any, Any]:
    """What a mutable object holds now. A sequence holds one tuple."""
    if isinstance(target, SEQUENCES):
        return {None: tuple(target)}
    if isinstance(target, dict):
        return dict(target.items())
    if isinstance(target, types.CellType):
        try:
            return {None: target.cell_contents}
        except ValueError:
            return {}
    held = dict(vars(target)) if type(target).__dictoffset__ else {}
    for name, member in _slots(type(target)).items():
        with contextlib.suppress(AttributeError):
            held[name] = member.__get__(target)
    if isinstance(target, BaseException):
        held.update(args=target.args, __cause__=held.pop("__cause__", target.__cause__))
    return held


def refill(target: object, held: dict[Any, Any]) -> None:
    """Make `contents(target)` equal `held`, without running any of the user's code."""
    held = {key: value for key, value in held.items() if value is not UNBOUND}
    if isinstance(target, SEQUENCES):
        target.clear()
        (target.update if isinstance(target, set) else target.extend)(held[None])
    elif isinstance(target, dict):
        target.clear()
        for key, value in held.items():
            target[key] = value
    elif isinstance(target, types.CellType):
        target.cell_contents = held.get(None)
        if not held:
            del target.cell_contents
    else:
        _refill_instance(target, held)


def update(target: object, changes: dict[Any, Any]) -> None:
    """Change only these keys of `contents(target)`."""
    if not isinstance(target, dict):
        refill(target, {**contents(target), **changes})
        return
    for key, value in changes.items():
        if value is UNBOUND:
            target.pop(key, None)
        else:
            target[key] = value


def _refill_instance(target: object, held: dict[str, Any]) -> None:
    if isinstance(target, BaseException):
        target.args, cause = held.pop("args"), held.pop("__cause__")
        # A cause that the path decides has no place but among the attributes.
        held.update({"__cause__": cause} if isinstance(cause, Traced) else {})
        target.__cause__ = None if isinstance(cause, Traced) else cause
    for name, member in _slots(type(target)).items():
        member.__set__(target, held.get(name))
        if held.pop(name, UNBOUND) is UNBOUND:
            member.__delete__(target)
    if type(target).__dictoffset__:
        vars(target).clear()
        vars(target).update(held)


def changed_keys(target: object, before: dict[Any, Any], after: dict[Any, Any]) -> list[Any]:
    if isinstance(target, SEQUENCES):
        old, new = before[None], after[None]
        return [] if len(old) == len(new) and all(map(operator.is_, old, new)) else [None]
    changed = [key for key in {**before, **after} if before.get(key, UNBOUND) is not after.get(key, UNBOUND)]
    if not changed and type(target) in DICTS and list(before) != list(after):
        return list(after)[-1:]  # Only the order changed.
    return changed


def put_in_order(target: dict[Any, Any], keys: Iterable[Any]) -> None:
    """Give the dict the order of `keys`, of which it may lack some."""
    for key in keys:
        if key in target:
            target[key] = target.pop(key)
