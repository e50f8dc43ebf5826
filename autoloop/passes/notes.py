"""What the passes report about the loops that they change."""

from typing import NamedTuple


class Note(NamedTuple):
    name: str  # A pass ("vectorise", "unroll", "kernels"), or how it runs ("native", "vectors", "threads").
    scope: str  # The loop's name stack.
