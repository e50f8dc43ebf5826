"""Assignment to, and deletion of, anything but a plain name.

a[i] += v          ->    ops.set_item(a, i, ops.iadd(ops.get_item(a, i), v))
a[f()], b = pair   ->    value, value_2 = ops.unpack(pair, 2); ops.set_item(a, f(), value); b = value_2
"""

from __future__ import annotations

import copy
from collections.abc import Iterator

import gast

from autoloop.converters.access import key_of
from autoloop.converters.arithmetic import BINARY
from autoloop.converters.context import Rewriter
from autoloop.converters.nodes import assign, at, constant, load, store, tuple_of
from autoloop.converters.order import commute, plain_names

HANDED_OVER = "_handed_over"
"""The name of a value on its way into an item or an attribute. Nothing reads it again."""


def deleted_targets(targets: list[gast.AST]) -> Iterator[gast.AST]:
    for target in targets:
        if isinstance(target, gast.Tuple | gast.List):
            yield from deleted_targets(target.elts)
        else:
            yield target


def _operator(verb: str, target: gast.AST) -> str:
    return f"{verb}_attr" if isinstance(target, gast.Attribute) else f"{verb}_item"


def _operands(target: gast.AST) -> gast.AST:
    """What Python evaluates to find the place that `target` names."""
    return tuple_of([target.value, target.slice]) if isinstance(target, gast.Subscript) else target.value


def _is_display(value: gast.AST, length: int) -> bool:
    is_sequence = isinstance(value, gast.Tuple | gast.List) and len(value.elts) == length
    return is_sequence and not any(isinstance(element, gast.Starred) for element in value.elts)


class Assignments(Rewriter):
    def hold(self, stem: str, value: gast.AST, statements: list[gast.AST]) -> gast.Name:
        """Evaluates `value` now, into a temporary."""
        name = self.context.temporary(stem)
        statements.append(assign(name, value))
        return load(name)

    def bind(self, target: gast.AST, value: gast.AST) -> list[gast.AST]:
        if isinstance(target, gast.Name):
            return [assign(target, value)]
        if isinstance(target, gast.Tuple | gast.List):
            return self.unpack(target.elts, value)
        statements: list[gast.AST] = []
        if not commute(self.context, value, _operands(target)):  # Python evaluates the value first.
            statements.append(assign(self.context.reused(HANDED_OVER), value))
            value = load(self.context.reused(HANDED_OVER))
        write = self.context.call(_operator("set", target), target.value, key_of(target, self.context), value)
        return [*statements, gast.Expr(at(target, write))]

    def unpack(self, targets: list[gast.AST], value: gast.AST) -> list[gast.AST]:
        star = [constant(position) for position, target in enumerate(targets) if isinstance(target, gast.Starred)]
        if star or not _is_display(value, len(targets)):
            value = self.context.call("unpack", value, constant(len(targets)), *star)
        names: list[gast.AST] = []
        later: list[gast.AST] = []
        for target in targets:
            target = target.value if isinstance(target, gast.Starred) else target
            if isinstance(target, gast.Name) and not later:
                names.append(target)
            else:  # From the first such target on, each waits its turn.
                names.append(store(self.context.temporary("part")))
                later += self.bind(target, load(names[-1].id))
        return [assign(gast.Tuple(names, gast.Store()), value), *later]

    def visit_Assign(self, node: gast.Assign) -> list[gast.AST]:
        self.generic_visit(node)
        if all(isinstance(target, gast.Name) for target in node.targets):
            return [node]
        if len(node.targets) == 1:
            return self.bind(node.targets[0], node.value)
        statements: list[gast.AST] = []
        value = self.hold("chained", node.value, statements)
        for target in node.targets:
            statements += self.bind(target, load(value.id))
        return statements

    def visit_AugAssign(self, node: gast.AugAssign) -> list[gast.AST]:
        self.generic_visit(node)
        target, call = node.target, self.context.call
        if isinstance(target, gast.Name):
            return [node]
        statements: list[gast.AST] = []
        owner, key = target.value, key_of(target, self.context)
        index = getattr(target, "slice", key)
        if plain_names(owner) is None or not commute(self.context, owner, index):
            owner = self.hold("target", owner, statements)
        if plain_names(index) is None:
            key = self.hold("index", key, statements)
        old = call(_operator("get", target), copy.deepcopy(owner), copy.deepcopy(key))
        name = f"i{BINARY[type(node.op)]}"
        new = (
            call("arithmetic", constant(name), old, node.value)
            if self.context.wants_call(node.op)
            else call(name, old, node.value)
        )
        return [*statements, gast.Expr(call(_operator("set", target), owner, key, new))]

    def visit_Delete(self, node: gast.Delete) -> list[gast.AST]:
        self.generic_visit(node)
        return [
            gast.Delete([target])
            if isinstance(target, gast.Name)
            else gast.Expr(self.context.call(_operator("del", target), target.value, key_of(target, self.context)))
            for target in deleted_targets(node.targets)
        ]

    def bind_in_body(self, node: gast.AST, target: gast.AST | None) -> gast.AST | None:
        """The target for the head of a `for` or a `with`: anything but a name is bound first thing in the body."""
        if target is None or isinstance(target, gast.Name):
            return target
        item = self.context.reused("item")
        node.body.insert(0, at(target, assign(target, load(item))))
        return store(item)

    def visit_For(self, node: gast.For) -> gast.AST:
        node.target = self.bind_in_body(node, node.target)
        return self.generic_visit(node)

    def visit_With(self, node: gast.With) -> gast.AST:
        for position, item in enumerate(node.items, 1):
            if not isinstance(item.optional_vars, gast.Name | None):
                if rest := node.items[position:]:
                    node.items, node.body = node.items[:position], [at(node, gast.With(rest, node.body, None))]
                item.optional_vars = self.bind_in_body(node, item.optional_vars)
                break
        return self.generic_visit(node)
