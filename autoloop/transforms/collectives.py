"""Collectives inside a program, whose own types do not say along which axes of `shard_map` a value varies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import ClosedJaxpr, Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import ManualAxisType

from autoloop.ir import Op, dependents, walk
from autoloop.ir.reader import from_jaxpr
from autoloop.transforms import sharding
from autoloop.transforms.sharding import Axes
from autoloop.transforms.tracing import Mask, cached

_MAKE_ALIKE = frozenset({"psum", "psum_invariant", "pmax", "pmin", "all_gather_invariant"})
_EXCHANGES = (lax.all_gather, lax.all_to_all, lax.axis_index, lax.ppermute, lax.pshuffle, lax.psum_scatter)

retyped_p = Primitive("autoloop_retyped")
"""The same value, whose type varied along `axes` and now varies along `to`. No sum belongs in its transpose."""
retyped_p.def_impl(lambda value, axes, to: value)
mlir.register_lowering(retyped_p, lambda ctx, value, axes, to: [value])
ad.deflinear2(retyped_p, lambda cotangent, value, axes, to: [retyped(cotangent, axes)])
batching.defvectorized(retyped_p)


@retyped_p.def_abstract_eval
def _retyped_type(aval: Any, axes: Axes, to: Axes) -> Any:
    placed = aval.sharding.update(mesh=jax.sharding.get_abstract_mesh()) if to else aval.sharding
    return aval.update(sharding=placed, manual_axis_type=ManualAxisType(varying=to))


def retyped(value: object, to: Axes = frozenset()) -> Any:
    if not isinstance(value, jax.Array) or (axes := sharding.varying([jax.typeof(value)])) == to:
        return value
    return retyped_p.bind(value, axes=axes, to=to)


def as_traced(op: Op, arrays: Sequence[Any], perform: Callable[[Sequence[Any]], list[Any]]) -> list[Any]:
    """A collective that is taken out of its program needs the types that its operands had there."""
    equation = op.attrs.get("equation")
    if equation is None or not sharding.varying(
        var.aval for var in (*equation.invars, *equation.outvars) if isinstance(var.aval, jax.core.ShapedArray)
    ):
        return perform(arrays)
    typed = [retyped(array, sharding.varying([var.aval])) for array, var in zip(arrays, equation.invars, strict=True)]
    return list(map(retyped, perform(typed)))


def is_exchange(function: Any) -> bool:
    """Whether it is a collective that gives each device something else."""
    return any(function is each for each in _EXCHANGES)


def exchanged(function: Any, *args: Any, **kwargs: Any) -> Any:
    manual = frozenset(jax.sharding.get_abstract_mesh().manual_axes)
    if manual and sharding.are_checked(manual):
        args = (
            (jax.tree.map(lambda leaf: retyped(leaf, manual), args[0]), *args[1:])
            if function is not lax.axis_index
            else args
        )
    return jax.tree.map(retyped, function(*args, **kwargs))


@cached
def varies(program: ClosedJaxpr, axis: Any, arguments: Mask) -> Mask:
    """Which results differ along the axis, if these arguments do."""
    block = from_jaxpr(program, final=True)
    seeds = list(compress(block.params, arguments))
    for op in walk(block.ops):
        equation = op.attrs.get("equation")
        if equation is None:
            continue
        axes = equation.params.get("axes", equation.params.get("axis_name", ()))
        if axis in (axes if isinstance(axes, (tuple, frozenset)) else (axes,)):
            seeds += op.outputs if equation.primitive is retyped_p else ()
            op.inputs = [] if equation.primitive.name in _MAKE_ALIKE else op.inputs
    found = dependents(block, seeds)
    return tuple(value in found for value in block.results)


def has_collectives(program: ClosedJaxpr, axes: Axes) -> bool:
    return any(getattr(effect, "name", None) in axes for effect in program.effects)


def as_alike(value: Any, axes: Axes) -> Any:
    """It is the same along these axes, and gets the type that says so."""
    if not axes:
        return value
    is_first = lax.axis_index(names := tuple(sorted(axes))) == 0
    return lax.psum(jnp.where(is_first, value, jnp.zeros_like(value)), names).astype(value.dtype)
