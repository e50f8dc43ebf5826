"""Scalar carries that all take their values from one step: the best so far, the last to qualify, the first to fail."""

import functools
from dataclasses import dataclass

from autoloop.ir import Block, Op, Value, dependents, scalar, use_counts
from autoloop.ir.builder import Builder, identity
from autoloop.ir.ranges import Ranges

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
MAX_CHECKS = 200  # In one step; the proof for error codes recurses over them.


@dataclass
class Pick:
    kind: str  # "last", "failure", or the comparison by which a candidate beats the best so far.
    positions: list[int]  # For a failure or a best value, the carry that decides comes first.
    candidates: list[Value]  # What a step offers for each carry.
    key: Value  # What decides between steps.

    def resolve(self, out: Builder, key: Value, candidates: list[Value], olds: list[Value]) -> list[Value]:
        """The new carries, given the key and the candidates of all lanes."""
        if self.kind == "last":
            hits = key
        elif self.kind == "failure":
            hits = out.apply("ne", key, 0)
        else:
            extreme = "max" if self.kind in ("gt", "ge") else "min"
            # A NaN loses every comparison.
            numbers = out.select(out.apply("ne", key, key), key, identity(extreme, key.dtype))
            hits = out.apply("eq", key, out.reduce(f"reduce_{extreme}", numbers, [0]))
        lanes, latest = key.shape[0], self.kind in ("last", "ge", "le")
        index = out.iota([lanes], 0, "int32")
        marked = out.select(hits, scalar(0 if latest else lanes - 1, index.dtype), index)
        lane = out.reduce("reduce_max" if latest else "reduce_min", marked, [0])
        news = [out.row(candidate, lane) for candidate in candidates]
        if self.kind == "last":
            wins = out.row(key, lane)
        elif self.kind == "failure":
            wins = out.apply("and", out.apply("ne", news[0], 0), out.apply("eq", olds[0], 0))
            news[0] = out.apply("max", news[0], 1)  # Shows an outer loop that a failure's code is positive.
        else:
            wins = out.apply(self.kind, news[0], olds[0])
        return [out.select(wins, old, new) for old, new in zip(olds, news)]


def find_pick(loop: Op, position: int, ranges: Ranges) -> Pick | None:
    """The group that the carry at `position` decides."""
    body = loop.body
    reached = dependents(body, [body.params[position]])
    positions = [position, *(p for p, result in enumerate(body.results) if result in reached and p != position)]
    if any(body.params[each].shape for each in positions):
        return None
    return _chosen(body, positions, reached) or _failure(body, positions, ranges)


def _chosen(body: Block, positions: list[int], reached: set[Value]) -> Pick | None:
    """Each carry is `candidate if test else carry`."""
    uses, candidates, tests = use_counts(body), [], set()
    best = body.params[positions[0]]
    for position in positions:
        choice, param = body.results[position].made_by("select_n"), body.params[position]
        if choice is None or choice.which.kind != "b" or choice.cases[0] is not param:
            return None
        if uses[choice.output] != 1 or (param is not best and uses[param] != 1) or choice.cases[1] in reached:
            return None
        tests.add(choice.which)
        candidates.append(choice.cases[1])
    if len(tests) > 1:
        return None
    test = tests.pop()
    if test not in reached:
        return Pick("last", positions, candidates, test) if uses[best] == 1 else None
    comparison = test.made_by(*_MIRRORED)
    if comparison is None or set(comparison.inputs) != {best, candidates[0]} or best.kind not in "iuf":
        return None
    kind = comparison.name if comparison.right is best else _MIRRORED[comparison.name]
    return Pick(kind, positions, candidates, candidates[0])


def _failure(body: Block, positions: list[int], ranges: Ranges) -> Pick | None:
    """The first carry is an error code. Once it is set nothing changes, and the others change only as it is set."""
    code, *payloads = (body.params[position] for position in positions)
    results = [body.results[position] for position in positions]
    if code.kind != "i" or not _frozen_once_set(body, code, positions):
        return None
    carried = dependents(body, [code, *payloads])
    if any(result in carried for position, result in enumerate(body.results) if position not in positions):
        return None
    if sum(op.name == "select_n" and op.output in carried for op in body.ops) > MAX_CHECKS:
        return None

    def cases(value: Value) -> list[Value]:
        return value.op.inputs if value in carried and value.op and value.op.name == "select_n" else []

    @functools.cache
    def is_set(value: Value) -> bool:
        return all(map(is_set, cases(value)[1:])) if cases(value) else ranges.bounds(value)[0] > 0

    @functools.cache
    def follows(payload: Value, old: Value, new_code: Value) -> bool:
        """Whether `new_code` is positive, or else it is the old code and `payload` is `old`."""
        if is_set(new_code) or (payload is old and new_code is code):
            return True
        if not cases(new_code):
            return False
        which, *codes = cases(new_code)
        together = cases(payload) and cases(payload)[0] is which
        return all(map(follows, cases(payload)[1:] if together else [payload] * len(codes), [old] * len(codes), codes))

    pairs = zip([code, *results[1:]], [code, *payloads])
    if not all(follows(result, old, results[0]) for result, old in pairs):
        return None
    return Pick("failure", positions, results, results[0])


def _frozen_once_set(body: Block, code: Value, positions: list[int]) -> bool:
    """Follow the body with a code that is not zero."""
    same: dict[Value, Value] = {}
    false = scalar(False, bool)
    for op in body.ops:
        inputs = [same.get(value, value) for value in op.inputs]
        if (op.name == "eq" and inputs[0] is code and inputs[1].constant == 0) or (
            op.name == "and" and false in inputs
        ):
            same[op.output] = false
        elif op.name == "select_n" and (inputs[0] is false or len(set(inputs[1:])) == 1):
            same[op.output] = inputs[1]
    return all(same.get(body.results[position]) is body.params[position] for position in positions)
