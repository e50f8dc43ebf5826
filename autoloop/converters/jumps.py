"""Turns `break`, `continue` and `return` into flags, since a block cannot jump out of its caller.

    for x in xs:              broke = False
        if x < 0:             for x in xs:  # until broke
            break       ->        if x < 0:
        total += x                    broke = True
                                  else:
                                      total += x

What follows a branch that always jumps moves into the other branch; what follows any other jump goes under a
guard. Each jump stays in the tree as a marker for `liveness`, and `control_flow` removes it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace

import gast

from autoloop.analysis.reachability import JUMPS, completes, escaping_jumps
from autoloop.analysis.tree import LOOPS, TRIES, suites, walk_statements
from autoloop.converters.context import MAX_CHAIN_DEPTH, Context
from autoloop.converters.generators import is_native
from autoloop.converters.nodes import assign, at, constant, load, negation, prepend


class _Flag:
    """A variable that exists only if something turns out to need it."""

    def __init__(self, context: Context, stem: str) -> None:
        self.context, self.stem = context, stem

    @functools.cached_property
    def name(self) -> str:
        name = self.context.fresh(self.stem)
        self.context.flags.add(name)
        return name

    def declaration(self, origin: gast.AST, value: gast.AST | None = None) -> list[gast.AST]:
        if "name" not in vars(self):
            return []
        statement = at(origin, assign(self.name, value or constant(False)))
        statement.declares = self.name  # The block that holds this statement owns the flag.
        return [statement]


@dataclass(frozen=True)
class _Place:
    """Where a statement stands."""

    flags: dict[type, _Flag]  # For each kind of jump that is lowered here.
    last: frozenset[type]  # The kinds that would land where control goes next anyway, and so need no flag.
    depth: int = 0
    protected: bool = False  # An exception raised here may be caught in this function.

    def followed(self) -> _Place:
        return replace(self, last=frozenset())

    def deeper(self) -> _Place:
        return replace(self, depth=self.depth + 1)

    def jumps(self, body: Iterable[gast.AST]) -> set[type]:
        return escaping_jumps(body) & self.flags.keys()

    def names(self, kinds: Iterable[type]) -> list[str]:
        return [self.flags[kind].name for kind in JUMPS if kind in kinds]


def lower_jumps(function: gast.FunctionDef, context: Context, falls_off: bool) -> None:
    """`falls_off` tells whether control can reach the end of the function as the user wrote it."""
    lowering = _Lowering(context)
    kinds = (gast.If, *LOOPS, *((gast.Try, gast.With) if context.catches else ()))
    blocks = [node for node in walk_statements(function.body) if isinstance(node, kinds)]
    if not any(not is_native(node) and gast.Return in escaping_jumps([node]) for node in blocks):
        function.body = lowering.suite(function.body, _Place({}, frozenset()))
        return
    last, returned = function.body[-1], _Flag(context, "returned")
    body = function.body + ([at(last, gast.Return(None))] if falls_off else [])
    function.body = lowering.suite(body, _Place({gast.Return: returned}, frozenset({gast.Return})))
    function.body.append(at(last, gast.Return(load(lowering.result.name))))
    start = lowering.result.declaration(function, context.operator("NO_VALUE"))
    prepend(function, start + returned.declaration(function))


def is_marker(statement: gast.AST) -> bool:
    return getattr(statement, "lowered", False)


def _any_set(names: list[str]) -> gast.AST:
    # Flags are bools, so `|` is `or` without a branch.
    return functools.reduce(lambda left, right: gast.BinOp(left, gast.BitOr(), right), map(load, names))


def _guard(origin: gast.AST, names: list[str], body: list[gast.AST]) -> list[gast.AST]:
    if not names or not body:
        return body
    guard = at(origin, gast.If(negation(_any_set(names)), body, []))
    guard.is_guard = True
    return [guard]


def _set_all(names: list[str], value: bool) -> list[gast.AST]:
    return [assign(name, constant(value)) for name in names]


def _on_any_exception(body: list[gast.AST], handler: list[gast.AST]) -> gast.Try:
    return gast.Try(body, [gast.ExceptHandler(None, None, handler)], [], [])


class _Lowering:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.result = _Flag(context, "result")

    def suite(self, body: list[gast.AST], place: _Place) -> list[gast.AST]:
        if place.depth >= MAX_CHAIN_DEPTH:
            return self.flat_suite(body, place)
        result: list[gast.AST] = []
        for position, statement in enumerate(body, 1):
            kinds = place.jumps([statement])
            if not kinds:
                result += self.statement(statement, place.followed())
                continue
            rest = body[position:] if completes([statement]) else []
            if rest and isinstance(statement, gast.If):
                open_branches = [branch for branch in suites(statement) if completes(branch)]
                if len(open_branches) == 1:
                    open_branches[0] += rest
                    rest = []
            if not rest:
                return result + self.statement(statement, place)
            result += self.statement(statement, place.followed())
            return result + _guard(statement, place.names(kinds), self.suite(rest, place.deeper()))
        return result

    def flat_suite(self, body: list[gast.AST], place: _Place) -> list[gast.AST]:
        """Guards each stretch between two jumps on its own, so that the depth stops growing."""
        result: list[gast.AST] = []
        stretch: list[gast.AST] = []
        taken: set[type] = set()
        for statement in body:
            kinds = place.jumps([statement])
            is_last = statement is body[-1] or bool(kinds and not completes([statement]))
            stretch += self.statement(statement, place if is_last else place.followed())
            if kinds or is_last:
                result += _guard(statement, place.names(taken), stretch)
                stretch, taken = [], taken | kinds
            if is_last:
                break
        return result

    def statement(self, node: gast.AST, place: _Place) -> list[gast.AST]:
        if type(node) in place.flags:
            lowered = self.jump(node, place)
        elif isinstance(node, LOOPS):
            lowered = self.loop(node, place)
        elif isinstance(node, TRIES):
            lowered = self.attempt(node, place)
        elif isinstance(node, gast.With):
            lowered = self.managed(node, place)
        else:
            for suite in suites(node):
                suite[:] = self.suite(suite, place.deeper())
            return [node]
        return [at(node, statement) for statement in lowered]

    def jump(self, node: gast.AST, place: _Place) -> list[gast.AST]:
        statements = _set_all(place.names({type(node)} - place.last), True)
        if isinstance(node, gast.Return):
            statements.insert(0, assign(self.result.name, node.value or constant(None)))
            node.value = None
        node.lowered = True
        return [*statements, node]

    def loop(self, node: gast.AST, place: _Place) -> list[gast.AST]:
        if is_native(node):
            for suite in suites(node):
                suite[:] = self.suite(suite, _Place({}, frozenset(), place.depth + 1, place.protected))
            return [node]
        broke, skipped = _Flag(self.context, "broke"), _Flag(self.context, "skipped")
        flags = {**place.flags, gast.Break: broke, gast.Continue: skipped}
        inside = replace(place.deeper(), flags=flags, last=frozenset({gast.Continue}))
        stops = inside.names(inside.jumps(node.body) - {gast.Continue})
        body = self.suite(node.body, inside)
        node.body = skipped.declaration(node) + body
        node.orelse = _guard(node, stops, self.suite(node.orelse, place.deeper()))
        node.stop = _any_set(stops) if stops else None
        return [*broke.declaration(node), node]

    def managed(self, node: gast.With, place: _Place) -> list[gast.AST]:
        kinds = place.jumps(node.body)
        if kinds and len(node.items) > 1:  # The first manager may swallow what the second raises on its way out.
            node.items, node.body = node.items[:1], [at(node, gast.With(node.items[1:], node.body, None))]
        node.body = self.suite(node.body, replace(place.deeper(), protected=True))
        return self.cancellable([node], kinds, place)

    def attempt(self, node: gast.AST, place: _Place) -> list[gast.AST]:
        in_body, overriding = place.jumps(node.body), place.jumps(node.finalbody)
        pending = place.jumps(statement for suite in suites(node)[:-1] for statement in suite)
        if overriding:
            place = place.followed()
        inside = replace(place.deeper(), protected=True)
        node.body = self.suite(node.body, inside.followed() if node.orelse else inside)
        for handler in node.handlers:
            handler.body = self.suite(handler.body, inside)
        if node.orelse:
            node.orelse = _guard(node, place.names(in_body), self.suite(node.orelse, inside))
        if not node.finalbody:
            return [node]
        node.finalbody = self.suite(node.finalbody, inside.followed())
        statements = self.overridable(node, pending, overriding, place) if overriding else [node]
        return self.cancellable(statements, pending, place)

    def overridable(self, node: gast.AST, pending: set[type], overriding: set[type], place: _Place) -> list[gast.AST]:
        """A jump out of `finally` replaces the jump or the exception that was under way."""
        flags = place.names(pending)
        values = flags + ([self.result.name] if gast.Return in pending & overriding else [])
        saved = {name: self.context.temporary(f"pending_{name}") for name in values}
        overridden = self.context.temporary("overridden")
        node.finalbody = [
            *(assign(copy, load(name)) for name, copy in saved.items()),
            *_set_all(flags, False),
            *node.finalbody,
            assign(overridden, _any_set(place.names(overriding))),
            *_guard(node, [overridden], [assign(name, load(copy)) for name, copy in saved.items()]),
        ]
        reraise = gast.If(negation(load(overridden)), [gast.Raise(None, None)], [])
        wrapper = _on_any_exception([node], [reraise])
        node.stays_whole = wrapper.stays_whole = True  # Its clauses share temporaries.
        return [*_set_all([overridden], False), wrapper]

    def cancellable(self, statements: list[gast.AST], kinds: set[type], place: _Place) -> list[gast.AST]:
        """An exception from `finally` or `__exit__` cancels the jump that was under way."""
        flags = place.names(kinds - place.last) if place.protected else []
        if not flags:
            return statements
        wrapper = _on_any_exception(statements, [*_set_all(flags, False), gast.Raise(None, None)])
        wrapper.catches_nothing = True
        return [wrapper]
