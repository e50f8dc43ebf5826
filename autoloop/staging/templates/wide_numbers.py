"""Where a Python integer that may need more than 64 bits meets another, both are carried as limbs."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeGuard

import numpy as np

from autoloop.staging.state.anatomy import Shape
from autoloop.staging.state.objects import Pin
from autoloop.staging.templates.variants import Number, Record, Template, Variant
from autoloop.values import integers, wide
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind
from autoloop.values.wide import Wide

KEY = Shape(Wide, ())


def _is_int(variant: Variant | None) -> TypeGuard[Number]:
    is_plain = isinstance(variant, Number) and not variant.cases and variant.kind is Kind.PYTHON
    return is_plain and variant.dtype == np.int64 and max(variant.hi, ~variant.lo) <= wide.MOST  # type: ignore[union-attr]


def _as_limbs(number: Number) -> Record:
    def limb(k: int, lo: int, hi: int) -> Template:
        is_top = k == wide.LIMBS - 1
        dtype, kind = (np.dtype(np.int64), Kind.PYTHON) if is_top else (wide.LIMB, Kind.NUMPY)
        same = Pin(lo if is_top else dtype.type(lo)) if lo == hi else None
        return (Number(dtype, kind, is_top, lo, hi, same, number.origins),)

    return Record(KEY, tuple(limb(k, *ends) for k, ends in enumerate(wide.bounds_of_limbs(number.lo, number.hi))))


def _has_ints(variant: Variant | None) -> bool:
    """Whether it is a number of several types, of which `int` is one. That keeps the narrow integers."""
    return isinstance(variant, Number) and any(map(_is_int, variant.cases))


def lined_up(merged: dict[Hashable, Variant], variant: Variant) -> Variant:
    """`variant`, in the form in which it joins `merged`. That may change too."""
    if _is_int(number := merged.get("number")):
        is_either_wide = _is_int(variant) and wide.is_too_wide(min(number.lo, variant.lo), max(number.hi, variant.hi))
        if KEY not in merged and (variant.key == KEY or (is_either_wide and variant != number)):
            del merged["number"]
            merged[KEY] = _as_limbs(number)
    return _as_limbs(variant) if KEY in merged and _is_int(variant) and not _has_ints(merged.get("number")) else variant


def fitted(template: Template, value: Any) -> Any:
    """An integer as limbs, if that is how the template has it."""
    is_int = type(value) is int or (type(value) is Scalar and value.python_type is int)
    if not is_int or not any(variant.key == KEY for variant in template) or any(map(_has_ints, template)):
        return value
    return Wide.of(value) if max(integers.upper(value), ~integers.lower(value)) <= wide.MOST else value
