"""Templates: the types of values that meet where paths join.

A template is a tuple of variants, of which a value is exactly one. A variant whose `same` is set stands for that very
object on every path, so nothing of it has to be carried.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from autoloop.staging.state.anatomy import Shape
from autoloop.staging.state.objects import Pin
from autoloop.tracing.origins import NONE, Origins
from autoloop.values import raw as raws
from autoloop.values.traced import Kind


@dataclass(frozen=True)
class Const:
    """One particular object."""

    same: Pin

    @property
    def key(self) -> Hashable:
        return self.same


@dataclass(frozen=True)
class Number:
    """`lo` and `hi` bound an integer. If its type depends on the path, it has `cases` and is promoted over them."""

    dtype: Any
    kind: Kind
    weak: bool
    lo: int = 0
    hi: int = 0
    same: Pin | None = None
    origins: Origins = field(default=NONE, compare=False)
    cases: tuple[Number, ...] = ()
    always: Pin | None = None
    """The one float that a list holds here, such as its sentinel. As a case it needs no column."""

    @property
    def key(self) -> Hashable:
        return str(self.dtype) if raws.letter(self.dtype) == "k" else "number"


@dataclass(frozen=True)
class Tensor:
    """Each of `lengths` is the form of a length that the whole function can see, if the axis always has that one."""

    dtype: Any
    bounds: tuple[int, ...]
    windowed: tuple[bool, ...]
    kind: Kind
    layout: str | None
    same: Pin | None = None
    origins: Origins = field(default=NONE, compare=False)
    lengths: tuple[Hashable, ...] = ()

    @property
    def family(self) -> Hashable:
        """A window can stand for any array of its family."""
        return str(self.dtype), len(self.bounds)

    @property
    def key(self) -> Hashable:
        return self.family if any(self.windowed) else (self.family, self.bounds)


@dataclass(frozen=True)
class Record:
    """A tuple, or a dict, object or function that is made anew on the way."""

    shape: Shape
    fields: tuple[Template, ...]
    same = None

    @property
    def key(self) -> Hashable:
        return self.shape


@dataclass(frozen=True)
class Run:
    """Items of a list, held in columns. A loop adds `growth` a step to `base`; past a `limit` it starts over."""

    item: Template
    capacity: int
    start: Number
    length: Number
    same: Pin | None = None
    growth: int = 0
    base: int = 0
    limit: Hashable = None
    origins: Origins = field(default=NONE, compare=False)
    key = "run"


@dataclass(frozen=True)
class Listing:
    """A list: entries that are carried one by one, then a run for all the rest."""

    head: tuple[Template, ...]
    tail: Run | None = None
    same = None
    key = "list"

    @property
    def entries(self) -> tuple[Template, ...]:
        return self.head if self.tail is None else (*self.head, (self.tail,))


@dataclass(frozen=True)
class Words:
    """Text that the host will format from arrays with these shapes and dtypes."""

    render: Pin
    avals: tuple[tuple[tuple[int, ...], Any], ...]
    same = None

    @property
    def key(self) -> Hashable:
        return self.render


Variant = Const | Number | Tensor | Record | Run | Listing | Words
Template = tuple[Variant, ...]
Path = tuple[Hashable, ...]


def position_of(template: Template, key: Hashable, family: Hashable = None) -> int | None:
    keys = [variant.key for variant in template]
    return keys.index(key) if key in keys else keys.index(family) if family in keys else None


def run_in(template: Template) -> Run | None:
    return template[0] if template and isinstance(template[0], Run) else None


def variants_in(template: Template, path: Path) -> Iterator[tuple[Path, Template]]:
    """Each template that keeps its identity inside `template`; the items of runs do not."""
    yield path, template
    for variant in template:
        children = (
            variant.fields if isinstance(variant, Record) else variant.head if isinstance(variant, Listing) else ()
        )
        for k, child in enumerate(children):
            yield from variants_in(child, (*path, variant.key, k))


def constants_in(template: Template) -> Iterator[Any]:
    """The objects that the template holds by identity, at any depth."""
    for variant in template:
        if isinstance(variant, Const):
            yield variant.same.value
        for child in getattr(variant, "fields", getattr(variant, "entries", [getattr(variant, "item", ())])):
            yield from constants_in(child)


def by_value(template: object) -> Any:
    """The template of a list's item, which is a copy and so never the `same` as anything."""
    if isinstance(template, tuple):
        return tuple(map(by_value, template))
    if isinstance(template, Record):
        return Record(template.shape, by_value(template.fields))
    if isinstance(template, Listing):
        return Listing(by_value(template.head), by_value(template.tail))
    if isinstance(template, Run):
        start, length = (
            n if n.same and isinstance(n.same.value, int) else by_value(n) for n in (template.start, template.length)
        )
        return dataclasses.replace(template, same=None, start=start, length=length)
    if isinstance(template, Number):
        cases = tuple(case if _float_in(case) else by_value(case) for case in template.cases)
        return dataclasses.replace(template, same=None, cases=cases, always=template.always or _float_in(template))
    if isinstance(template, Tensor) and template.same is not None:
        return dataclasses.replace(template, same=None)
    return template


def _float_in(number: Number) -> Pin | None:
    return number.same if number.same is not None and type(number.same.value) is float else None


def origins_in(template: Template) -> Origins:
    found = NONE
    for variant in template:
        if isinstance(variant, Run):
            found |= origins_in((*variant.item, variant.length))
        elif isinstance(variant, (Record, Listing)):
            found = found.union(*map(origins_in, variant.fields if isinstance(variant, Record) else variant.entries))
        found |= getattr(variant, "origins", NONE)
    return found
