"""Reconciles a program's plain types with those of its caller, which may be sharded or inside `shard_map`."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
from jax import lax
from jax.sharding import ManualAxisType, NamedSharding, PartitionSpec

Axes = frozenset[Any]


def varying(avals: Iterable[Any]) -> Axes:
    """The axes of `shard_map` along which any of these differs between devices."""
    return frozenset().union(*(aval.manual_axis_type.varying for aval in avals))


def are_checked(axes: Axes) -> bool:
    """Whether types say which values vary, as they do unless `check_vma` is off."""
    return bool(varying([jax.typeof(lax.axis_index(tuple(sorted(axes))))]))


def vary(array: Any, axes: Axes) -> Any:
    """Done outside our primitives, so that JAX transposes it into the sum over devices."""
    missing = axes - varying([jax.typeof(array)])
    return lax.pcast(array, tuple(sorted(missing)), to="varying") if missing else array


def result_avals(results: Iterable[Any], operands: Sequence[Any], axes: Axes) -> list[Any]:
    """Results vary along `axes`. On an explicit mesh, one is split like the first operand with as many rows."""
    meshes = [aval.sharding.mesh for aval in operands if not aval.sharding.mesh.empty]
    mesh = meshes[0] if meshes else jax.sharding.get_abstract_mesh()
    splits = {aval.shape[:1]: aval.sharding.spec[:1] for aval in operands[::-1] if any(aval.sharding.spec[:1])}
    manual = ManualAxisType(varying=axes | varying(operands))

    def typed(aval: Any) -> Any:
        sharding = NamedSharding(mesh, PartitionSpec(*splits.get(aval.shape[:1], ())))
        return jax.core.ShapedArray(aval.shape, aval.dtype, aval.weak_type, sharding=sharding, manual_axis_type=manual)

    return list(map(typed, results))


def shard_like(array: Any, aval: Any) -> Any:
    """On an explicit mesh, a tangent's or cotangent's sharding is part of the type that JAX expects."""
    if tuple(jax.typeof(array).sharding.spec) == tuple(aval.sharding.spec):
        return array
    return jax.sharding.reshard(array, aval.sharding)
