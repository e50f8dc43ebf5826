"""Calls of the C loops of NumPy's and SciPy's ufuncs, which need no GIL."""

import math
import re
from collections.abc import Sequence

import numpy as np

from autoloop.backends.library_calls import real_function
from autoloop.backends.native.elementary.borrowed import inner_loop
from autoloop.backends.native.emit.cells import Cell, Linear, View
from autoloop.backends.native.emit.emitter import Emitter
from autoloop.backends.native.emit.text import Int
from autoloop.ir import Op

ITEM_COST = 100


def call_loop(e: Emitter, ufunc: np.ufunc, views: Sequence[View], sizes: Sequence[Int], steps: Sequence[Int]) -> None:
    """`sizes` and `steps` are as NumPy's C API has them: the outer loop's, then those of the core axes."""
    text, codes = e.text, "".join(view.dtype.char for view in views)
    symbol, data, declarations = inner_loop(ufunc, f"{codes[: ufunc.nin]}->{codes[ufunc.nin :]}")
    text.definitions.update(dict.fromkeys(declarations))
    pointers = text.array("ptr", list(map(e.elements.address, views)))
    text.do(
        f"call void {symbol}(ptr {pointers}, ptr {text.array('i64', sizes)}, ptr {text.array('i64', steps)}, {data})"
    )


def library_ufunc(e: Emitter, op: Op) -> Sequence[Cell]:
    ufunc, values = real_function(op), op.inputs + op.outputs
    assert isinstance(ufunc, np.ufunc)
    if not ufunc.signature:
        inputs = list(map(e.memory.packed, e.moves.alike(list(map(e.cell, op.inputs)))))
        lengths = e.moves.lengths(inputs[0])
        outputs = [e.memory.allocate(value.shape, value.dtype, lengths) for value in op.outputs]
        call_loop(e, ufunc, inputs + outputs, [count := e.text.product(lengths)], [v.dtype.itemsize for v in values])
        e.loops.burn(e.text.mul(count, ITEM_COST))
        return outputs
    inputs = [e.memory.packed(e.cell(value)) for value in op.inputs]
    for view in inputs:
        e.moves.require_fixed(view)
    outputs = [e.memory.allocate(value.shape, value.dtype) for value in op.outputs]
    cores = re.findall(r"\(([^)]*)\)", ufunc.signature)
    named: dict[str, int] = {}
    outer_steps: list[Int] = []
    core_steps: list[Int] = []
    for value, core in zip(values, cores):
        names = re.findall(r"\w+", core)
        outer, shape = value.shape[: value.ndim - len(names)], value.shape[value.ndim - len(names) :]
        named.update(zip(names, shape))
        outer_steps.append(math.prod(shape) * value.dtype.itemsize)
        core_steps += Linear.packed(shape, value.dtype.itemsize).strides
    call_loop(e, ufunc, inputs + outputs, [math.prod(outer), *named.values()], outer_steps + core_steps)
    e.loops.burn(ITEM_COST * max(value.size for value in values))
    return outputs
