"""How each operation is written."""

import numpy as np

from autoloop.backends.host import is_host_call
from autoloop.backends.library_calls import real_function
from autoloop.backends.native.emit import (
    arrays,
    calls,
    control,
    cropped,
    indexed,
    products,
    reductions,
    scalars,
    sorts,
    ufunc_loops,
)
from autoloop.backends.native.emit.emitter import Rule
from autoloop.backends.native.emit.fusion import VIEWS
from autoloop.ir import CROPPING, CUMULATIVE, REDUCTIONS, SCATTERS, Block, Op, walk

_RULES: dict[str, Rule] = {
    **dict.fromkeys(VIEWS, arrays.view),
    "optimization_barrier": lambda e, op: list(map(e.cell, op.parts)),
    "write": arrays.write,
    **{name: getattr(cropped, name) for name in CROPPING},
    "iota": arrays.iota,
    "concatenate": arrays.concatenate,
    "pad": arrays.pad,
    "gather": indexed.gather,
    "dot": products.dot,
    "reductions": reductions.joined,
    "for": control.for_,
    "while": control.while_,
    "cond": control.cond,
    "exit": control.exit_,
}
_FOLDS: dict[str, Rule] = {
    **dict.fromkeys(REDUCTIONS, reductions.reduction),
    **dict.fromkeys(CUMULATIVE, reductions.cumulative),
    **dict.fromkeys(("argmax", "argmin"), reductions.position_of_extreme),
}
_COMPLEX_FOLDS = ("reduce_sum", "reduce_prod", "cumsum", "cumprod")


def native_rule(op: Op) -> Rule | None:
    """None if the operation needs Python."""
    if op.name in _FOLDS:
        return _FOLDS[op.name] if op.operand.kind != "c" or op.name in _COMPLEX_FOLDS else None
    if op.name in SCATTERS:
        return indexed.scatter if indexed.can_scatter(op) else None
    if op.name == "sort":
        return sorts.short_sort if sorts.is_short(op) else None
    if isinstance(real_function(op), np.ufunc):
        return ufunc_loops.library_ufunc
    return _RULES.get(op.name) or (arrays.elementwise if scalars.can_compute(op) else None)


def rule_for(op: Op) -> Rule:
    if rule := native_rule(op):
        return rule
    if op.name == "sort":
        return sorts.any_sort
    if real := real_function(op):
        return lambda e, op: calls.library_call(e, op, real)
    if op.name == "opaque" and op.attrs["equation"].primitive.name == "fft":
        return calls.fourier_transform
    return calls.host_call if is_host_call(op) else calls.by_jax


def obstacle(block: Block) -> str | None:
    """What keeps the block from being native code, if anything does."""
    ops = list(walk(block.ops))
    for value in (*block.params, *block.results, *(value for op in ops for value in op.inputs + op.outputs)):
        if not scalars.is_supported(value.dtype):
            return f"it has values of type {value.dtype}"
    for op in ops:
        if op.name == "opaque" and op.attrs["equation"].effects and not is_host_call(op):
            return f"JAX's `{op.attrs['equation'].primitive.name}` has effects"
    return None
