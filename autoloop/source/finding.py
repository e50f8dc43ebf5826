"""Finds the definition that a code object came from.

The whole file is parsed, not the function's lines alone: that needs no dedenting, and keeps every position.
"""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
from collections import defaultdict
from dataclasses import dataclass
from types import CodeType
from typing import Any

import gast

from autoloop.errors import AutoloopError
from autoloop.source.limits import check_depth
from autoloop.source.matching import compiles_to


@dataclass(frozen=True)
class Definition:
    tree: gast.AST  # A FunctionDef or a Lambda; the caller's own copy.
    code: CodeType
    class_name: str | None  # The innermost class around it, which decides what `__private` means.


@dataclass(frozen=True)
class _Index:
    functions: dict[tuple[int, str], list[tuple[Any, str | None]]]  # (first line, name) -> [(node, class name)]
    imported: set[str]


def find_definition(code: CodeType, namespace: dict[str, Any]) -> Definition:
    """Raises AutoloopError unless there is source that compiles to `code`. `namespace` is its module's globals."""
    file, line, name = code.co_filename, code.co_firstlineno, code.co_name
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise AutoloopError(f"`{name}` is async, which cannot be compiled.", "Use a plain `def`.", file, line)
    definition = _search(code, namespace)
    if definition is None:
        linecache.checkcache(file)  # The cached text may predate a reload.
        definition = _search(code, namespace)
    if definition is not None:
        return definition
    if file == "<string>" or not linecache.getlines(file, namespace):
        cause = f"The source of `{name}` cannot be found."
        fix = "Define it in a file or a notebook cell, not with `exec`, `python -c` or at the plain prompt."
    else:
        cause = f"The source of `{name}` is not the code that is running: the file was edited after it was imported."
        fix = "Reload the module or restart Python. If an import hook rewrites this module, exempt it."
    raise AutoloopError(cause, fix, file, line)


def _search(code: CodeType, namespace: dict[str, Any]) -> Definition | None:
    index = _index("".join(linecache.getlines(code.co_filename, namespace)))
    for node, class_name in index.functions.get((code.co_firstlineno, code.co_name), ()):
        check_depth(node, code.co_filename)
        if compiles_to(node, code, class_name, index.imported):
            return Definition(gast.ast_to_gast(node), code, class_name)
    return None


@functools.lru_cache(maxsize=16)
def _index(text: str) -> _Index:
    index = _Index(defaultdict(list), set())
    try:
        module = ast.parse(text.removeprefix("\ufeff"))
    except (SyntaxError, ValueError):
        return index
    pending: list[tuple[ast.AST, str | None, bool]] = [(module, None, True)]
    while pending:
        node, class_name, top_level = pending.pop()
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0] if node.decorator_list else node
            index.functions[first.lineno, node.name].append((node, class_name))
        elif isinstance(node, ast.Lambda):
            index.functions[node.lineno, "<lambda>"].append((node, class_name))
        elif isinstance(node, ast.alias) and top_level and node.name != "*":
            index.imported.add(node.asname or node.name.partition(".")[0])
        top_level &= not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        for child in ast.iter_child_nodes(node):
            inside = node.name if isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt) else class_name
            pending.append((child, inside, top_level))
    return index
