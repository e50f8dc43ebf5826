"""What depends on what in a graph, and which arrays are updates in place of which."""

import functools
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import compress
from typing import Any, TypeVar

from autoloop.ir import Block, Op, Value, walk
from autoloop.transforms.normal_form import (
    WRITES,
    Branch,
    Loop,
    computed,
    is_inexact,
    is_observable,
    is_view,
    kind,
)

T = TypeVar("T")

_ZERO_DERIVATIVE = frozenset({"stop_gradient", "floor", "ceil", "round", "sign"})


def reachable(seeds: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> set[T]:
    found = set(seeds)
    pending = list(found)
    while pending:
        for item in neighbours(pending.pop()):
            if item not in found:
                found.add(item)
                pending.append(item)
    return found


class Flow:
    def __init__(self, graph: Block) -> None:
        self.graph = graph
        self.maker: dict[Value, Op] = {}
        self.parent: dict[Op, Loop | Branch] = {}
        self.sources: dict[Value, Sequence[Value]] = defaultdict(list)  # by data alone
        self.users: dict[Value, list[Value]] = defaultdict(list)
        self.controlled: dict[Value, list[Value]] = defaultdict(list)
        self._previous: dict[Value, Value | None] = {}
        self._defined = functools.cache(computed)
        for node in walk(graph.ops):
            self._link(node)
        for value, sources in self.sources.items():
            for source in sources:
                self.users[source].append(value)

    def _link(self, node: Op) -> None:
        self.maker.update(dict.fromkeys(node.outputs, node))
        if not isinstance(node, Loop | Branch):
            self.sources.update(dict.fromkeys(node.outputs, node.inputs))
            return
        self.controlled[node.control] += node.outputs
        self.parent.update((child, node) for block in node.blocks for child in block.ops)
        if isinstance(node, Branch):
            self.sources.update(zip(node.outputs, zip(*(block.results for block in node.blocks))))
        else:
            self.maker.update(dict.fromkeys(node.body.params, node))
            self.sources.update(zip(node.body.params, zip(node.inits, node.body.results)))
            self.sources.update(zip(node.outputs, zip(node.body.params)))

    def affected(self, seeds: Iterable[Value]) -> set[Value]:
        """The values that depend on `seeds`. A trip count affects a loop's results, not what it carries."""
        return reachable(seeds, lambda value: self.users[value] + self.controlled[value])

    def needed(self, seeds: Iterable[Value | Op], within: Loop | None = None) -> set[Any]:
        """The values and nodes that it takes to compute `seeds`, in the graph or in given steps of one loop."""

        def requirements(item: Value | Op) -> Iterable[Value | Op]:
            if isinstance(item, Value):
                if within and item in within.successor:
                    return [within.successor[item]]
                if item not in self.maker or (within and item in within.captured):
                    return []
                return [self.maker[item], *self.sources[item]]
            if item is within:
                return []
            around = [self.parent[item]] if item in self.parent else []
            return [*around, *([item.control] if isinstance(item, Loop | Branch) else item.inputs)]

        return reachable(seeds, requirements)

    def effects(self) -> list[Op]:
        return [node for node in walk(self.graph.ops) if is_observable(node)]

    def _differentiable(self, value: Value) -> bool:
        maker = self.maker.get(value)
        return is_inexact(value) and not (maker and kind(maker) in _ZERO_DERIVATIVE)

    def perturbed(self, inputs: Sequence[bool]) -> set[Value]:
        """The values that have a derivative with respect to the marked inputs."""
        seeds = compress(self.graph.params, inputs)
        return reachable(seeds, lambda value: filter(self._differentiable, self.users[value]))

    def active(self, perturbed: set[Value], results: Iterable[Value]) -> set[Value]:
        """The perturbed values that a cotangent of `results` reaches."""
        return reachable(perturbed.intersection(results), lambda value: perturbed.intersection(self.sources[value]))

    def base(self, value: Value) -> Value:
        """The array that `value` is a view of, or itself."""
        while (maker := self.maker.get(value)) and is_view(maker):
            value = maker.inputs[0]
        return value

    def root(self, value: Value, through: Container[Value]) -> Value:
        """Follow writes and views back from `value`, for as long as they are among `through`."""
        while value in through and (previous := self.previous(value)):
            value = previous
        return value

    def previous(self, value: Value) -> Value | None:
        """The array that became `value` by writes in place alone, whichever way the node between them ran."""
        if value not in self._previous:
            self._previous[value] = self._find_previous(value, self.maker[value])
        return self._previous[value]

    def _find_previous(self, value: Value, node: Op) -> Value | None:
        if not isinstance(node, Loop | Branch):
            return node.inputs[0] if node.name in WRITES or is_view(node) else None
        slot = node.outputs.index(value)
        blocks = [node.body] if isinstance(node, Loop) else node.blocks
        roots = {self.root(block.results[slot], self._defined(block)) for block in blocks}
        if isinstance(node, Loop):
            return node.inits[slot] if roots == {node.body.params[slot]} else None
        return roots.pop() if len(roots) == 1 and roots <= node.captured else None


def is_active(node: Op, active: set[Value]) -> bool:
    return not active.isdisjoint(node.outputs)


def has_active_while(block: Block, active: set[Value]) -> bool:
    return any(isinstance(node, Loop) and node.steps is None and is_active(node, active) for node in walk(block.ops))
