"""The flat list of arrays, its leaves, that a template stands for."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from autoloop.ir.cropping import OPEN, is_open
from autoloop.staging.templates.numbers import leaf_dtypes
from autoloop.staging.templates.variants import Const, Listing, Number, Record, Run, Template, Tensor, Variant, Words
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA
from autoloop.tracing.signals import Restart
from autoloop.values import crops
from autoloop.values import raw as raws
from autoloop.values.integers import Int
from autoloop.values.raw import Raw

Aval = tuple[tuple[int, ...], Any]
SELECTOR = np.dtype(np.int32)


def avals_of(template: Template) -> list[Aval]:
    found: list[Aval] = [((), SELECTOR)] if len(template) > 1 else []
    return found + [aval for variant in template for aval in variant_avals(variant)]


def variant_avals(variant: Variant) -> list[Aval]:
    if variant.same is not None:
        return []
    if isinstance(variant, Number):
        return [((), dtype) for dtype in leaf_dtypes(variant)]
    if isinstance(variant, Tensor):
        return [(variant.bounds, variant.dtype), *[((), raws.index_dtype())] * sum(variant.windowed)]
    if isinstance(variant, Run):
        columns = [((variant.capacity, *shape), dtype) for shape, dtype in avals_of(variant.item)]
        return columns + variant_avals(variant.start) + variant_avals(variant.length)
    if isinstance(variant, Words):
        return list(variant.avals)
    assert not isinstance(variant, Const)
    return [
        aval for each in (variant.fields if isinstance(variant, Record) else variant.entries) for aval in avals_of(each)
    ]


def blanks(avals: Iterable[Aval]) -> list[Raw]:
    """An axis without a bound is empty."""
    return [
        crops.cropped(raws.zeros(shape, dtype), {k: 0 for k, n in enumerate(shape) if n >= OPEN})
        for shape, dtype in avals
    ]


def blank_columns(item: Template, room: int) -> tuple[Raw, ...]:
    columns = []
    for (shape, dtype), lengths in zip(avals_of(item), open_lengths(item)):
        lengths = {axis + 1: length for axis, length in lengths.items()} | ({0: 0} if room >= OPEN else {})
        columns.append(crops.cropped(raws.zeros((room, *shape), dtype), lengths))
    return tuple(columns)


def open_lengths(item: Template) -> list[dict[int, Int]]:
    """For each leaf of a list's item, the lengths of its axes without a bound. All items must have the same."""
    found: list[dict[int, Int]] = [{}] if len(item) > 1 else []
    for variant in item:
        if isinstance(variant, (Record, Listing)):
            parts = variant.fields if isinstance(variant, Record) else variant.entries
            found += [each for part in parts for each in open_lengths(part)]
            continue
        for shape, _ in variant_avals(variant):
            axes = [axis for axis, size in enumerate(shape) if size >= OPEN]
            lengths = {
                k: n for k in axes if isinstance(variant, Tensor) and (n := crops.named(variant.lengths[k])) is not None
            }
            if len(lengths) < len(axes):
                trace = current()
                if isinstance(variant, Run) and trace.uses.recursion and not trace.decisions.bounds_lists:
                    trace.decisions.bounds_lists = True  # Padding would leave no stack for the recursion.
                    raise Restart
                crops.need_padding(
                    getattr(variant, "origins", DATA), "The items of a list have lengths without a bound."
                )
            found.append(lengths)
    return found


def has_windows(template: Template) -> bool:
    """Whether some leaf may be cropped."""

    def has(variant: Variant) -> bool:
        if isinstance(variant, (Record, Listing)):
            return any(map(has_windows, variant.fields if isinstance(variant, Record) else variant.entries))
        if isinstance(variant, Tensor):
            return any(variant.windowed)
        return isinstance(variant, Words) or any(is_open(shape) for shape, _ in variant_avals(variant))

    return crops.are_possible() and any(map(has, template))
