"""What a traced value depends on, which decides how it can be made a constant."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from autoloop.tracing.places import Place


@dataclass(frozen=True)
class Input:
    """A number that came from outside. It is a constant once we compile for its value."""

    key: Hashable
    name: str = field(compare=False)


@dataclass(frozen=True)
class Loop:
    """A compiled loop, known by the calls that lead to it. Its index is a constant once it is unrolled."""

    site: Hashable
    place: Place | None = field(compare=False)


Origins = frozenset[Input | Loop | str]
NONE: Origins = frozenset()
DATA: Origins = frozenset({"data"})


def inputs_in(origins: Origins) -> set[Input]:
    return {origin for origin in origins if isinstance(origin, Input)}


def loops_in(origins: Origins) -> set[Loop]:
    return {origin for origin in origins if isinstance(origin, Loop)}


def only_inputs(origins: Origins) -> bool:
    return bool(origins) and all(isinstance(origin, Input) for origin in origins)
