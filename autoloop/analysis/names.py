"""Which variables a piece of code reads and writes, in the order that Python does it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import gast

from autoloop.analysis.tree import header, parameters, walk_statements


class Access(NamedTuple):
    name: str
    kind: Literal["read", "write", "delete"]
    node: gast.AST
    certain: bool  # It happens whenever the code runs to its end.
    inner: bool = False  # A nested function or class does it.
    lazy: bool = False  # It may happen at any later time.


@dataclass(frozen=True)
class Scope:
    """The variables of one function."""

    parameters: frozenset[str]
    locals: frozenset[str]  # The parameters too.
    globals: frozenset[str]  # Declared so.
    nonlocals: frozenset[str]
    captured: frozenset[str]  # Locals that a closure may use at any time.
    accesses: list[Access]


def accesses(nodes: Iterable[gast.AST], known: dict[gast.AST, list[Access]] | None = None) -> list[Access]:
    """What `nodes` do to the variables of the scope they are in. `known` remembers finished nested functions."""
    collector = _Collector({} if known is None else known)
    collector.visit_all(nodes)
    return collector.found


def scope_of(function: gast.AST, known: dict[gast.AST, list[Access]] | None = None) -> Scope:
    body = function.body if isinstance(function.body, list) else [function.body]
    found = accesses(body, known)
    declared: dict[type, set[str]] = {gast.Global: set(), gast.Nonlocal: set()}
    for statement in walk_statements(body):
        if type(statement) in declared:
            declared[type(statement)].update(statement.names)
    globals_, nonlocals = frozenset(declared[gast.Global]), frozenset(declared[gast.Nonlocal])
    names = frozenset(parameter.id for parameter in parameters(function))
    locals_ = (names | {use.name for use in found if use.kind != "read" and not use.inner}) - globals_ - nonlocals
    return Scope(names, locals_, globals_, nonlocals, locals_ & {use.name for use in found if use.lazy}, found)


def comprehension_accesses(node: gast.AST) -> tuple[set[str], list[Access]]:
    """A comprehension's own variables, and the accesses in its scope: all but those of its first iterable."""
    parts = []
    for clause in node.generators:
        parts += [clause.iter, clause.target, *clause.ifs]
    parts += [node.key, node.value] if isinstance(node, gast.DictComp) else [node.elt]
    targets = accesses(clause.target for clause in node.generators)
    return {use.name for use in targets if use.kind == "write"}, accesses(parts[1:])


def _outlives_its_expression(closure: gast.AST) -> bool:
    return not getattr(closure, "generated", False) and not getattr(closure, "consumed", False)


class _Collector(gast.NodeVisitor):
    def __init__(self, known: dict[gast.AST, list[Access]]) -> None:
        self.found: list[Access] = []
        self.known = known
        self.certain = True

    def add(self, name: str, kind: Literal["read", "write", "delete"], node: gast.AST) -> None:
        self.found.append(Access(name, kind, node, self.certain))

    def visit_all(self, nodes: Iterable[gast.AST | None], certain: bool = True) -> None:
        before = self.certain
        self.certain &= certain
        for node in nodes:
            if node is not None:
                self.visit(node)
        self.certain = before

    def add_unconverted(self, nodes: Iterable[gast.AST | None], lazy: bool) -> None:
        """Counts every name in `nodes` as read: too many is safe."""
        for root in filter(None, nodes):
            for node in gast.walk(root):
                names = [node.id] if isinstance(node, gast.Name) else []
                for name in node.names if isinstance(node, gast.Nonlocal) else names:
                    self.found.append(Access(name, "read", node, certain=False, inner=True, lazy=lazy))

    def visit_Constant(self, node: gast.Constant) -> None:
        pass

    def visit_Name(self, node: gast.Name) -> None:
        if isinstance(node.ctx, gast.Store):
            self.add(node.id, "write", node)
            return
        self.add(node.id, "read", node)
        if isinstance(node.ctx, gast.Del):  # It reads too: it fails on an unbound name.
            self.add(node.id, "delete", node)

    def visit_Nonlocal(self, node: gast.Nonlocal) -> None:
        for name in node.names:
            self.add(name, "read", node)

    def visit_alias(self, node: gast.alias) -> None:
        self.add(node.asname or node.name.partition(".")[0], "write", node)

    def visit_Assign(self, node: gast.Assign) -> None:
        self.visit_all([node.value, *node.targets])

    def visit_AugAssign(self, node: gast.AugAssign) -> None:
        if isinstance(node.target, gast.Name):
            self.add(node.target.id, "read", node.target)
            self.visit_all([node.value, node.target])
        else:
            self.visit_all([node.target, node.value])

    def visit_AnnAssign(self, node: gast.AnnAssign) -> None:
        self.visit_all([node.value, node.target], certain=node.value is not None)

    def visit_NamedExpr(self, node: gast.NamedExpr) -> None:
        self.visit_all([node.value, node.target])

    def visit_ExceptHandler(self, node: gast.ExceptHandler) -> None:
        self.generic_visit(node)
        if node.name:
            self.add(node.name.id, "delete", node.name)

    def visit_Dict(self, node: gast.Dict) -> None:
        self.visit_all(part for pair in zip(node.keys, node.values) for part in pair)

    def visit_BoolOp(self, node: gast.BoolOp) -> None:
        self.visit(node.values[0])
        self.visit_all(node.values[1:], certain=False)

    def visit_IfExp(self, node: gast.IfExp) -> None:
        self.visit(node.test)
        self.visit_all([node.body, node.orelse], certain=False)

    def visit_Compare(self, node: gast.Compare) -> None:
        self.visit_all([node.left, node.comparators[0]])
        self.visit_all(node.comparators[1:], certain=False)

    def visit_Assert(self, node: gast.Assert) -> None:
        self.visit_all([node.test, node.msg], certain=False)  # `python -O` skips it.

    def visit_GeneratorExp(self, node: gast.AST) -> None:
        self.visit(node.generators[0].iter)
        own, inside = comprehension_accesses(node)
        lazy = isinstance(node, gast.GeneratorExp) and _outlives_its_expression(node)
        self.found += [use._replace(certain=False, lazy=lazy or use.lazy) for use in inside if use.name not in own]

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp

    def visit_Lambda(self, node: gast.AST) -> None:
        self.visit_all(header(node))
        if node not in self.known:
            scope, lazy = scope_of(node, self.known), _outlives_its_expression(node)
            hidden = scope.locals | scope.globals
            outward = {(use.name, use.kind, lazy or use.lazy) for use in scope.accesses if use.name not in hidden}
            self.known[node] = [Access(name, kind, node, False, True, later) for name, kind, later in outward]
        self.found += self.known[node]

    def visit_FunctionDef(self, node: gast.FunctionDef) -> None:
        self.visit_Lambda(node)
        self.add_unconverted([node.returns, *(parameter.annotation for parameter in parameters(node))], lazy=False)
        self.add_unconverted(getattr(node, "type_params", ()), lazy=True)
        self.add(node.name, "write", node)

    def visit_ClassDef(self, node: gast.ClassDef) -> None:
        self.add_unconverted([node], lazy=True)
        self.add(node.name, "write", node)

    def visit_TypeAlias(self, node: gast.TypeAlias) -> None:
        self.add_unconverted([node], lazy=True)
        self.visit(node.name)
