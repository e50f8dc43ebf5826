"""One value out of several: the common type of a list of values, and the pure choice between them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from autoloop.staging.state import anatomy, objects
from autoloop.staging.templates import aliases
from autoloop.staging.templates.aliases import Link, Sharing, Spot
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.describing import Describer, IsOld
from autoloop.staging.templates.leaves import avals_of, blanks
from autoloop.staging.templates.packing import Packer
from autoloop.staging.templates.unpacking import Unpacker
from autoloop.staging.templates.variants import Template
from autoloop.tracing.context import PerTrace, current
from autoloop.tracing.origins import DATA, Loop, Origins, loops_in
from autoloop.values import raw as raws
from autoloop.values.array import Array, common_layout
from autoloop.values.buffers import Home, Storage
from autoloop.values.integers import Int
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import origins_of

stacked_items = PerTrace(Counter[Loop])
"""For each loop, the items of the arrays that are stacked for it to pick from."""


def describe(values: Sequence[Any], is_old: IsOld) -> tuple[list[Template], Describer]:
    describer = Describer(is_old)
    return [describer.template(value, (k,)) for k, value in enumerate(values)], describer


@dataclass
class Layout:
    """How a list of values crosses a join, as leaves."""

    templates: list[Template]
    links: dict[Link, None] = field(default_factory=dict)
    sealed: set[Spot] = field(default_factory=set)

    def admit(self, describer: Describer, start: int, origins: Origins, site: Hashable = None) -> Sharing:
        """Take in what the values that `describer` saw share."""
        sharing = Sharing(self.templates, describer.sightings, start, origins, site)
        self.links.update(dict.fromkeys(sharing.links))
        self.sealed |= sharing.sealed
        return sharing

    def pack(self, values: Sequence[Any], sharing: Sharing, packer: Packer) -> list[Raw]:
        leaves = [leaf for each in zip(self.templates, values) for leaf in packer.pack(*each)]
        return leaves + sharing.leaves(self.links)

    def blank(self) -> list[Raw]:
        leaves = [leaf for template in self.templates for leaf in blanks(avals_of(template))]
        return leaves + Sharing((), (), 0, frozenset()).leaves(self.links)

    def unpack(self, unpacker: Unpacker) -> list[Any]:
        values = [unpacker.unpack(template, (k,)) for k, template in enumerate(self.templates)]
        aliases.restore(unpacker, self.links, self.sealed)
        return values


def choose(selector: Int, options: Sequence[Any]) -> Any:
    """`options[selector]`, for a selector that is in range. Arrays and objects keep their identity."""
    if not isinstance(selector, Scalar):
        return options[selector]
    if all(option is options[0] for option in options):
        return options[0]
    if not selector.origins & DATA:
        size = sum(math.prod(each.bounds) for each in options if isinstance(each, Array))
        stacked_items().update(dict.fromkeys(loops_in(selector.origins), size))
    if all(map(objects.is_mutable, options)):
        return Choice(selector, tuple(options))
    if all(_is_like(option, options[0]) for option in options):
        return _choose_array(selector, options)
    if (shape := _common_tuple_shape(options)) is not None:
        return shape.build([choose(selector, column) for column in zip(*options)])
    values = [Choice(selector, tuple(options))]
    templates, describer = describe(values, _always)
    layout = Layout(templates)
    sharing = layout.admit(describer, current().tick(), selector.origins)
    return layout.unpack(Unpacker(layout.pack(values, sharing, Packer(_always)), selector.origins))[0]


def _common_tuple_shape(options: Sequence[Any]) -> anatomy.Shape | None:
    parts = [anatomy.split(option) if isinstance(option, tuple) else None for option in options]
    shapes = {part and part[0] for part in parts}
    return shapes.pop() if len(shapes) == 1 else None


def _always(value: Any) -> bool:
    return True


def _is_like(a: Any, b: Any) -> bool:
    plain = isinstance(a, Array) and isinstance(a.buffer, Storage) and not a.is_window
    return plain and isinstance(b, Array) and (a.bounds, a.dtype) == (b.bounds, b.dtype)


def _choose_array(selector: Scalar, arrays: Sequence[Array]) -> Array:
    # The general way needs a flag for each pair of arrays, which is too slow for a long list.
    data = raws.pick(selector.raw, [raws.cast(array.load().data, array.dtype) for array in arrays])
    chosen = Array.of(data, max(array.kind for array in arrays), origins_of(selector, *arrays), common_layout(*arrays))
    for k, array in enumerate(arrays):
        case = ((selector, k),)
        chosen.buffer.root.add_home(Home(case, array.buffer, array.view))
        for home in array.buffer.root.homes:
            chosen.buffer.root.add_home(Home((*case, *home.guard), home.buffer, home.view.then(array.view)))
    return chosen
