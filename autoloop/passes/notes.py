"""What the passes report about the loops that they change."""

from typing import NamedTuple


class Note(NamedTuple):
    name: str  # A pass ("vectorise", "unroll"), or how it runs ("native", "vectors", "threads", "sequential").
    scope: str  # The loop's name stack.
