"""How many items to reserve for a list that a compiled loop makes longer."""

from __future__ import annotations

import math
from collections.abc import Hashable

from autoloop.ir.cropping import OPEN
from autoloop.staging.templates.leaves import avals_of
from autoloop.staging.templates.variants import Listing, Template
from autoloop.tracing import limits
from autoloop.tracing.context import current
from autoloop.tracing.origins import Loop, Origins
from autoloop.tracing.signals import NeedsConstant, refuse
from autoloop.values import crops, integers
from autoloop.values.integers import Int
from autoloop.values.traced import origins_of

TOO_LONG = f"A list built in this loop needs more than {limits.LIST_BYTES >> 30} GiB.", "Keep fewer items."
_FIRST_CAPACITY = 1024
_INNER, _FIRST_INNER_CAPACITY = "inner lists", 32
_RESERVED_BYTES = 2**24
"""A list that may need more than this grows as it goes, or else starts small, if the call can start over."""


def room_for(
    loop: Loop, trips: Int | None, control: Origins, base: int, growth: int, item: Template
) -> tuple[int, Hashable]:
    """The capacity for `base` items and `growth` more a step. If it is a guess, also the key that it is kept under."""
    trace = current()
    crops.prefer_constant(origins_of(trips))
    item_bytes = sum(math.prod(shape) * dtype.itemsize for shape, dtype in avals_of(item)) or 1
    if trace.decisions.bounds_lists and crops.are_possible():
        # One capacity for all, or a recursion and the loops in it would outbid each other for ever.
        is_outer = any(isinstance(each, Listing) for each in item)
        return (OPEN, None) if is_outer else (trace.decisions.capacities.get(_INNER, _FIRST_INNER_CAPACITY), _INNER)
    proven = math.inf if trips is None else base + max(integers.upper(trips), 0) * growth
    if proven * item_bytes <= (_RESERVED_BYTES if trace.direct else limits.LIST_BYTES):
        return int(proven), None
    if crops.are_possible() and not limits.LIST_BYTES < item_bytes < OPEN:
        return OPEN, None
    if not trace.direct:
        raise NeedsConstant(
            control,
            "A list grows in this loop, and under a JAX transformation its length needs a bound.",
            "Loop over `range(most)` and `break`, or call the function directly.",
            loop.place,
        )
    first = max(min(_FIRST_CAPACITY, _RESERVED_BYTES // item_bytes), 4 * growth)
    guess = base + max(trace.decisions.capacities.get(loop, first), growth)
    if min(guess, proven) * item_bytes > limits.LIST_BYTES:
        refuse(*TOO_LONG)
    return (guess, loop) if guess < proven else (int(proven), None)
