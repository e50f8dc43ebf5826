"""A program as the transformations see it: operations, loops and branches over lexically scoped values.

Unlike a jaxpr, a block uses the values around it directly and each value is defined in one place only, so an
analysis is a plain search of one graph.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import source_info_util
from jax.extend.core import JaxprEqn

READS = frozenset({"dynamic_slice", "slice", "gather"})
WRITES = frozenset({"dynamic_update_slice", "scatter", "scatter-add"})
# With the size and dtype unchanged, each of these returns its operand's elements in their order.
_VIEWS = frozenset({"reshape", "squeeze", "broadcast_in_dim", "copy", "convert_element_type", "optimization_barrier"})

_serials = itertools.count()


class Value:
    """An array of the program. Values are ordered, so that a dict of them can be a loop's state."""

    def __init__(self, aval: Any, constant: Any = None) -> None:
        self.shape: tuple[int, ...] = tuple(aval.shape)
        self.dtype = aval.dtype
        self.constant = constant
        self.serial = next(_serials)

    def __lt__(self, other: Value) -> bool:
        return self.serial < other.serial

    @property
    def aval(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(self.shape, self.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def inexact(self) -> bool:
        return jax.dtypes.issubdtype(self.dtype, jnp.inexact)

    def zeros(self) -> jax.Array:
        return jnp.zeros(self.shape, self.dtype)

    def default(self) -> Any:
        """What it holds where nothing has assigned it."""
        if self.constant is None:
            raise KeyError(self)
        return self.constant


@dataclass(eq=False)
class Block:
    nodes: list[Node]
    results: list[Value]

    def walk(self) -> Iterator[Node]:
        """Every node at any depth, parents first."""
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.walk()

    @cached_property
    def defined(self) -> set[Value]:
        return {value for node in self.nodes for value in node.outs}

    @cached_property
    def free(self) -> set[Value]:
        return set(self.results).union(*(node.uses for node in self.nodes)) - self.defined


@dataclass(eq=False)
class Op:
    eqn: JaxprEqn
    ins: list[Value]
    outs: list[Value]
    blocks = ()

    @property
    def name(self) -> str:
        return self.eqn.primitive.name

    @property
    def uses(self) -> set[Value]:
        return set(self.ins)

    @property
    def is_view(self) -> bool:
        transposes = self.name == "reshape" and self.eqn.params["dimensions"] is not None
        if self.name not in _VIEWS or transposes:
            return False
        return (self.ins[0].size, self.ins[0].dtype) == (self.outs[0].size, self.outs[0].dtype)

    @property
    def has_effects(self) -> bool:
        # JAX tracks the use of an axis name as an effect, but nothing observes it.
        return any(type(effect).__name__ != "NamedAxisEffect" for effect in self.eqn.effects)

    def apply(self, *args: Any) -> list[Any]:
        primitive = self.eqn.primitive
        mesh = jax.sharding.use_abstract_mesh(jax.sharding.get_abstract_mesh())  # not the one it was traced under
        with source_info_util.user_context(self.eqn.source_info.traceback), self.eqn.ctx.manager, mesh:
            result = primitive.bind(*args, **primitive.get_bind_params(self.eqn.params))
        return list(result) if primitive.multiple_results else [result]


@dataclass(eq=False)
class Loop:
    """Runs `length` times, or else while a flag holds. The first carry is the int32 counter or the flag."""

    init: list[Value]
    carry: list[Value]
    body: Block
    outs: list[Value]
    length: int | None
    unroll: int | bool = 1

    @property
    def control(self) -> Value:
        return self.carry[0]

    @property
    def blocks(self) -> Sequence[Block]:
        return (self.body,)

    @cached_property
    def successor(self) -> dict[Value, Value]:
        return dict(zip(self.carry, self.body.results))

    @cached_property
    def captured(self) -> set[Value]:
        return self.body.free - set(self.carry)

    @property
    def uses(self) -> set[Value]:
        return self.captured | set(self.init)

    def continues(self, control: Any) -> Any:
        return control if self.length is None else control < self.length


@dataclass(eq=False)
class Branch:
    control: Value
    blocks: Sequence[Block]
    outs: list[Value]

    @cached_property
    def captured(self) -> set[Value]:
        return set().union(*(block.free for block in self.blocks))

    @property
    def uses(self) -> set[Value]:
        return self.captured | {self.control}


Node = Op | Loop | Branch


@dataclass(eq=False)
class Graph:
    inputs: list[Value]
    body: Block
