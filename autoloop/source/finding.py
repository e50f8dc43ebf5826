"""Finds the definition that a code object came from.

The whole file is parsed, not the function's lines alone: that needs no dedenting, and keeps every position.
"""

from __future__ import annotations

import ast
import functools
import importlib.util
import inspect
import linecache
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

import gast

from autoloop.errors import AutoloopError
from autoloop.source.limits import check_depth
from autoloop.source.matching import compiles_to


@dataclass(frozen=True)
class Definition:
    tree: gast.AST  # A FunctionDef or a Lambda; the caller's own copy.
    code: CodeType
    class_name: str | None  # The innermost class around it, which decides what `__private` means.


class Source(NamedTuple):
    """A function's definition, with all that decides how it compiles."""

    file: str
    node: Any
    class_name: str | None
    imported: set[str]

    @property
    def first_line(self) -> int:
        return min(node.lineno for node in (self.node, *getattr(self.node, "decorator_list", ())))

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")


_PICKLED = "<dynamic-code>"  # cloudpickle's name for every file.
_received: dict[str, dict[str, Source]] = defaultdict(dict)


def receive(sources: Iterable[Source]) -> None:
    """Of functions that were pickled by value."""
    for source in sources:
        _received[source.name][ast.dump(source.node, include_attributes=True)] = source


def find_definition(code: CodeType, namespace: dict[str, Any]) -> Definition:
    """Raises AutoloopError unless there is source that compiles to `code`. `namespace` is its module's globals."""
    source = find_source(code, namespace)
    tree = gast.ast_to_gast(source.node)
    if shift := code.co_firstlineno - source.first_line:
        gast.increment_lineno(tree, shift)
    return Definition(tree, code.replace(co_filename=source.file), source.class_name)


def find_source(code: CodeType, namespace: dict[str, Any]) -> Source:
    file, line, name = code.co_filename, code.co_firstlineno, code.co_name
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise AutoloopError(f"`{name}` is async, which cannot be compiled.", "Use a plain `def`.", file, line)
    source = _search(code, namespace)
    if source is None:
        linecache.checkcache(file)  # The cached text may predate a reload.
        source = _search(code, namespace)
    if source is not None:
        return source
    if file == _PICKLED:
        cause = f"`{name}` was pickled in another process, and came without its source."
        fix = "Put `@autojit` on it, or on a function that calls it, or define it in a module that is imported."
    elif file == "<string>" or not lines_of(file, namespace):
        cause = f"The source of `{name}` cannot be found."
        fix = "Define it in a file or a notebook cell, not with `exec`, `python -c` or at the plain prompt."
    else:
        cause = f"The source of `{name}` is not the code that is running: the file was edited after it was imported."
        fix = "Reload the module or restart Python. If an import hook rewrites this module, exempt it."
    raise AutoloopError(cause, fix, file, line)


def lines_of(file: str, namespace: dict[str, Any] | None = None) -> list[str]:
    try:
        return linecache.getlines(file, namespace)
    except UnicodeDecodeError:  # The zip importer takes every source to be UTF-8.
        text = importlib.util.decode_source((namespace or {})["__spec__"].loader.get_data(file))
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        return linecache.getlines(file)


def _search(code: CodeType, namespace: dict[str, Any]) -> Source | None:
    """Nearest first, since lines may have been added above it."""
    file, name = code.co_filename, code.co_name
    sources = [*_index(file, "".join(lines_of(file, namespace))).get(name, ()), *_received.get(name, {}).values()]
    for source in sorted(sources, key=lambda source: abs(source.first_line - code.co_firstlineno)):
        check_depth(source.node, source.file)
        if compiles_to(source.node, code.replace(co_firstlineno=source.first_line), source.class_name, source.imported):
            return source
    return None


@functools.lru_cache(maxsize=16)
def _index(file: str, text: str) -> dict[str, list[Source]]:
    """The functions of a file, by name."""
    index, imported = defaultdict[str, list[Source]](list), set[str]()
    try:
        module = ast.parse(text.removeprefix("\ufeff"))
    except (SyntaxError, ValueError):
        return index
    pending: list[tuple[ast.AST, str | None, bool]] = [(module, None, True)]
    while pending:
        node, class_name, top_level = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            source = Source(file, node, class_name, imported)
            index[source.name].append(source)
        elif isinstance(node, ast.alias) and top_level and node.name != "*":
            imported.add(node.asname or node.name.partition(".")[0])
        top_level &= not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        for child in ast.iter_child_nodes(node):
            inside = node.name if isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt) else class_name
            pending.append((child, inside, top_level))
    return index
