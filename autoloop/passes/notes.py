"""What the passes report about the loops that they change."""

from typing import NamedTuple


class Note(NamedTuple):
    name: str  # The pass: "vectorise", "unroll" or "kernels".
    scope: str  # The loop's name stack.
