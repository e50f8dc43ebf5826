"""Arrays pass a join by value. This keeps track of the memory that each may still share."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from autoloop.staging.state import seals
from autoloop.staging.state.objects import Pin
from autoloop.staging.templates.describing import Sighting
from autoloop.staging.templates.unpacking import Unpacker
from autoloop.staging.templates.variants import Path, Template, position_of, variants_in
from autoloop.tracing import guesses
from autoloop.tracing.context import current
from autoloop.tracing.origins import Origins
from autoloop.values import integers
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.buffers import Buffer, Guard, Home, Storage, holds
from autoloop.values.integers import Bool
from autoloop.values.raw import Raw
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind
from autoloop.values.views import View

Spot = tuple[Path, Hashable]
"""Where in the joined values something is: a path, and the key of a variant there."""


class Hole(NamedTuple):
    """A traced number in a view."""

    lo: int
    hi: int


class Link(NamedTuple):
    """The array at `spot` may be `view` of an older buffer, or the array at another spot. A flag says when."""

    spot: Spot
    target: Pin | Spot
    view: View | None = None

    @property
    def holes(self) -> list[int]:
        numbers: Any = self.view.numbers if self.view else ()
        return [k for k, number in enumerate(numbers) if isinstance(number, Hole)]


class Sharing:
    """What the values on one path share: links, and the spots that share in a way that no link can say."""

    def __init__(
        self,
        templates: Sequence[Template],
        sightings: Sequence[Sighting],
        start: int,
        origins: Origins,
        site: Hashable = None,
    ) -> None:
        """Buffers born before `start` outlive the join.

        With a `site` it guesses that an object which may be at either of two spots is never at both, as after a swap.
        """
        self._site = site if site and guesses.can_start_over() and not guesses.is_disproved(site) else None
        self._guessed_apart: list[Guard] = []
        self.links: dict[Link, list[tuple[Guard, View | None]]] = defaultdict(list)
        self.sealed: set[Spot] = set()
        if not sightings:
            return
        at_path = dict(pair for k, template in enumerate(templates) for pair in variants_in(template, (k,)))
        users: dict[int, list[tuple[Spot | None, Guard, Any]]] = defaultdict(list)
        for path, guard, value, variant in sightings:
            template = at_path.get(path, ())
            at = position_of(template, variant.key, getattr(variant, "family", None))
            if at is None:
                seals.seal(value, origins)
            elif template[at].same is not None:
                continue
            spot = None if at is None else (path, template[at].key)
            for memory, more, view in _memories(value, start):
                if spot and id(getattr(memory, "root", memory)) in current().seals:
                    self.sealed.add(spot)
                if isinstance(value, Array) and memory.born < start:
                    self._link_to_old(spot, (*guard, *more), memory, view, origins)
                else:
                    users[id(memory)].append((spot, (*guard, *more), view))
        for sharers in users.values():
            self._link_sharers(sharers)

    def _link_to_old(
        self, spot: Spot | None, guard: Guard, buffer: Buffer, view: View | None, origins: Origins
    ) -> None:
        if spot is None:
            return
        if view is None:
            seals.seal(Array(buffer, View((), ()), Kind.NUMPY), origins)
            self.sealed.add(spot)
            return
        numbers = (n if isinstance(n, int) else Hole(integers.lower(n), integers.upper(n)) for n in view.numbers)
        self.links[Link(spot, Pin(buffer), view.with_numbers(numbers))].append((guard, view))

    def _link_sharers(self, sharers: list[tuple[Spot | None, Guard, Any]]) -> None:
        for (first, guard, view), (second, other_guard, other_view) in itertools.combinations(sharers, 2):
            if first == second or _exclude(guard, other_guard):
                continue
            if first and second and view is not None and other_view is not None and view.key == other_view.key:
                self.links[Link(second, first)].append(((*guard, *other_guard), None))
            elif self._site and first and second and guard and other_guard:
                self._guessed_apart.append((*guard, *other_guard))
            else:
                self.sealed.update(spot for spot in (first, second) if spot)

    def leaves(self, links: Iterable[Link]) -> list[Raw]:
        for guard in self._guessed_apart:
            guesses.start_over_when(integers.flag(holds(guard)), self._site)
        leaves = []
        for link in links:
            shared: Bool = False
            numbers: list[Any] = [0] * len(link.holes)
            for guard, view in self.links.get(link, ()):
                now = holds(guard)
                shared = integers.either(shared, now)
                if view is not None:
                    numbers = [integers.select(now, view.numbers[k], old) for k, old in zip(link.holes, numbers)]
            leaves += [integers.flag(shared), *map(integers.raw, numbers)]
        return leaves


def _exclude(a: Guard, b: Guard) -> bool:
    return any(x is y and m != n for x, m in a for y, n in b)


def _memories(value: object, start: int) -> list[tuple[Any, Guard, View | None]]:
    """Each buffer that a value is or may be part of, and as which view if a link can say so."""
    if not isinstance(value, Array):
        return [(value, (), None)]
    buffer, root = value.buffer, value.buffer.root
    if isinstance(buffer, Storage):
        return [(buffer, (), value.view), *((h.buffer, h.guard, h.view.then(value.view)) for h in buffer.homes)]
    if buffer.born < start and not root.homes:
        return [(buffer, (), value.view)]
    return [(root, (), None), *((home.buffer.root, home.guard, None) for home in root.homes)]


def may_share(a: Array, b: Array) -> bool:
    roots = [{id(x.buffer.root), *(id(home.buffer.root) for home in x.buffer.root.homes)} for x in (a, b)]
    return bool(roots[0] & roots[1])


def restore(unpacker: Unpacker, links: Iterable[Link], sealed: Iterable[Spot]) -> None:
    """Give the arrays that `unpacker` made their homes, from the leaves that follow."""
    for link in links:
        shared, numbers = unpacker.take(), [unpacker.take() for _ in link.holes]
        array = unpacker.made.get(link.spot)
        if array is None or (raws.is_known(shared) and not shared):
            continue
        guard = ((Scalar(shared, Kind.PYTHON, unpacker.origins), 1),)
        if isinstance(link.target, Pin):
            assert link.view is not None
            filled: list[Any] = list(link.view.numbers)
            for k, number in zip(link.holes, numbers):
                filled[k] = integers.bounded(number, min(filled[k].lo, 0), filled[k].hi, unpacker.origins)
            array.buffer.add_home(Home(guard, link.target.value, link.view.with_numbers(filled)))
        elif (other := unpacker.made.get(link.target)) is not None:
            array.buffer.add_home(Home(guard, other.buffer, View.whole(other.buffer.shape)))
    for spot in sealed:
        if spot in unpacker.made:
            seals.seal(unpacker.made[spot], unpacker.origins)
