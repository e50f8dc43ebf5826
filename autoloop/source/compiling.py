"""Compiles one function on its own, as it would compile in its place. Nothing is executed."""

from __future__ import annotations
import __future__

import ast
import copy
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType
from typing import Any


def nested_code(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for child in nested_code(code):
        yield from walk_code(child)


def compile_function(
    function: ast.FunctionDef | ast.Lambda,
    like: CodeType,
    class_name: str | None,
    free: Sequence[str],
    imported: Iterable[str] = (),
) -> CodeType:
    """The code of `function`, given its class (for private names), its free variables and its module's imports."""
    bare = _without_header(function, like.co_firstlineno)
    inner: Any = ast.Expr(bare) if isinstance(bare, ast.Lambda) else bare
    if class_name:
        inner = _statement("class _: pass", name=class_name, body=[inner])
    # The function must not mistake its own name, or its class's, for a variable of the factory.
    name = getattr(inner, "name", None)
    body = [ast.Global([name]), inner] if name and name not in free else [inner]
    factory = _statement("def _(): pass", name="<factory>", body=body)
    factory.args.args = [ast.arg(variable) for variable in free]
    module = ast.Module([*(ast.Import([ast.alias(alias)]) for alias in imported), factory], [])

    flags = like.co_flags & __future__.annotations.compiler_flag
    code = compile(ast.fix_missing_locations(module), like.co_filename, "exec", flags, dont_inherit=True)
    for _ in range(3 if class_name else 2):
        (code,) = nested_code(code)
    return code


def _statement(template: str, **fields: object) -> Any:
    """Parsing a template gives whichever fields this Python's nodes have."""
    node = ast.parse(template).body[0]
    vars(node).update(fields)
    return node


def _without_header(function: Any, first_line: int) -> Any:
    """Decorators, defaults and annotations belong to the scope around, and were evaluated there."""
    bare, old = copy.copy(function), function.args
    bare.decorator_list, bare.type_params, bare.returns, bare.lineno = [], [], None, first_line
    bare.args = ast.arguments(
        posonlyargs=[ast.arg(parameter.arg) for parameter in old.posonlyargs],
        args=[ast.arg(parameter.arg) for parameter in old.args],
        vararg=old.vararg and ast.arg(old.vararg.arg),
        kwonlyargs=[ast.arg(parameter.arg) for parameter in old.kwonlyargs],
        kw_defaults=[None] * len(old.kwonlyargs),
        kwarg=old.kwarg and ast.arg(old.kwarg.arg),
        defaults=[],
    )
    return bare
