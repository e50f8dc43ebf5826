"""The one form in which transformations, passes and back ends see a program.

A jaxpr is read into it once and traced back once, however many passes run. It differs from a jaxpr in three ways:
a nested block uses outer values directly, so moving work in or out changes no signature; there are no weak types;
and the spellings that vary between JAX versions have one name each. `operations` lists the operations and their
operands, and `printer.text` shows a block.

Control flow, with `n = op.carries`:

    name    inputs          blocks       parameters of a block   results of the body   outputs
    scan    n inits, xs     body         n carries, x            n carries, y          n finals, ys
    for     n inits, count  body         n carries, counter      n carries             n finals
    while   n inits         test, body   n carries               n carries             n finals
    cond    index or bool   branches     none                    as the outputs
"""

from autoloop.ir.dataflow import (
    defined,
    dependents,
    follow,
    free_values,
    has_effects,
    is_simple,
    is_transcendental,
    operands,
    origin,
    use_counts,
    walk,
)
from autoloop.ir.editing import copy_block, copy_op, keep_carries, substitute
from autoloop.ir.nodes import Block, Op, Value, scalar
from autoloop.ir.operations import (
    COMPARISONS,
    CROPPING,
    CUMULATIVE,
    ELEMENTWISE,
    LOOPS,
    MOVES,
    PURE,
    REDUCTION_OF,
    REDUCTIONS,
    SCATTERS,
    TRANSCENDENTAL,
)

__all__ = [
    "COMPARISONS",
    "CROPPING",
    "CUMULATIVE",
    "ELEMENTWISE",
    "LOOPS",
    "MOVES",
    "PURE",
    "REDUCTIONS",
    "REDUCTION_OF",
    "SCATTERS",
    "TRANSCENDENTAL",
    "Block",
    "Op",
    "Value",
    "copy_block",
    "copy_op",
    "defined",
    "dependents",
    "follow",
    "free_values",
    "has_effects",
    "is_simple",
    "is_transcendental",
    "keep_carries",
    "operands",
    "origin",
    "scalar",
    "substitute",
    "use_counts",
    "walk",
]
