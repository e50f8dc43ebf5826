"""Local lists and dicts whose items nothing else refers to, so that changing an item is the same as replacing it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

import gast

from autoloop.analysis.tree import LOOPS, TRIES, walk_statements

Builtin = Callable[[gast.AST], str | None]

_CHANGING = {"add", "append", "clear", "discard", "extend", "insert", "pop", "remove", "reverse", "sort", "update"}
_MAKERS = {"dict", "list", "set", "sorted"}
_READERS = {"len", "print", "sum", "bool"}
_DISPLAYS = (gast.List, gast.Dict, gast.Set, gast.ListComp, gast.DictComp, gast.SetComp)
_LAZY = (gast.FunctionDef, gast.Lambda, gast.ClassDef, gast.GeneratorExp)


def changed_item(statement: gast.AST) -> tuple[gast.AST, gast.Name] | None:
    """For `a[i][j] = v`, `a[i].append(v)` and their like: the node whose `value` is the item, and `a`."""
    part = None
    if isinstance(statement, gast.AugAssign) or (isinstance(statement, gast.Assign) and len(statement.targets) == 1):
        target = statement.target if isinstance(statement, gast.AugAssign) else statement.targets[0]
        part = target if isinstance(target, gast.Subscript) else None
    elif isinstance(statement, gast.Expr) and _method(statement.value) in _CHANGING:
        part = statement.value.func
    if part is None:
        return None
    item = part.value
    if _method(item) == "setdefault" and len(item.args) == 2 and not isinstance(item.args[0], gast.Starred):
        owner = item.func.value
    else:
        owner = item.value if _is_one_item(item) else None
    return (part, owner) if isinstance(owner, gast.Name) else None


def changes_to_owned_items(function: gast.FunctionDef, builtin: Builtin) -> set[gast.AST]:
    """The statements of `changed_item` whose list or dict has, until they are past, the only reference to each item."""
    changes: dict[str, list[gast.AST]] = defaultdict(list)
    for statement in walk_statements(function.body):
        if found := changed_item(statement):
            changes[found[1].id].append(statement)
    if not changes:
        return set()
    uses = _Uses(function, builtin)
    return {each for name, statements in changes.items() if uses.owns(name, statements) for each in statements}


def _method(node: gast.AST) -> str | None:
    return node.func.attr if isinstance(node, gast.Call) and isinstance(node.func, gast.Attribute) else None


def _is_one_item(node: gast.AST) -> bool:
    return isinstance(node, gast.Subscript) and not any(isinstance(each, gast.Slice) for each in gast.walk(node.slice))


class _Uses:
    def __init__(self, function: gast.FunctionDef, builtin: Builtin) -> None:
        self.builtin = builtin
        self.parents = {child: node for node in gast.walk(function) for child in gast.iter_child_nodes(node)}
        self.names: dict[str, list[gast.Name]] = defaultdict(list)
        self.shared: set[str | None] = set()
        for node in self.parents:
            if isinstance(node, gast.Name):
                self.names[node.id].append(node)
            elif isinstance(node, gast.Global | gast.Nonlocal):
                self.shared.update(node.names)
            else:
                self.shared.update(getattr(node, field, None) for field in ("name", "asname", "rest"))

    def _above(self, node: gast.AST) -> list[gast.AST]:
        found = []
        while node := self.parents.get(node):
            found.append(node)
        return found

    def owns(self, name: str, changes: list[gast.AST]) -> bool:
        uses = self.names[name]
        if name in self.shared or not any(isinstance(use.ctx, gast.Store) for use in uses):
            return False
        repeated = (each for change in changes for each in self._above(change) if isinstance(each, LOOPS))
        last = max(getattr(each, "end_lineno", None) or 0 for each in (*changes, *repeated))
        return all(getattr(use, "lineno", 0) > last or self._keeps_items(use, changes) for use in uses)

    def _keeps_items(self, use: gast.Name, changes: list[gast.AST]) -> bool:
        """Whether this use neither lets a reference to an item out, nor one in."""
        parent, above = self.parents[use], self._above(use)
        returns = any(isinstance(each, gast.Return) for each in above)
        in_function = sum(isinstance(each, gast.FunctionDef) for each in above) > 1
        if returns and not in_function and not any(isinstance(each, (*TRIES, gast.With)) for each in above):
            return True
        if any(isinstance(each, _LAZY) for each in above[:-1]):
            return False
        if not isinstance(use.ctx, gast.Load):
            return self._is_new_container(self._assigned(use))
        change = next((each for each in above if each in changes), None)
        if change and (found := changed_item(change)) and found[1] is use:
            return _is_one_item(found[0].value) or self._is_new(found[0].value.args[1])
        if isinstance(parent, gast.Attribute) and getattr(self.parents[parent], "func", None) is parent:
            return change is None and self._keeps_items_in_call(self.parents[parent])
        if not (_is_one_item(parent) and parent.value is use):
            return self._only_looks(use)
        if not isinstance(parent.ctx, gast.Load):
            return isinstance(parent.ctx, gast.Del) or self._is_new(self._assigned(parent))
        outer = self.parents[parent]
        if isinstance(outer, gast.Assign):
            return all(isinstance(target, gast.Tuple | gast.List) for target in outer.targets)
        return (isinstance(outer, gast.Subscript) and outer.value is parent) or self._only_looks(parent)

    def _keeps_items_in_call(self, call: gast.Call) -> bool:
        if _method(call) in ("append", "appendleft", "insert"):
            return bool(call.args) and self._is_new(call.args[-1])
        return _method(call) in ("pop", "popleft", "clear", "reverse", "sort") and not call.keywords

    def _only_looks(self, node: gast.AST) -> bool:
        parent = self.parents[node]
        if isinstance(parent, gast.BoolOp):
            return self._only_looks(parent)
        if isinstance(parent, gast.Call):
            return self.builtin(parent.func) in _READERS
        looks = isinstance(parent, gast.Compare | gast.FormattedValue | gast.UnaryOp)
        return looks or getattr(parent, "test", None) is node

    def _assigned(self, target: gast.AST) -> gast.AST | None:
        """The value, if `target` alone gets it."""
        parent = self.parents[target]
        if isinstance(parent, gast.Tuple):
            value = self._assigned(parent)
            parts = value.elts if isinstance(value, gast.Tuple) else []
            starred = any(isinstance(each, gast.Starred) for each in (*parts, *parent.elts))
            if len(parts) == len(parent.elts) and not starred:
                return parts[parent.elts.index(target)]
            return None
        is_single = isinstance(parent, gast.AnnAssign) or (isinstance(parent, gast.Assign) and len(parent.targets) == 1)
        return parent.value if is_single else None

    def _is_new(self, node: gast.AST | None) -> bool:
        if isinstance(node, gast.BinOp):
            return isinstance(node.left, gast.List) or isinstance(node.right, gast.List)
        if isinstance(node, gast.Call):
            return self.builtin(node.func) in _MAKERS
        return isinstance(node, (*_DISPLAYS, gast.Constant))

    def _is_new_container(self, node: gast.AST | None) -> bool:
        if isinstance(node, gast.List):
            return all(map(self._is_new, node.elts))
        if isinstance(node, gast.Dict):
            return all(node.keys) and all(map(self._is_new, node.values))
        if isinstance(node, gast.ListComp | gast.DictComp):
            return self._is_new(node.elt if isinstance(node, gast.ListComp) else node.value)
        if not isinstance(node, gast.Call) or node.keywords:
            return False
        name = getattr(node.func, "id", None) or _method(node)
        if name == "defaultdict":
            return len(node.args) == 1 and self.builtin(node.args[0]) in _MAKERS
        return not node.args and (name == "deque" or self.builtin(node.func) in _MAKERS)
