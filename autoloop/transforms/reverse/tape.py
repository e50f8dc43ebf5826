"""Decides what the forward pass saves for the backward pass.

A step saves the elements that it read and the carried values that it used whole, and the backward pass computes the
rest again. A value from outside a loop is saved outside it. A loop of unknown length, or whose tape would be huge,
is cut into segments: the tape holds one segment, and checkpoints let the others be recorded again.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autoloop.ir import Block, Op, Value, walk
from autoloop.transforms.evaluator import Residual
from autoloop.transforms.flow import Flow, is_active
from autoloop.transforms.normal_form import (
    Branch,
    Loop,
    is_observable,
    kind,
)
from autoloop.transforms.reverse.pullbacks import Pullbacks

_LINEAR_ALGEBRA = frozenset({"cholesky", "lu", "qr", "svd", "eig", "eigh", "triangular_solve", "custom_linear_solve"})
_COSTLY = _LINEAR_ALGEBRA | {"dot", "conv_general_dilated", "sort", "fft", "pure_callback"}
_DEFAULT_BUDGET = 256 << 20
# So many rows of a tape or of checkpoints may take so many bytes. They are cleared in every call, used or not.
_BUDGETS = (128, 16 << 20), (256, 2 << 20), (1024, 64 << 10)


def budget(default: int) -> int:
    """The most bytes that a tape may take before its loop is checkpointed."""
    given = os.environ.get("AUTOLOOP_TAPE_BYTES", "")
    if given and not given.strip().isdecimal():
        raise ValueError(f"AUTOLOOP_TAPE_BYTES must be a whole number, not {given!r}")
    return min(int(given), 1 << 62) if given else default


class Track(Residual):
    """The copies of one value, with an axis for each loop around it."""

    def __init__(self, value: Value, loops: tuple[Loop, ...]) -> None:
        super().__init__((*(loop.steps or 1 for loop in loops), *value.shape), value.dtype)
        self.value, self.loops = value, loops


@dataclass
class Segments:
    """How one loop is checkpointed."""

    steps: int  # in a full segment
    slots: int
    replay: set[Any]  # the values and nodes that recording a segment takes
    states: dict[Value, Residual]  # for each carry among them, its checkpoints
    positions: Residual
    levels: Residual
    count: Residual  # of segments
    last_steps: Residual
    step: Value  # the number of the current step within its segment

    @property
    def residuals(self) -> list[Residual]:
        return [*self.states.values(), self.positions, self.levels, self.count, self.last_steps]


class Plan:
    def __init__(self, flow: Flow, active: set[Value]) -> None:
        self.flow, self.active = flow, active
        self.pullbacks = Pullbacks()
        self.tracks: dict[Block, list[Track]] = defaultdict(list)
        self.recomputed: dict[Block, list[Op]] = defaultdict(list)
        self.segments: dict[Loop, Segments] = {}
        # Values that the backward pass has at no cost a step: invariants, counters and what follows from them.
        self._known: set[Value] = set(flow.graph.params)
        self._depth: dict[Value, int] = {}
        self._survey(flow.graph, 0)
        self._plan(flow.graph, ())

    def residuals(self, block: Block) -> list[Residual]:
        return [*self.tracks[block], *(residual for node in block.ops for residual in self.within(node))]

    def within(self, node: Op) -> list[Residual]:
        own = self.segments[node].residuals if isinstance(node, Loop) and node in self.segments else []
        return own + [residual for block in node.blocks for residual in self.residuals(block)]

    def index(self, track: Track) -> list[Value]:
        return [self.segments[loop].step if loop in self.segments else loop.control for loop in track.loops]

    def _is_known(self, value: Value) -> bool:
        return value.data is not None or value in self._known

    def _counters(self, loop: Loop) -> Sequence[Value]:
        return () if loop.steps is None else (loop.control,)

    def _survey(self, block: Block, depth: int) -> None:
        for node in block.ops:
            if isinstance(node, Loop):
                self._depth.update(dict.fromkeys(node.body.params, depth + 1))
                self._known.update(self._counters(node))
            for inner in node.blocks:
                self._survey(inner, depth + isinstance(node, Loop))
            self._depth.update(dict.fromkeys(node.outputs, depth))
            if depth == 0 or (not node.blocks and _is_cheap(node) and all(map(self._is_known, node.inputs))):
                self._known.update(node.outputs)

    def _worth_recomputing(self, op: Op) -> bool:
        largest = max((value.size for value in op.inputs if not self._is_known(value)), default=0)
        return _is_cheap(op) and max(value.size for value in op.outputs) >= largest

    def _save(self, values: set[Value], block: Block, loops: tuple[Loop, ...]) -> None:
        self.tracks[block] += [Track(value, loops) for value in sorted(values)]

    def _plan(self, block: Block, loops: tuple[Loop, ...]) -> set[Value]:
        """Provide what the block's backward pass needs of its own values, and return the rest."""
        wanted: set[Value] = set()
        for node in reversed(block.ops):
            if asked := wanted.intersection(node.outputs):
                wanted -= asked
                if loops and not node.blocks and self._worth_recomputing(node):
                    self.recomputed[block].insert(0, node)
                    wanted.update(node.inputs)
                else:
                    self._save(asked, block, loops)
            if not is_active(node, self.active):
                continue
            if isinstance(node, Loop | Branch):
                wanted |= self._loop(node, loops) if isinstance(node, Loop) else self._branch(node, loops)
            else:
                wanted.update(self.pullbacks.needs(node, self.active))
        return wanted

    def _branch(self, branch: Branch, loops: tuple[Loop, ...]) -> set[Value]:
        wanted = {branch.control}
        for block in branch.blocks:
            outer = self._plan(block, loops)
            # An array that only this arm needs should cost nothing in the steps that take another.
            own = {v for v in outer if v.size > 1 and not self._is_known(v) and self._depth[v] == len(loops)}
            self._save(own, block, loops)
            wanted |= outer - own
        return wanted

    def _loop(self, loop: Loop, loops: tuple[Loop, ...]) -> set[Value]:
        wanted = self._plan(loop.body, (*loops, loop))
        self._save(wanted.intersection(loop.body.params) - self._known, loop.body, (*loops, loop))
        is_large = sum(track.nbytes for track in self.within(loop)) > budget(_DEFAULT_BUDGET)
        if not loops and (loop.steps is None or is_large):
            wanted |= self._cut(loop)
        return wanted - set(loop.body.params)

    def _cut(self, loop: Loop) -> set[Value]:
        """Checkpoint the loop, and return the invariants that its replay reads."""
        blocks = [(loop, loop.body), *((node, block) for node in walk(loop.body.ops) for block in node.blocks)]
        tracks = [(node, track) for node, block in blocks for track in self.tracks[block]]
        seeds = [item for node, track in tracks for item in (node, track.value)]
        replay = self.flow.needed(seeds, within=loop)
        carried = [value for value in loop.body.params if value in replay]
        state = sum(value.nbytes for value in carried)
        record = sum(track.nbytes // track.shape[0] for _, track in tracks)
        # A tape a few times the size of the state makes a checkpoint's copy cost O(1) a step.
        steps = max(_rows(record, 1024), 4 * state // max(record, 1))
        if loop.steps is not None and 2 * steps > loop.steps:
            return set()
        for _, track in tracks:
            track.shape = (steps, *track.shape[1:])
        # For arrays updated in place that makes segments long, and a few checkpoints are enough.
        slots = _rows(state, 128) if state <= 16 * record else max(8, min(64, (256 << 10) // state))
        states = {value: Residual((slots, *value.shape), value.dtype) for value in carried}
        positions, levels, count, last_steps, step = (
            Residual(s, np.dtype(np.int32)) for s in [(slots,), (slots,), (), (), ()]
        )
        self.segments[loop] = Segments(steps, slots, replay, states, positions, levels, count, last_steps, step)
        return loop.captured & replay


def _is_cheap(op: Op) -> bool:
    return kind(op) not in _COSTLY and not is_observable(op)


def _rows(nbytes: int, most: int) -> int:
    """How many rows of this size to keep. Up to `steps * slots` steps, none is computed more than twice."""
    return min(most, max(16, *(min(rows, budget // max(nbytes, 1)) for rows, budget in _BUDGETS)))
