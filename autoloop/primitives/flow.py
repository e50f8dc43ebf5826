"""What depends on what in a graph, and which arrays are updates in place of which."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import compress
from typing import Any, TypeVar

from autoloop.primitives.graph import WRITES, Block, Branch, Graph, Loop, Node, Op, Value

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
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.maker: dict[Value, Node] = {}
        self.parent: dict[Node, Loop | Branch] = {}
        self.sources: dict[Value, Sequence[Value]] = defaultdict(list)  # by data alone
        self.users: dict[Value, list[Value]] = defaultdict(list)
        self.controlled: dict[Value, list[Value]] = defaultdict(list)
        self._previous: dict[Value, Value | None] = {}
        for node in graph.body.walk():
            self._link(node)
        for value, sources in self.sources.items():
            for source in sources:
                self.users[source].append(value)

    def _link(self, node: Node) -> None:
        self.maker.update(dict.fromkeys(node.outs, node))
        if isinstance(node, Op):
            self.sources.update(dict.fromkeys(node.outs, node.ins))
            return
        self.controlled[node.control] += node.outs
        self.parent.update((child, node) for block in node.blocks for child in block.nodes)
        if isinstance(node, Branch):
            self.sources.update(zip(node.outs, zip(*(block.results for block in node.blocks))))
        else:
            self.maker.update(dict.fromkeys(node.carry, node))
            self.sources.update(zip(node.carry, zip(node.init, node.body.results)))
            self.sources.update(zip(node.outs, zip(node.carry)))

    def affected(self, seeds: Iterable[Value]) -> set[Value]:
        """The values that depend on `seeds`. A trip count affects a loop's results, not what it carries."""
        return reachable(seeds, lambda value: self.users[value] + self.controlled[value])

    def needed(self, seeds: Iterable[Value | Node], within: Loop | None = None) -> set[Any]:
        """The values and nodes that it takes to compute `seeds`, in the graph or in given steps of one loop."""

        def requirements(item: Value | Node) -> Iterable[Value | Node]:
            if isinstance(item, Value):
                if within and item in within.successor:
                    return [within.successor[item]]
                if item not in self.maker or (within and item in within.captured):
                    return []
                return [self.maker[item], *self.sources[item]]
            if item is within:
                return []
            around = [self.parent[item]] if item in self.parent else []
            return [*around, *(item.ins if isinstance(item, Op) else [item.control])]

        return reachable(seeds, requirements)

    def effects(self) -> list[Op]:
        return [node for node in self.graph.body.walk() if isinstance(node, Op) and node.has_effects]

    def _differentiable(self, value: Value) -> bool:
        maker = self.maker.get(value)
        return value.inexact and not (isinstance(maker, Op) and maker.name in _ZERO_DERIVATIVE)

    def perturbed(self, inputs: Sequence[bool]) -> set[Value]:
        """The values that have a derivative with respect to the marked inputs."""
        seeds = compress(self.graph.inputs, inputs)
        return reachable(seeds, lambda value: filter(self._differentiable, self.users[value]))

    def active(self, perturbed: set[Value], results: Iterable[Value]) -> set[Value]:
        """The perturbed values that a cotangent of `results` reaches."""
        return reachable(perturbed.intersection(results), lambda value: perturbed.intersection(self.sources[value]))

    def base(self, value: Value) -> Value:
        """The array that `value` is a view of, or itself."""
        while isinstance(maker := self.maker.get(value), Op) and maker.is_view:
            value = maker.ins[0]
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

    def _find_previous(self, value: Value, node: Node) -> Value | None:
        if isinstance(node, Op):
            return node.ins[0] if node.name in WRITES or node.is_view else None
        slot = node.outs.index(value)
        roots = {self.root(block.results[slot], block.defined) for block in node.blocks}
        if isinstance(node, Loop):
            return node.init[slot] if roots == {node.carry[slot]} else None
        return roots.pop() if len(roots) == 1 and roots <= node.captured else None


def is_active(node: Node, active: set[Value]) -> bool:
    return not active.isdisjoint(node.outs)


def has_active_while(block: Block, active: set[Value]) -> bool:
    return any(isinstance(node, Loop) and node.length is None and is_active(node, active) for node in block.walk())
