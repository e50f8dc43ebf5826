"""A program that calls itself, as one loop with a stack.

The program is cut into segments at each call, and around each loop and branch that holds one. The loop runs one segment
a step. What a segment needs from before a call is kept on the stack, and the rest of what crosses a cut is carried.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Primitive

from autoloop.ir import SCATTERS, Block, Op, Value, cropping, free_values, scalar, walk
from autoloop.ir.builder import Builder
from autoloop.ir.cropping import OPEN
from autoloop.ir.reader import from_jaxpr
from autoloop.ir.writer import Writer, lookup
from autoloop.passes.dead_code import remove_dead_code
from autoloop.passes.forks import close_forks

call_p = Primitive("autoloop_recursive_call")
"""From the state and the arguments to the state and the results. `callee` says which program it calls."""
call_p.multiple_results = True
call_p.def_abstract_eval(lambda *operands, callee, out_avals: out_avals)

_WORD = np.dtype(np.int64)
_DONE = -1
Arrays = dict[Value, Any]
Registers = dict[Hashable, Any]


@dataclass(eq=False)
class _Label:
    """`needs` are the values from before it that are used from here on."""

    params: list[Value]
    segment: Any = None
    arrivals: int = 0
    needs: dict[Value, None] = field(default_factory=dict)


class _Jump(NamedTuple):
    """Without a label, it returns."""

    label: _Label | None
    values: list[Value]


class _Call(NamedTuple):
    """`label` is where it comes back."""

    label: _Label
    values: list[Value]


class _Branch(NamedTuple):
    which: Value
    arms: list[_Segment]


class _Segment(NamedTuple):
    ops: list[Op]
    end: _Jump | _Call | _Branch


def run_recursive(closed: ClosedJaxpr, callee: Hashable, operands: Sequence[Any], state_count: int) -> list[Any]:
    """The first `state_count` operands and results are the state, which begins with the failure code."""
    block = from_jaxpr(_with_constants_as_parameters(closed))
    close_forks(block)
    remove_dead_code(block)
    outer = dict(zip(block.params, closed.consts))
    block.params = block.params[len(outer) :]
    return _Machine(block, callee, outer, state_count).run(operands)


def _with_constants_as_parameters(closed: ClosedJaxpr) -> ClosedJaxpr:
    jaxpr = closed.jaxpr
    return ClosedJaxpr(jaxpr.replace(constvars=[], invars=[*jaxpr.constvars, *jaxpr.invars]), [])


class _Cutter:
    def __init__(self, block: Block, callee: Hashable) -> None:
        self.callee = callee
        self.labels: list[_Label] = []
        self.calls: list[Op] = []
        self.resumed: set[_Label] = set()
        self.entry = self._label(block.params, block.ops, _Jump(None, block.results))

    def _is_call(self, op: Op) -> bool:
        equation = op.attrs.get("equation")
        return equation is not None and equation.primitive is call_p and equation.params["callee"] == self.callee

    def _label(self, params: list[Value], ops: list[Op], end: _Jump) -> _Label:
        self.labels.append(label := _Label(params))
        label.segment = self._cut(ops, end)
        return label

    def _jump(self, label: _Label, values: list[Value]) -> _Jump:
        label.arrivals += 1
        return _Jump(label, values)

    def _cut(self, ops: list[Op], end: _Jump) -> _Segment:
        at = next((k for k, op in enumerate(ops) if any(map(self._is_call, walk([op])))), None)
        if at is None:
            return _Segment(ops, end)
        before, op = ops[:at], ops[at]
        rest = self._label(op.outputs, ops[at + 1 :], end)
        if self._is_call(op):
            self.calls.append(op)
            self.resumed.add(rest)
            return _Segment(before, _Call(rest, op.inputs))
        if op.name == "cond":
            return _Segment(
                before, _Branch(op.which, [self._cut(b.ops, self._jump(rest, b.results)) for b in op.blocks])
            )
        test, body, inits = (op.blocks[0], op.body, op.inputs) if op.name == "while" else _as_while(op)
        self.labels.append(head := _Label(test.params))
        step = self._label(body.params, body.ops, self._jump(head, body.results))
        ways = self._jump(rest, test.params[: op.carries]), self._jump(step, test.params)
        head.segment = _Segment(test.ops, _Branch(test.results[0], [_Segment([], way) for way in ways]))
        return _Segment(before, self._jump(head, inits))


def _as_while(scan: Op) -> tuple[Block, Block, list[Value]]:
    """The tracer's scans have only carries. The count becomes one more."""
    count, params, test, step = Value((), _WORD), [value.like() for value in scan.inits], Builder(), Builder()
    goes_on, later = test.apply("lt", tested := count.like(), scan.attrs["length"]), step.apply("add", count, 1)
    body = Block([*scan.body.params, count], [*scan.body.ops, *step.ops], [*scan.body.results, later])
    return Block([*params, tested], test.ops, [goes_on]), body, [*scan.inits, scalar(0, _WORD)]


