"""What the converters share: fresh names, facts about the user's names, and a base class."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from types import ModuleType
from typing import Any

import gast

from autoloop.analysis.names import Scope
from autoloop.converters.nodes import at, direct_call, is_generated, load
from autoloop.source import Definition

# Past this depth, chains of `elif` and of early exits continue side by side, not one inside the other.
MAX_CHAIN_DEPTH = 20

_LIBRARY_MODULES = {"cmath", "functools", "itertools", "jax", "math", "numpy", "operator", "scipy"}


class Context:
    """One conversion: an outermost function and those nested in it."""

    scope: Scope  # Of the function being rewritten.

    def __init__(self, definition: Definition, namespace: dict[str, Any], variant: str) -> None:
        self.code, self.class_name = definition.code, definition.class_name
        self.namespace, self.native = namespace, variant == "native"
        self.overloaded = variant not in ("staged", "native")  # Whether arithmetic is rewritten too.
        self.catches = variant == "catching"
        self.flags: set[str] = set()  # The variables that stand for jumps, and the return value.
        self.temporaries: set[str] = set()  # Names that never cross the edge of a block.
        self.variables = set(self.code.co_freevars)  # Every name that some scope here binds.
        self.rebindable: set[str] = set()  # Locals that evaluating an expression may rebind.
        self.tuples: set[str] = set()  # Names that some statement assigns a tuple display to.
        self._taken = set(self.variables)
        self._counts: Counter[str] = Counter()
        self._reused: dict[str, str] = {}
        for node in gast.walk(definition.tree):
            self._note(node)
        self.ops = self.fresh("ops")

    def _note(self, node: gast.AST) -> None:
        if isinstance(node, gast.Name):
            self._taken.add(node.id)
            if not isinstance(node.ctx, gast.Load):
                self.variables.add(node.id)
        elif isinstance(node, gast.Global | gast.Nonlocal):
            self._taken.update(node.names)
            self.rebindable.update(node.names)
        elif isinstance(node, gast.Assign) and isinstance(node.value, gast.Tuple):
            self.tuples.update(target.id for target in node.targets if isinstance(target, gast.Name))
        elif isinstance(node, gast.NamedExpr):
            self.rebindable.add(node.target.id)
        else:  # Definitions, imports and patterns hold the names that they bind as strings.
            for field in ("name", "asname", "rest"):
                if isinstance(name := getattr(node, field, None), str):
                    self._taken.add(name.partition(".")[0])
                    self.variables.add(name.partition(".")[0])

    def fresh(self, stem: str) -> str:
        while True:
            self._counts[stem] += 1
            name = stem if self._counts[stem] == 1 else f"{stem}_{self._counts[stem]}"
            if name not in self._taken:
                self._taken.add(name)
                return name

    def new_local(self, stem: str) -> str:
        """A variable of the current function, which liveness treats like the user's own."""
        name = self.fresh(stem)
        self.scope = replace(self.scope, locals=self.scope.locals | {name})
        return name

    def temporary(self, stem: str) -> str:
        name = self.fresh(stem)
        self.temporaries.add(name)
        return name

    def reused(self, stem: str) -> str:
        """The same temporary each time, for a value that is used before the next one is made."""
        if stem not in self._reused:
            self._reused[stem] = self.temporary(stem)
        return self._reused[stem]

    def operator(self, name: str) -> gast.Attribute:
        return gast.Attribute(load(self.ops), name, gast.Load())

    def call(self, name: str, *args: gast.AST) -> gast.Call:
        return direct_call(self.operator(name), *args)

    def wants_call(self, operator: gast.AST) -> bool:
        """Whether an augmented assignment goes through `arithmetic`. `|=` may add keys to a dict."""
        return self.overloaded or isinstance(operator, gast.BitOr)

    def is_operator(self, node: gast.AST) -> bool:
        return isinstance(node, gast.Attribute) and isinstance(node.value, gast.Name) and node.value.id == self.ops

    def builtin(self, node: gast.AST) -> str | None:
        """The name, if `node` is a name that can only mean a builtin."""
        if isinstance(node, gast.Name) and node.id not in self.variables and node.id not in self.namespace:
            return node.id
        return None

    def is_library_path(self, node: gast.AST) -> bool:
        """True for `np.linalg.norm`: a dotted name that starts at a global which holds a known module."""
        while isinstance(node, gast.Attribute):
            node = node.value
        if not isinstance(node, gast.Name) or node.id in self.variables:
            return False
        module = self.namespace.get(node.id)
        return isinstance(module, ModuleType) and module.__name__.partition(".")[0] in _LIBRARY_MODULES

    def mangled(self, name: str) -> str:
        owner = (self.class_name or "").lstrip("_")
        return f"_{owner}{name}" if owner and name.startswith("__") and not name.endswith("__") else name


class Rewriter(gast.NodeTransformer):
    """Rewrites one function, its lambdas and its blocks. A replacement inherits the position of what it replaces."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def rewrite(self, function: gast.FunctionDef) -> None:
        function.body = self.suite(function.body)

    def suite(self, statements: list[gast.AST]) -> list[gast.AST]:
        result = []
        for statement in statements:
            new = self.visit(statement)
            result += new if isinstance(new, list) else [new]
        return result

    def visit(self, node: gast.AST) -> Any:
        method = getattr(self, "visit_" + type(node).__name__, None)
        if method is None:
            return self.generic_visit(node) if node._fields else node
        new = method(node)
        if new is not node:
            for part in new if isinstance(new, list) else [new]:
                at(node, part)
        return new

    def leave(self, node: gast.AST) -> gast.AST:
        return node

    visit_ClassDef = visit_TypeAlias = visit_Constant = visit_Name = leave

    def visit_FunctionDef(self, node: gast.FunctionDef) -> Any:
        if is_generated(node):
            return self.generic_visit(node)
        # The body has its own turn; annotations are left as they are.
        node.decorator_list = self.suite(node.decorator_list)
        node.args.defaults = self.suite(node.args.defaults)
        node.args.kw_defaults = [default and self.visit(default) for default in node.args.kw_defaults]
        return node
