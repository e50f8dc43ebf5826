"""The verdict on one generated program."""

from __future__ import annotations

import ast
import dataclasses
import decimal
import re
import traceback
from typing import NamedTuple

from autoloop import AutoloopError, autojit, explain
from tests.generated.programs import Program
from tests.oracle import Observation, Strictness, define, disagreement, observe_in_place, run_cell

VERDICTS = ("agree", "refused", "wrong", "crashed")
_CALLS = 4


class Verdict(NamedTuple):
    name: str
    detail: str = ""

    @property
    def is_fault(self) -> bool:
        return self.name in ("wrong", "crashed")


def judge(program: Program, transform=autojit, *, rounds_as_numpy: bool = True) -> Verdict:
    """Compares `transform(f)` with `f` over a few calls. Each has its own module, and both see the same changes."""
    grammar = program.grammar
    plain, twin = (define(grammar.prelude + program.source) for _ in range(2))
    transformed, strictness = transform(twin), Strictness(True, rounds_as_numpy and grammar.keeps_every_rounding)
    with decimal.localcontext():  # A history may change it.
        return _compared(program, plain, twin, transformed, strictness)


def _compared(program: Program, plain, twin, transformed, strictness: Strictness) -> Verdict:
    for call in range(_CALLS):
        before = tuple(program.arguments(call, plain.__globals__)), {}
        expected, actual = _observed(plain, plain, program, call), _observed(transformed, twin, program, call)
        if isinstance(actual.error, AutoloopError):
            return Verdict("refused", str(actual.error))
        found = disagreement(expected, actual, before, strictness)
        if found and strictness.bits and _sums_an_unknown_count(transformed, program.arguments(call, twin.__globals__)):
            found = disagreement(expected, actual, before, Strictness(True, False))
        if found:
            if actual.error is None or type(actual.error) is type(expected.error):
                return Verdict("wrong", f"call {call}: {found}")
            return Verdict("crashed", f"call {call}: {found}\n{''.join(traceback.format_exception(actual.error)[-5:])}")
    return Verdict("agree")


def _sums_an_unknown_count(transformed, arguments) -> bool:
    """Such a sum may be reordered, however short it turns out to be."""
    return bool(
        re.search(
            r"range\(n\): .* carries .* on vectors",
            str(explain(getattr(transformed, "compiled", transformed), *arguments)),
        )
    )


def _observed(function, plain, program: Program, call: int) -> Observation:
    namespace = plain.__globals__
    run_cell(program.change_before(call), namespace)
    seen = observe_in_place(function, tuple(program.arguments(call, namespace)), {})
    return dataclasses.replace(seen, value=(seen.value, eval(program.grammar.state, namespace)))


def reduced(program: Program, verdict: Verdict, judge=judge) -> tuple[Program, Verdict]:
    """The program without each statement that the verdict does not need."""
    at = len(program.body)
    while (at := at - 1) >= 0:
        for body in _without_line(program.body, at):
            smaller = dataclasses.replace(program, body=body)
            if _is_valid(smaller) and (found := judge(smaller)).name == verdict.name:
                program, verdict = smaller, found
                break
    return program, verdict


def _without_line(lines: tuple[str, ...], at: int) -> list[tuple[str, ...]]:
    """Without the statement at a line, and without only its header."""
    if lines[at].lstrip().startswith(("k", "if k", "break")) and any("while" in line for line in lines):
        return []  # It may be what ends a loop.
    depth = _indent(lines[at])
    end = next((k for k in range(at + 1, len(lines)) if _indent(lines[k]) <= depth), len(lines))
    inner = tuple(line[4:] for line in lines[at + 1 : end])
    return [lines[:at] + kept + lines[end:] for kept in dict.fromkeys([(), inner])]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_valid(program: Program) -> bool:
    try:
        compile(program.source, "<reduced>", "exec")
    except SyntaxError:
        return False
    names = [
        node
        for node in ast.walk(ast.parse(program.source))
        if isinstance(node, ast.Name) and re.fullmatch(r"k\d+", node.id)
    ]
    return {name.id for name in names} == {name.id for name in names if isinstance(name.ctx, ast.Store)}
