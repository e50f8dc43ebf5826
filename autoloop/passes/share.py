"""Compute equal expressions once."""

from collections import ChainMap
from collections.abc import Hashable

import numpy as np

from autoloop.ir import PURE, Block, Op, Value

# Larger outer values are not reused in a nested block: XLA would store them, where it can fuse a recomputation.
MAX_OUTER_ELEMENTS = 1
MAX_COMPARED_ELEMENTS = 4096  # Of two constants that may be equal.


def share(block: Block) -> None:
    _share(block, ChainMap(), {})


def _share(block: Block, outer: ChainMap[Hashable, Op], mapping: dict[Value, Value]) -> None:
    small, large = outer.new_child(), dict[Hashable, Op]()
    kept = []
    for op in block.ops:
        op.inputs = [mapping.get(value, value) for value in op.inputs]
        for inner in op.blocks:
            _share(inner, small, mapping)
        if op.name in PURE and op.outputs:
            seen = small if op.output.size <= MAX_OUTER_ELEMENTS else large
            first = seen.setdefault(_key(op), op)
            if first is not op:
                mapping.update(zip(op.outputs, first.outputs))
                continue
        kept.append(op)
    block.ops = kept
    block.results = [mapping.get(value, value) for value in block.results]


def _key(op: Op) -> Hashable:
    attrs = frozenset((key, _hashable(item)) for key, item in op.attrs.items() if item is not None)
    return op.name, tuple(map(_identity, op.inputs)), op.output.shape, op.output.dtype, attrs


def _identity(value: Value) -> Hashable:
    is_table = isinstance(value.data, np.ndarray) and value.size <= MAX_COMPARED_ELEMENTS
    return (value.shape, value.dtype, value.data.tobytes()) if is_table else value


def _hashable(item: object) -> Hashable:
    try:
        hash(item)
    except TypeError:
        return id(item)
    return item
