"""A user's file, read without running or importing it."""

from __future__ import annotations

import ast
import contextlib
import inspect
import linecache
import pkgutil
import tokenize
import types
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from autoloop.source.compiling import nested_code, walk_code
from autoloop.tools.notebooks import Notebook

Function = ast.FunctionDef | ast.AsyncFunctionDef


class BadTarget(Exception):
    """The command line names something that is not there, or is not Python. The message is one line."""


class SourceFile:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._notebook: Notebook | None = None
        try:
            with warnings.catch_warnings(action="ignore"):
                text = self._read(path)
                self.tree = ast.parse(text, self.name)
                flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if self._notebook else 0
                self._code = compile(text, self.name, "exec", flags, dont_inherit=True)
        except OSError as error:
            raise BadTarget(f"{path}: {error.strerror}") from None
        except SyntaxError as error:
            raise BadTarget(f"{self.place(error.lineno or 1)}: not valid Python: {error.msg}") from None
        except (ValueError, RecursionError, MemoryError) as error:
            what = "a valid notebook" if path.suffix == ".ipynb" else "valid Python"
            raise BadTarget(f"{path}:1: not {what}: {error}") from None
        self.functions = dict(_functions(self.tree))
        """Every `def`, with its name inside the classes and functions around it."""

    def _read(self, path: Path) -> str:
        """Conversion finds the same text through `linecache`."""
        if path.suffix != ".ipynb":
            linecache.checkcache(self.name)
            with tokenize.open(path) as stream:
                return stream.read()
        self._notebook = Notebook(path)
        text = "".join(self._notebook.lines)
        linecache.cache[self.name] = len(text), None, self._notebook.lines, self.name
        return text

    def place(self, line: int) -> str:
        return f"{self.name}:{self._notebook.place(line) if self._notebook else line}"

    def find(self, name: str) -> Function:
        for node, dotted in reversed(self.functions.items()):
            if dotted == name:
                return node
        known = ", ".join(dict.fromkeys(self.functions.values())) or "none"
        raise BadTarget(f"{self.name}: no function `{name}`; its functions are: {known}")

    def as_function(self, node: Function) -> types.FunctionType | None:
        """The function as conversion would see it, with stand-ins for its globals. `None` for dead code."""
        line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        for code in walk_code(self._code):
            if (code.co_name, code.co_firstlineno) == (node.name, line) and code.co_flags & inspect.CO_OPTIMIZED:
                cells = tuple(types.CellType() for _ in code.co_freevars)
                return types.FunctionType(code, self._stand_ins(), closure=cells)
        return None

    def _stand_ins(self) -> dict[str, Any]:
        names: dict[str, Any] = dict.fromkeys(code.co_name for code in nested_code(self._code))
        for node in in_scope(self.tree):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                names[node.id] = None
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for name, dotted in imports([node]).items():
                    names[name] = types.ModuleType(dotted) if isinstance(node, ast.Import) else _from_library(dotted)
        return names


def _from_library(dotted: str) -> Any:
    """Conversion treats a library's modules specially, and only the library knows which of its names are modules."""
    if dotted.startswith(("numpy.", "scipy.", "jax.")):
        with contextlib.suppress(AttributeError, ImportError, ValueError), warnings.catch_warnings(action="ignore"):
            return pkgutil.resolve_name(dotted)
    return None


def _functions(tree: ast.AST, prefix: str = "") -> Iterator[tuple[Function, str]]:
    for node in in_scope(tree):
        if isinstance(node, Function):
            yield node, prefix + node.name
        if isinstance(node, Function | ast.ClassDef):
            yield from _functions(node, f"{prefix}{node.name}.")


def in_scope(tree: ast.AST) -> Iterator[ast.AST]:
    """The nodes under `tree` in order, without entering functions and classes."""
    pending = list(ast.iter_child_nodes(tree))[::-1]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, Function | ast.ClassDef):
            pending += list(ast.iter_child_nodes(node))[::-1]


def imports(nodes: Iterable[ast.AST]) -> dict[str, str]:
    """The full name of what each import binds. A relative import keeps its leading dots."""
    found = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                found[alias.asname or package] = alias.name if alias.asname else package
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                found[alias.asname or alias.name] = f"{'.' * node.level}{node.module or ''}.{alias.name}"
    return found


def python_files(path: Path) -> list[Path]:
    """The file itself, or those in a folder, leaving out hidden folders and installed packages."""
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted([*path.rglob("*.py"), *path.rglob("*.ipynb")])
        if not any(part.startswith(".") or part == "site-packages" for part in file.relative_to(path).parts)
    ]
    if not found:
        raise BadTarget(f"{path}: no Python files in this folder")
    return found
