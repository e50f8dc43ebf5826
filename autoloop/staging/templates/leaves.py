"""The flat list of arrays, its leaves, that a template stands for."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from autoloop.staging.templates.numbers import leaf_dtypes
from autoloop.staging.templates.variants import Const, Number, Record, Run, Template, Tensor, Variant, Words
from autoloop.values import raw as raws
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
    return [raws.zeros(*aval) for aval in avals]


def blank_columns(item: Template, room: int) -> tuple[Raw, ...]:
    return tuple(raws.zeros((room, *shape), dtype) for shape, dtype in avals_of(item))