def _uses(segment: _Segment) -> dict[Value, None]:
    if isinstance(end := segment.end, _Branch):
        later = [end.which, *(value for arm in end.arms for value in _uses(arm))]
    else:
        later = [*end.values, *(end.label.needs if end.label else ())]
    return dict.fromkeys(free_values(Block([], segment.ops, later)))


def _lineages(block: Block, calls: list[Op], state_count: int) -> dict[Value, int]:
    """For the versions of each array of the state, its position. They share a register, so writes stay in place."""
    found = {
        value: k for each in (block.params, *(op.outputs for op in calls)) for k, value in enumerate(each[:state_count])
    }
    ends = (block.results, *(op.inputs for op in calls))
    pending = [(value, k) for each in ends for k, value in enumerate(each[:state_count]) if value.size > 1]
    while pending:
        value, k = pending.pop()
        if value in found or value.shape != block.params[k].shape or (op := value.op or value.binder) is None:
            continue
        found[value] = k
        if op.blocks:
            lists = (op.outputs, *(inner.params for inner in op.blocks))
            at = next(each.index(value) for each in lists if value in each)
            linked = (
                [inner.results for inner in op.blocks] if op.name == "cond" else [op.inputs, op.body.results, *lists]
            )
            pending += [(each[at], k) for each in linked if at < len(each)]
        elif op.name in ("write", "patch", "extend", "window") or op.name in SCATTERS:
            pending.append((op.array, k))
    return found


class _Machine:
    def __init__(self, block: Block, callee: Hashable, outer: Arrays, state_count: int) -> None:
        self.block, self.outer, self.state_count = block, outer, state_count
        self.cutter = cutter = _Cutter(block, callee)
        while any([self._widen(label) for label in reversed(cutter.labels)]):
            pass
        self.stops = [label for label in cutter.labels if label is cutter.entry or not self._is_inlined(label)]
        self.lineages = _lineages(block, cutter.calls, state_count)

    def _widen(self, label: _Label) -> bool:
        count, own = len(label.needs), set(label.params)
        uses = (value for value in _uses(label.segment) if value.data is None and value not in self.outer)
        label.needs = dict.fromkeys(value for value in uses if value not in own)
        return len(label.needs) > count

    def _is_inlined(self, label: _Label) -> bool:
        is_trivial = not label.segment.ops and isinstance(label.segment.end, _Jump)
        return label not in self.cutter.resumed and (label.arrivals == 1 or is_trivial)

    def _places(self, values: Sequence[Value], rest: str) -> list[Hashable]:
        return [("state", k) if k < self.state_count else (rest, k) for k in range(len(values))]

    def _registers_at(self, label: _Label) -> dict[Value, Hashable]:
        """Where the values are that do not come from the stack."""
        if label is self.cutter.entry or label in self.cutter.resumed:
            role = "argument" if label is self.cutter.entry else "result"
            return dict(zip(label.params, self._places(label.params, role)))
        found: dict[Value, Hashable] = {}
        for value in (*label.params, *label.needs):
            shared = ("state", self.lineages[value]) if value.size > 1 and value in self.lineages else value
            found[value] = value if shared in found.values() else shared
        return found

    def run(self, operands: Sequence[Any]) -> list[Any]:
        outputs = self._places(self.block.results, "result")
        types = {place: value for label in self.stops for value, place in self._registers_at(label).items()}
        types |= zip(outputs, self.block.results)
        registers: Registers = {place: _blank(value.shape, value.dtype) for place, value in types.items()}
        registers |= zip(self._places(self.block.params, "argument"), operands)
        for dtype in {_WORD, *(_kept_as(value) for label in self.cutter.resumed for value in label.needs)}:
            registers["stack", dtype], registers["top", dtype] = _blank((OPEN,), dtype), _WORD.type(0)
        _push(registers, [], _DONE)
        registers["next"] = _WORD.type(self.stops.index(self.cutter.entry))
        self.places = list(registers)

        def goes_on(carry: list[Any]) -> Any:
            return (carry[self.places.index("next")] != _DONE) & (carry[self.places.index(("state", 0))] == 0)

        def step(carry: list[Any]) -> list[Any]:
            arms = [functools.partial(self._enter, label, dict(zip(self.places, carry))) for label in self.stops]
            return lax.switch(carry[self.places.index("next")].astype(np.int32), arms)

        finals = lax.while_loop(goes_on, step, self._carry(registers))
        return [finals[self.places.index(place)] for place in outputs]

    def _carry(self, registers: Registers) -> list[Any]:
        return [lax.convert_element_type(registers[place], registers[place].dtype) for place in self.places]

    def _enter(self, label: _Label, registers: Registers) -> list[Any]:
        arrays = self.outer | {value: registers[place] for value, place in self._registers_at(label).items()}
        if label in self.cutter.resumed:
            arrays |= _pop(registers, list(label.needs))
        return self._run(label.segment, arrays, registers)

    def _run(self, segment: _Segment, arrays: Arrays, registers: Registers) -> list[Any]:
        arrays, registers, end = dict(arrays), dict(registers), segment.end
        Writer().run(Block([], segment.ops, []), [], arrays)
        if isinstance(end, _Branch):
            [which], arms = (
                lookup([end.which], arrays),
                [functools.partial(self._run, arm, arrays, registers) for arm in end.arms],
            )
            return lax.cond(which, *arms[::-1]) if end.which.kind == "b" else lax.switch(which, arms)
        values, label = lookup(end.values, arrays), end.label
        if label is None:
            registers |= zip(self._places(end.values, "result"), values)
            registers["next"] = _take_row(registers["stack", _WORD], registers["top", _WORD] - 1)
            return self._carry(registers)
        if isinstance(end, _Call):
            _push(registers, [(value, arrays[value]) for value in label.needs], self.stops.index(label))
            label = self.cutter.entry
        arrays |= zip(label.params, values)
        if label not in self.stops:
            return self._run(label.segment, arrays, registers)
        registers |= {place: arrays[value] for value, place in self._registers_at(label).items()}
        return self._carry(registers | {"next": _WORD.type(self.stops.index(label))})


