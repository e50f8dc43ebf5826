"""The devices that XLA compiles for."""

from dataclasses import dataclass
from typing import Any

import jax
from jax.sharding import AbstractMesh

NO_MESH = AbstractMesh((), ())


@dataclass(frozen=True)
class Devices:
    """The devices that a module is being lowered for."""

    mesh: Any
    manual: tuple[Any, ...]  # the axes of the `shard_map` around this point

    @classmethod
    def of(cls, ctx: Any) -> "Devices":
        context = ctx.module_context.axis_context
        if hasattr(context, "manual_axes"):
            return cls(context.mesh, tuple(sorted(context.manual_axes)))
        count, mesh = getattr(context, "num_devices", 1), jax.sharding.get_abstract_mesh()
        return cls(mesh if mesh.size == count else AbstractMesh((count,), ("devices",)), ())

    @property
    def partitioned(self) -> bool:
        """Whether XLA will yet divide the computation among devices."""
        return any(size > 1 for axis, size in self.mesh.shape.items() if axis not in self.manual)
