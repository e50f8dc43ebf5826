"""`explain`: what became of each loop and branch."""

from __future__ import annotations

import ast
import linecache
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from autoloop.backends.xla import sequential
from autoloop.jit.function import unwrapped
from autoloop.jit.inspection import Inspection, inspect_call
from autoloop.jit.program import innermost
from autoloop.source import is_user_code
from autoloop.tools import listing
from autoloop.tools.calls import fresh_call
from autoloop.tracing.context import Note, Reason
from autoloop.values.crops import FOR_SPEED

_WHY = {
    "scan": "Its length is known when compiling.",
    "compiled loop": "When it ends is decided at run time.",
    "compiled branch": "Its test is decided at run time.",
    "vectorised": "Several steps run at once.",
    "unrolled": "It is so short that straight-line code is faster.",
    "not reached": "With these arguments it is skipped, or an error comes first.",
}
_OF_BRANCHES = ("compiled branch", "plain Python")
_Function = ast.FunctionDef | ast.Lambda


class Verdict(NamedTuple):
    """One line may have several: a helper's loop can be compiled for one caller and unrolled for another."""

    file: str
    line: int
    verdict: str
    why: str
    carries: tuple[str, ...] = ()

    def __str__(self) -> str:
        carries = f", carries {', '.join(self.carries)}" if self.carries else ""
        return f"{self.verdict}{carries}. {self.why}".rstrip()


@dataclass(frozen=True, repr=False)
class Explanation:
    """Prints as text, and shows as HTML in a notebook."""

    verdicts: list[Verdict]
    static: dict[str, str]
    """The values that the function is compiled for, each with the reason."""
    _listings: list[listing.Listing]
    _remarks: Sequence[str] = ()

    def _closing(self) -> list[str]:
        lines = [f"`{name}` is static, so a new value compiles again. {why}" for name, why in self.static.items()]
        return [*(lines or ["No argument is static."]), *self._remarks]

    def __repr__(self) -> str:
        return listing.as_text(self._listings, self._closing())

    def _repr_html_(self) -> str:
        return listing.as_html(self._listings, self._closing())


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """The source of `function` and its helpers, with what the compiler makes of each loop and branch for this call.

    `function` may be plain or decorated. The call is traced and not run, so the arguments do not change.
    """
    compiled, args = fresh_call(function, args, kwargs)
    inspection = inspect_call(compiled, args, kwargs)
    notes: dict[str, list[Note]] = defaultdict(list)
    wanted = []
    code = getattr(innermost(unwrapped(compiled)), "__code__", None)
    if code is not None and is_user_code(code):
        wanted.append((code.co_filename, code.co_firstlineno))
    for note in inspection.notes:
        if note.place:
            notes[note.place.file].append(note)
            wanted.append(note.place[:2])

    verdicts, listings = [], []
    for file, node in _functions_at(wanted):
        found = _verdicts(file, node, notes[file], inspection)
        verdicts += found
        listings.append(_listing(file, node, found))
    static = {name: _static_reason(why) for name, why in inspection.static.items()}
    return Explanation(verdicts, static, listings, inspection.remarks)


def _static_reason(reason: Reason | None) -> str:
    if reason is None:
        return "You asked for that."
    if reason.cause == FOR_SPEED:
        reason = reason._replace(cause=f"{FOR_SPEED} Once it varies, native code gets one program for all values.")
    return f"{reason.place.file}:{reason.place.line}: {reason.cause}" if reason.place else reason.cause


def _span(node: _Function) -> range:
    first = min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", ()))])
    return range(first, (node.end_lineno or first) + 1)


def _functions_at(places: list[tuple[str, int]]) -> list[tuple[str, _Function]]:
    """The innermost function around each place, leaving out those that another one on the list contains."""
    functions: dict[str, list[_Function]] = {}
    found: dict[tuple[str, _Function], None] = {}
    for file, line in dict.fromkeys(places):
        if file not in functions:
            tree = ast.parse("".join(linecache.getlines(file)).removeprefix("\ufeff"))
            functions[file] = [node for node in ast.walk(tree) if isinstance(node, _Function)]
        if around := [node for node in functions[file] if line in _span(node)]:
            found[file, min(around, key=lambda node: len(_span(node)))] = None
    nested = {inner for _, node in found for inner in ast.walk(node) if inner is not node}
    return [(file, node) for file, node in found if node not in nested]


def _tests(function: _Function) -> Iterator[tuple[ast.AST, int, int]]:
    """Each construct that branches or loops, with the first and the last line of its header."""
    for node in ast.walk(function):
        if isinstance(node, ast.If | ast.While | ast.For):
            header = node.iter if isinstance(node, ast.For) else node.test
            yield node, node.lineno, header.end_lineno or node.lineno
        elif isinstance(node, ast.IfExp):
            yield node, node.lineno, node.lineno
        elif isinstance(node, ast.match_case):
            yield node, node.pattern.lineno, node.pattern.lineno


def _verdicts(file: str, function: _Function, notes: list[Note], inspection: Inspection) -> list[Verdict]:
    tests = list(_tests(function))
    headers = {line: first for _, first, last in tests for line in range(first, last + 1)}
    branches = {first for node, first, _ in tests if not isinstance(node, ast.For)}
    # A loop also carries the flags that stand for its jumps.
    users_names = {getattr(node, "id", None) or getattr(node, "arg", None) for node in ast.walk(function)}
    found: dict[Verdict, None] = {}
    span = _span(function)
    for note in notes:
        if note.place is None or note.place.line not in span:
            continue
        line = headers.get(note.place.line, note.place.line)
        # Conversion adds branches of its own, to skip what follows a `break` or a `return`.
        if note.verdict in _OF_BRANCHES and line not in branches:
            continue
        passes = inspection.rewritten.get(note.scope, ()) if note.scope else ()
        is_vectorised = "vectorise" in passes or "vectors" in passes
        verdict = "vectorised" if is_vectorised else "unrolled" if "unroll" in passes else note.verdict
        why = note.why or _WHY.get(verdict, "")
        if note.scope and verdict != "unrolled":
            why += " " + _how_it_runs(passes, inspection)
        carries = tuple(each for each in note.carries if re.split(r"[.[]", each)[0] in users_names)
        found[Verdict(file, line, verdict, why, carries)] = None
    judged = {verdict.line for verdict in found}
    for node, line, _ in tests:
        if isinstance(node, ast.stmt) and line not in judged:
            found[Verdict(file, line, "not reached", _WHY["not reached"])] = None
    return sorted(found, key=lambda verdict: verdict.line)


def _how_it_runs(passes: Collection[str], inspection: Inspection) -> str:
    if "native" in passes:
        means = " and ".join(name for name in ("vectors", "threads") if name in passes)
        return f"It runs as native code, on {means or 'one thread, without vectors'}."
    if "sequential" in passes:
        return f"It runs on XLA. {sequential.COST}"
    if inspection.is_native:
        return "It needs no loop in native code."
    return f"It runs on XLA, because {inspection.obstacle}." if inspection.obstacle else "It runs on XLA."


def _listing(file: str, function: _Function, verdicts: list[Verdict]) -> listing.Listing:
    remarks = defaultdict(list)
    for verdict in verdicts:
        remarks[verdict.line].append(str(verdict))
    span = _span(function)
    lines = textwrap.dedent("".join(linecache.getline(file, line).expandtabs(4) for line in span)).split("\n")
    rows = [listing.Row(number, code.rstrip(), remarks[number]) for number, code in zip(span, lines)]
    return listing.Listing(f"{getattr(function, 'name', 'lambda')} ({file})", rows)