def _blank(shape: Sequence[int], dtype: Any) -> Any:
    zero, one = _WORD.type(0), _WORD.type(1)
    walks = {axis: (zero, one, zero) for axis, size in enumerate(shape) if size >= OPEN}
    return cropping.window(jnp.zeros(shape, dtype), walks, shape) if walks else jnp.zeros(shape, dtype)


def _kept_as(value: Value) -> np.dtype:
    return _WORD if value.size <= 1 and value.kind in "biu" else value.dtype


def _take_row(stack: Any, at: Any) -> Any:
    return lax.dynamic_index_in_dim(stack, at, keepdims=False, allow_negative_indices=False)


def _push(registers: Registers, saved: list[tuple[Value, Any]], place_to_resume: int) -> None:
    """An array goes first, and its lengths among the numbers."""
    numbers: dict[np.dtype, list[Any]] = defaultdict(list)
    for value, array in saved:
        if value.size > 1:
            lengths = [cropping.length(array, axis) for axis in range(value.ndim)]
            numbers[_WORD] += lengths
            count = functools.reduce(lax.mul, lengths)
            stack, top = _grown(registers, value.dtype, count)
            flat = cropping.regroup(array, [count], (OPEN,))
            registers["stack", value.dtype] = cropping.patch(stack, flat, [(top, _WORD.type(1), count)])
        elif value.size:
            numbers[_kept_as(value)].append(lax.convert_element_type(array, _kept_as(value)).reshape(()))
    numbers[_WORD].append(_WORD.type(place_to_resume))
    for dtype, items in numbers.items():
        stack, top = _grown(registers, dtype, len(items))
        for k, item in enumerate(items):
            stack = lax.dynamic_update_index_in_dim(stack, item, top + k, 0, allow_negative_indices=False)
        registers["stack", dtype] = stack


def _grown(registers: Registers, dtype: np.dtype, count: Any) -> tuple[Any, Any]:
    top = registers["top", dtype]
    registers["top", dtype] = top + count
    return cropping.extend(registers["stack", dtype], top + count, OPEN), top


def _pop(registers: Registers, values: list[Value]) -> Arrays:
    def take(dtype: np.dtype, count: Any = 1) -> Any:
        registers["top", dtype] -= count
        return registers["top", dtype]

    def number(dtype: np.dtype) -> Any:
        return _take_row(registers["stack", dtype], take(dtype))

    take(_WORD)
    found: Arrays = {value: jnp.zeros(value.shape, value.dtype) for value in values if not value.size}
    lengths = {}
    for value in reversed(values):
        if value.size > 1:
            lengths[value] = [number(_WORD) for _ in value.shape][::-1]
        elif value.size:
            found[value] = lax.convert_element_type(number(_kept_as(value)), value.dtype).reshape(value.shape)
    for value, sizes in lengths.items():
        count = functools.reduce(lax.mul, sizes)
        walk = take(value.dtype, count), _WORD.type(1), count
        flat = cropping.window(registers["stack", value.dtype], {0: walk}, (OPEN,))
        found[value] = cropping.regroup(flat, sizes, value.shape)
    return found
