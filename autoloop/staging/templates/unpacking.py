"""Values from their leaves, as a template says."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from jax import lax

from autoloop.operators import NO_VALUE
from autoloop.staging.state import seals
from autoloop.staging.templates import key_order, numbers
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.leaves import avals_of, blanks
from autoloop.staging.templates.rows import Rows
from autoloop.staging.templates.text import Text
from autoloop.staging.templates.variants import Listing, Number, Path, Record, Run, Template, Tensor, Variant, Words
from autoloop.tracing.origins import DATA, Origins
from autoloop.values import crops, integers
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.forms import Form, Symbol
from autoloop.values.integers import Int
from autoloop.values.mixed import Mixed
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind
from autoloop.values.windows import Padded, Span, full


class Unpacker:
    """Builds values from leaves, in which an integer may stand as itself.

    `made` has each array and mutable object by its place, and `forms` each integer's form by its leaf's position.
    """

    def __init__(self, leaves: Iterable[Any], origins: Origins) -> None:
        self.leaves, self.origins, self.taken = iter(leaves), origins, 0
        self.made: dict[tuple[Path, Hashable], Any] = {}
        self.forms: dict[int, Form] = {}

    def take(self) -> Any:
        self.taken += 1
        return next(self.leaves)

    def unpack(self, template: Template, path: Path = ()) -> Any:
        if len(template) <= 1:
            return self._variant(template[0], path) if template else NO_VALUE
        selector = self.take()
        alternatives = tuple(self._variant(variant, path) for variant in template)
        if raws.is_known(selector):
            return alternatives[int(selector)]
        return Choice(integers.bounded(selector, 0, len(template) - 1, self.origins), alternatives)

    def _variant(self, variant: Variant, path: Path) -> Any:
        if variant.same is not None:
            return variant.same.value
        if isinstance(variant, Number):
            return self._mixed(variant) if variant.cases else self._number(variant, self.take())
        if isinstance(variant, Run):
            columns = tuple(self.take() for _ in avals_of(variant.item))
            start, length = (self._variant(number, path) for number in (variant.start, variant.length))
            return Rows(variant.item, columns, start, length, variant.capacity, variant.origins | self.origins)
        if isinstance(variant, Words):
            return Text(variant.render.value, [self.take() for _ in variant.avals], DATA)
        made: Any
        if isinstance(variant, Tensor):
            made = self._array(variant)
        elif isinstance(variant, Listing):
            made = [self.unpack(each, (*path, variant.key, k)) for k, each in enumerate(variant.entries)]
        else:
            assert isinstance(variant, Record)
            fields = [self.unpack(each, (*path, variant.key, k)) for k, each in enumerate(variant.fields)]
            if not variant.shape.is_mutable:
                return variant.shape.build(fields)
            made = variant.shape.build(fields)
            if variant.shape.timed:
                key_order.resume(made, fields[len(variant.shape.keys) :])
        self.made[path, variant.key] = made
        return made

    def _mixed(self, variant: Number) -> Any:
        promoted, origins = self._number(variant, self.take()), variant.origins | self.origins
        if not isinstance(promoted, Scalar):
            form = integers.form(promoted) if raws.letter(variant.dtype) in "biu" else None
            promoted = Scalar(variant.dtype.type(promoted), variant.kind, origins, form)
        tag, cases = self.take(), []
        for case in variant.cases:
            if case.same is not None:
                cases.append(case.same.value)
                continue
            leaf = self.take() if numbers.is_kept_apart(case, variant) else _demoted(promoted.raw, case.dtype)
            cases.append(Unpacker([leaf], origins).unpack((case,)))
        if raws.is_known(tag):
            return cases[int(tag)]
        return Mixed(promoted, integers.bounded(tag, 0, len(cases) - 1, origins), tuple(cases))

    def _number(self, variant: Number, leaf: object) -> Any:
        origins = variant.origins | self.origins
        if isinstance(leaf, Scalar):
            return Scalar(leaf.raw, variant.kind, leaf.origins, leaf.form)
        if (isinstance(leaf, int) or raws.is_known(leaf)) and variant.kind <= Kind.NUMPY:
            value = np.asarray(leaf, variant.dtype)[()]
            return value.item() if variant.kind is Kind.PYTHON else value
        leaf = variant.dtype.type(leaf) if isinstance(leaf, int) else leaf
        if variant.weak and variant.kind > Kind.NUMPY:
            leaf = raws.weakly_typed(leaf)
        if raws.letter(variant.dtype) not in "iu":
            return Scalar(leaf, variant.kind, origins)
        form = self.forms[self.taken - 1] = Symbol(variant.lo, variant.hi).form
        return Scalar(leaf, variant.kind, origins, form)

    def _array(self, variant: Tensor) -> Array:
        data, origins = self.take(), variant.origins | self.origins

        def span(bound: int, name: Hashable) -> Span:
            own, named = integers.bounded(self.take(), 0, bound, origins), crops.named(name)
            return Span(0, own if named is None else named, bound)

        axes = zip(variant.bounds, variant.windowed, variant.lengths)
        extents = tuple(span(bound, name) if windowed else full(bound) for bound, windowed, name in axes)
        return Array.of(Padded(data, extents), variant.kind, origins, variant.layout)


def _demoted(promoted: Raw, dtype: np.dtype) -> Raw:
    """On the path where it matters, `dtype` holds the number."""
    is_float_to_integer = not raws.is_known(promoted) and promoted.dtype.kind == "f" and dtype.kind in "iu"
    return lax.convert_element_type(promoted, dtype) if is_float_to_integer else raws.cast(promoted, dtype)


def item_of(rows: Rows, at: Int) -> Any:
    """The item at a position that is in range. It is a copy, so what is mutable in it is sealed."""
    at = integers.add(rows.start, at)
    if not rows.room:
        leaves = blanks(avals_of(rows.item))
    else:
        leaves = [
            column[at]
            if isinstance(at, int) and raws.is_known(column)
            else raws.take_row(raws.lift(column), integers.raw(at))
            for column in rows.columns
        ]
    index_origins = at.origins if isinstance(at, Scalar) else frozenset()
    unpacker = Unpacker(leaves, rows.made_by | index_origins)
    item = unpacker.unpack(rows.item)
    for made in unpacker.made.values():
        seals.seal(made, rows.made_by)
    return item
