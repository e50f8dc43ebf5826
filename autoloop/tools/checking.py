"""`autoloop check`: what the text of a file shows cannot convert."""

from __future__ import annotations

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from autoloop import converters
from autoloop.errors import AutoloopError
from autoloop.tools import support
from autoloop.tools.files import Function, SourceFile, imports, in_scope

_KNOWN_ATTRIBUTES = ("shape", "size", "ndim", "dtype")


class Finding(NamedTuple):
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class _Names:
    """What the names in a function or a module stand for, as far as its text tells."""

    def __init__(self, scope: ast.AST, outer: _Names | None = None) -> None:
        nodes = list(in_scope(scope))
        simple = {target: node.value for node in nodes if isinstance(node, ast.Assign) for target in node.targets}
        self.outer = outer
        self.imported = imports(nodes)
        self.values: dict[str, list[ast.expr | None]] = defaultdict(list)
        for node in nodes:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self.values[node.id].append(simple.get(node))
            elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
                self.values[ast.unparse(node.value).partition("[")[0]].append(None)
            elif isinstance(node, ast.arg):
                self.values[node.arg].append(None)
            elif isinstance(node, Function | ast.ClassDef):
                self.values[node.name].append(None)

    def _only_value(self, name: str) -> ast.expr | None:
        values = self.values.get(name, ())
        return values[0] if len(values) == 1 else None

    def full_name(self, node: ast.expr | None, seen: frozenset[str] = frozenset()) -> str | None:
        if isinstance(node, ast.Attribute):
            owner = self.full_name(node.value, seen)
            return owner and f"{owner}.{node.attr}"
        if not isinstance(node, ast.Name) or node.id in seen:
            return None
        if node.id in self.imported:
            return self.imported[node.id]
        if node.id in self.values:
            return self.full_name(self._only_value(node.id), seen | {node.id})
        if self.outer:
            return self.outer.full_name(node)
        return f"builtins.{node.id}" if hasattr(builtins, node.id) else None

    def is_constant(self, node: ast.AST | None, seen: frozenset[str] = frozenset()) -> bool:
        """Whether the value is sure to be known when compiling."""
        if isinstance(node, ast.Attribute) and node.attr in _KNOWN_ATTRIBUTES:
            return True
        if isinstance(node, ast.Call) and self.full_name(node.func) == "builtins.len":
            return True
        if not isinstance(node, ast.Name):
            return node is not None and all(self.is_constant(child, seen) for child in ast.iter_child_nodes(node))
        if node.id in self.values:
            value = self._only_value(node.id)
            # A list may have been appended to since.
            is_list = isinstance(value, ast.List) and not value.elts
            return node.id not in seen and not is_list and self.is_constant(value, seen | {node.id})
        return self.outer.is_constant(node) if self.outer and node.id not in self.imported else True


def check(source: SourceFile, *, only: str | None = None, decorated: bool = False) -> list[Finding]:
    """Looks at every function, or else at the one named or the decorated ones, with their helpers in the file."""
    scopes = dict(_scopes(source.tree, module := _Names(source.tree)))
    functions = list(source.functions)
    if only is not None:
        functions = _with_helpers([source.find(only)], functions)
    elif decorated:
        functions = _with_helpers([node for node in functions if _is_decorated(node, module)], functions)
    found = {finding for node in functions for finding in _findings(source, node, scopes[node])}
    return sorted(found)


def _scopes(tree: ast.AST, names: _Names) -> Iterator[tuple[Function, _Names]]:
    for node in in_scope(tree):
        if isinstance(node, Function):
            yield node, (inner := _Names(node, names))
            yield from _scopes(node, inner)
        elif isinstance(node, ast.ClassDef):
            yield from _scopes(node, names)


def _is_decorated(function: Function, names: _Names) -> bool:
    decorators = (each.func if isinstance(each, ast.Call) else each for each in function.decorator_list)
    return "autoloop.autojit" in map(names.full_name, decorators)


def _with_helpers(roots: list[Function], functions: Iterable[Function]) -> list[Function]:
    """A helper is any function of the file whose name the code mentions, as a variable or as a method."""
    rest = [node for node in functions if node not in roots]
    for function in roots:
        nodes = set(ast.walk(function))
        mentioned = {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}
        helpers = [node for node in rest if node.name in mentioned or node in nodes]
        rest = [node for node in rest if node not in helpers]
        roots += helpers
    return roots


def _findings(source: SourceFile, function: Function, names: _Names) -> Iterator[Finding]:
    try:
        if stand_in := source.as_function(function):
            converters.convert_code(stand_in.__code__, stand_in.__globals__)
    except AutoloopError as error:
        yield Finding(source.name, error.line or function.lineno, f"{error.cause} {error.fix}")
    # Decorators and defaults run when the function is defined.
    for node in in_scope(ast.Module(function.body, [])):
        if isinstance(node, ast.Call) and (dotted := names.full_name(node.func)):
            on_constants = all(map(names.is_constant, [*node.args, *node.keywords]))
            if objection := support.objection(dotted, on_constants=on_constants):
                message = f"in `{source.functions[function]}`, `{ast.unparse(node.func)}` {objection}"
                yield Finding(source.name, node.lineno, message)
