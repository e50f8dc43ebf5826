"""Leave the program at the first failed check, instead of carrying a failure code to its end.

    code2 = or(code, convert(or(too_low, too_high)))        exit(too_low)
                                                            exit(too_high)

An exit says only that something may have failed. The caller then runs the program as it was, so an exit that is taken
needlessly, or early, costs time and changes no answer.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from autoloop.ir import COMPARISONS, ELEMENTWISE, LOOPS, Block, Op, Value, scalar, substitute, walk
from autoloop.ir.builder import Builder, rewrite

_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def leave_at_failure(block: Block, code: Value) -> None:
    """Afterwards `code` is zero, and so is every value that it was accumulated in."""
    chain = _chain(code, set(walk(block.ops)))

    def leave_unless_zero(out: Builder, value: Value, *guards: Value) -> None:
        if value not in chain:
            flag = value.made_by("convert")
            is_flag = flag is not None and flag.operand.kind == "b"
            leave(out, *guards, flag.operand if flag and is_flag else out.apply("ne", value, 0))

    def visit(block: Block, carried: Sequence[int]) -> None:
        out = Builder()
        for op in block.ops:
            places = [place for place, value in enumerate(op.outputs) if value in chain]
            for inner in op.blocks:
                visit(inner, places if inner is op.body or op.name == "cond" else ())
            if op.name in LOOPS:
                for place in places:
                    leave_unless_zero(out, op.inputs[place])
                    op.inputs[place] = zero
            elif places and op.name == "or":
                for value in op.inputs:
                    leave_unless_zero(out, value)
            elif places and op.name == "select_n":
                if op.cases[1].constant:
                    _drop_details(out.ops, op.which)
                leave_unless_zero(out, op.cases[0], out.apply("not", op.which))
                leave_unless_zero(out, op.cases[1], op.which)
            out.push(op)
        for place in carried:
            leave_unless_zero(out, block.results[place])
            block.results[place] = zero
        block.ops = out.ops

    zero = scalar(0, code.dtype)
    visit(block, [place for place, value in enumerate(block.results) if value is code])
    substitute(block, dict.fromkeys(chain, zero))


def _drop_details(ops: list[Op], failed: Value) -> None:
    """The last operations before a check keep the values for its message, which nobody reads after an exit."""
    for op in itertools.takewhile(lambda op: op.name in ELEMENTWISE, reversed(ops)):
        if op.name == "select_n" and op.which is failed:
            op.inputs[0] = scalar(False, bool)


def is_failure_code(value: Value, block: Block) -> bool:
    """Whether it is set as the tracer sets a failure code: to a constant, and only while it is zero."""
    if value.shape or value.dtype != np.int32:
        return False
    ops, zero = list(walk(block.ops)), scalar(0, value.dtype)
    chain = _chain(value, set(ops))
    is_tested = any(op.name == "eq" and op.left in chain and op.right is zero for op in ops)
    choices = [op for op in ops if op.name == "select_n" and op.output in chain]
    return is_tested and all(any(case.constant for case in op.cases) or chain.issuperset(op.cases) for op in choices)


def leave(out: Builder, *conditions: Value) -> None:
    out.push(Op("exit", list(conditions), []))


def _chain(code: Value, own: set[Op]) -> set[Value]:
    def is_link(value: Value) -> bool:
        if (op := value.op or value.binder) not in own or op is None or value.shape:
            return False
        if op.name in LOOPS:
            return _position(value, op) < op.carries
        return op.name in ("or", "cond") or (op.name == "select_n" and op.which.kind == "b")

    chain, pending = set(), [code]
    while pending:
        value = pending.pop()
        if value in chain or not is_link(value):
            continue
        chain.add(value)
        op = value.op or value.binder
        assert op is not None
        if op.name in LOOPS:
            place = _position(value, op)
            pending += [op.inputs[place], op.outputs[place], op.body.results[place]]
            pending += [inner.params[place] for inner in op.blocks]
        elif op.name == "cond":
            pending += [branch.results[_position(value, op)] for branch in op.blocks]
        elif op.name == "or":
            pending += op.inputs
        elif scalar(0, code.dtype) not in op.cases:
            # The newer case holds checks that count only if it is chosen.
            pending += sorted(filter(is_link, op.cases))[:1]
    return chain


def _position(value: Value, op: Op) -> int:
    values = next(values for values in (op.outputs, *(inner.params for inner in op.blocks)) if value in values)
    return values.index(value)


def split_exits(block: Block) -> None:
    """Give each check an exit of its own, on a plain comparison where there is one."""

    def rule(op: Op, out: Builder) -> Sequence[Value] | None:
        if op.name != "exit" or op.attrs:
            return None
        parts = [part for value in op.conditions for part in _joined("and", value, out)]
        if all(part.constant is None or part.constant for part in parts):
            *guards, last = [part for part in dict.fromkeys(parts) if part.constant is None] or [scalar(True, bool)]
            for alternative in _joined("or", last, out):
                leave(out, *guards, alternative)
        return []

    rewrite(block, rule)


def _joined(name: str, condition: Value, out: Builder) -> Iterator[Value]:
    """The conditions that `and`, or `or`, makes this one from."""
    pending, seen = [(condition, False)], set()
    while pending:
        value, negated = item = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        op = value.made_by("not", "and", "or", *COMPARISONS)
        if op and op.name == "not":
            pending.append((op.operand, not negated))
        elif op and op.name in ("and", "or") and (op.name == name) != negated:
            pending += [(op.right, negated), (op.left, negated)]
        elif op and negated and op.name in COMPARISONS and op.left.kind in "iu":
            yield out.apply(_OPPOSITES[op.name], op.left, op.right)
        else:
            yield out.apply("not", value) if negated else value
