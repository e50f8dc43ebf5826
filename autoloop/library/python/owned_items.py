"""Changing an item that only its list or dict refers to, where compiled code holds the items by value."""

from __future__ import annotations

import copy
from typing import Any

from autoloop.library.python import items
from autoloop.library.table import call
from autoloop.staging.control import branches
from autoloop.staging.state import objects
from autoloop.staging.templates.choice import Choice
from autoloop.tracing.context import current
from autoloop.tracing.signals import Restart


def borrow(owner: object, index: Any, variable: str) -> Any:
    """`owner[index]`, or a copy to change if `variable` has ever held an item by value."""
    item, decided = items.get_item(owner, index), current().decisions.replaced_items
    if variable in decided:
        return _copy(item)
    # Lists that grow inside a stand-in take minutes to compile, so a change to its values stays refused.
    if _is_sealed(item) and not isinstance(owner, objects.StandIn):
        decided.add(variable)
        raise Restart
    return item


def give_back(owner: Any, index: Any, variable: str, item: Any) -> None:
    if variable in current().decisions.replaced_items:
        items.set_item(owner, index, item)


def _is_sealed(item: object) -> bool:
    return any(map(_is_sealed, item.alternatives)) if isinstance(item, Choice) else id(item) in current().seals


def _copy(item: object) -> Any:
    if isinstance(item, Choice):
        return branches.for_each(item, _copy)
    return call(copy.copy, item) if isinstance(item, (list, dict, set, objects.StandIn)) else item
