"""Objects in a list that would not outlive the block that made them.

A branch that appends an object from before it keeps a reference. That holds only as far as the end of the block that
made the object: from there on the list has a copy, and the object is sealed.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from autoloop.staging.state import anatomy, holdings, objects, seals
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.describing import Describer, IsOld
from autoloop.staging.templates.packing import mapped
from autoloop.staging.templates.rows import Rows
from autoloop.staging.templates.variants import Template, by_value, constants_in
from autoloop.tracing.origins import Origins
from autoloop.values.traced import Traced


def detach(roots: Iterable[Any], is_old: IsOld, origins: Origins) -> bool:
    """Put copies in the lists among `roots` and the new objects that they reach. Returns whether any needed them."""
    pending, seen, found = list(roots), dict[int, Any](), False
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        parts = _parts(value)
        if isinstance(value, objects.SEQUENCES) and any(_refers_to_new(entry, is_old) for entry in parts):
            parts = [_with_copies(each, is_old, origins) if _refers_to_new(each, is_old) else each for each in parts]
            holdings.refill(value, {None: parts})
            found = True
        pending += (each for each in parts if type(each) not in objects.ATOMS and not is_old(each))
    return found


def _parts(value: object) -> list[Any]:
    if isinstance(value, Traced):
        return list(value.alternatives) if isinstance(value, Choice) else []
    if isinstance(value, objects.SEQUENCES):
        return list(value)
    if objects.is_mutable(value):
        return list(holdings.contents(value).values())
    return (anatomy.split(value) or (None, []))[1]


def _refers_to_new(entry: object, is_old: IsOld) -> bool:
    held = constants_in(entry.item) if isinstance(entry, Rows) else ()
    return any(not is_old(each) and anatomy.split_traced(each) is not None for each in held)


def _with_copies(rows: Rows, is_old: IsOld, origins: Origins) -> Rows:
    detach((each for each in constants_in(rows.item) if not is_old(each)), is_old, origins)

    def copy(item: Any, is_old: IsOld) -> tuple[Template, Any]:
        describer = Describer(is_old)
        template = describer.template(item)
        for sighting in describer.sightings:
            seals.seal(sighting.value, origins)
        return by_value(template), item

    made = mapped(rows, copy, is_old)
    return Rows(made.item, made.columns, made.start, made.length, made.capacity, origins)
