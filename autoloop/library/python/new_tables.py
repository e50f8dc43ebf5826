"""A list of lists that a comprehension makes, such as a dynamic program's table, packed as an argument would be."""

from __future__ import annotations

from typing import Any

from autoloop.library.python import iterables
from autoloop.library.table import xp
from autoloop.staging.containers import handles, lists
from autoloop.staging.containers.ragged import Ragged, Row
from autoloop.staging.control.iteration import for_each
from autoloop.staging.control.steps import Lazy, Steps, source_of
from autoloop.staging.state import surroundings
from autoloop.staging.state.stores import add_store, all_stores, need_items
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.rows import length_of
from autoloop.tracing.context import current
from autoloop.tracing.origins import NONE
from autoloop.tracing.signals import Restart
from autoloop.values import crops, integers
from autoloop.values.traced import Kind, origins_of

_FEW_ROWS, _MANY_ROWS = 8, 256


def note_growth(rows: Choice) -> None:
    """One of these lists is about to change its length, which would be compiled for each."""
    decisions = current().decisions
    are_many = len(rows.alternatives) > _FEW_ROWS and {list} == set(map(type, rows.alternatives))
    if are_many and crops.are_possible() and decisions.packs and not decisions.rows_grow:
        decisions.rows_grow = True
        raise Restart


def of_new_rows(rows: Lazy) -> Any:
    """Each item of `rows` is a list that nothing else refers to. A few are quicker as lists of their own."""
    trace = current()
    if not (crops.are_possible() and trace.decisions.packs and len(trace.blocks) == 1):
        return rows
    source = source_of(rows)
    count = source.length() if isinstance(source, Steps) else None
    crops.prefer_constant(origins_of(count))
    if count is None or (
        isinstance(count, int) and count <= (_FEW_ROWS if all_stores() or trace.decisions.rows_grow else _MANY_ROWS)
    ):
        return Lazy(lambda: source)
    trace.uses.cropping = trace.uses.packs = True
    surroundings.outside().unconverted.need_operators()
    entries: list[Any] = []
    spans: list[Any] = []

    def add(row: object) -> None:
        if type(row) is not list:
            need_items("where it is not a list")
        for entry in row:
            handles.require_no_identity(entry)
        spans.append((length_of(entries), length_of(row)))
        entries.extend(row)

    for_each(Lazy(lambda: source), add)
    entries[:] = [lists.gathered(entries, NONE)] if entries else []
    starts, lengths = lists.by_position([lists.gathered(spans, NONE)])
    add_store(store := Ragged(-1 - len(all_stores()), starts, lengths, list(lengths), entries))
    [places] = iterables.array_items(xp.arange(integers.maximum(count, 0)), Kind.PYTHON)
    return [places.with_columns(handles.template(Row, store, places.item), places.columns)]
