"""Which lengths a program leaves open, so that calls of other sizes can use it.

The first call is compiled for its own sizes. Each later program leaves more open, and the fourth all.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from autoloop.jit.inputs import Spec, Walk

LONGEST = 2**31 - 1
_SHORT = 4  # An axis that has always been this short, such as the three of a position, stays fixed longest.
_NESTED = {"dict": (2,), "object": (2,), "mapping": (3,), "function": (2,), "encoded": (2,)}
_SIZED = ("array", "swapped", "bytes")


class Open(NamedTuple):
    """In a description, a length that each call gives. Lengths with one `number` are equal."""

    number: int


class Length(NamedTuple):
    """In place of a leaf's position: the length of one of its axes."""

    position: int
    axis: int


Pattern = tuple[int | Open, ...]
Position = int | Length


def leaf_at(walk: Walk, position: Position) -> Any:
    return walk.leaves[position] if isinstance(position, int) else walk.leaves[position.position].shape[position.axis]


def with_sizes(specs: Sequence[Spec], sizes: Iterator[Any], old: list[int]) -> tuple[Spec, ...]:
    """The descriptions with `sizes` in place of their own, which go to `old`."""

    def resized(spec: Spec) -> Spec:
        if spec[0] in _SIZED:
            old.extend(spec[1])
            return spec[0], tuple(next(sizes) for _ in spec[1]), *spec[2:]
        places = _NESTED.get(spec[0], ())
        return tuple(with_sizes(part, sizes, old) if k in places else part for k, part in enumerate(spec))

    return tuple(map(resized, specs))


class Sizes:
    """The patterns of the programs for calls that differ only in their sizes.

    If a program cannot be made for any size, `obstacle` says why, and each size gets its own.
    """

    def __init__(self, first: Sequence[int]) -> None:
        self.patterns: list[Pattern] = []
        self.first: Pattern = tuple(first)
        self.families: dict[Hashable, Any] = {}
        self.obstacle = ""

    def pattern_for(self, sizes: Sequence[int]) -> Pattern | None:
        if self.obstacle or max(sizes, default=0) > LONGEST:
            return None
        for pattern in self.patterns:
            if holds(pattern, sizes):
                return pattern
        pattern = _joined(self.patterns[-1] if self.patterns else self.first, sizes)
        if len(self.patterns) == 1:
            pattern = _numbered([size if isinstance(size, int) and size <= _SHORT else (size,) for size in pattern])
        elif self.patterns:
            pattern = tuple(map(Open, range(len(sizes))))
        self.patterns.append(pattern)
        return pattern


def holds(pattern: Pattern, sizes: Sequence[int]) -> bool:
    return _joined(pattern, sizes) == pattern and max(sizes, default=0) <= LONGEST


def _joined(pattern: Pattern, sizes: Sequence[int]) -> Pattern:
    """The narrowest pattern that holds these sizes too."""
    return _numbered([size if known == size else (known, size) for known, size in zip(pattern, sizes)])


def _numbered(entries: Sequence[Hashable]) -> Pattern:
    numbers: dict[Hashable, int] = {}
    return tuple(each if isinstance(each, int) else Open(numbers.setdefault(each, len(numbers))) for each in entries)
