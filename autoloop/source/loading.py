"""Compiles a rewritten tree, and marks the code objects so that they can be recognised later.

The mark is one more constant, which no instruction loads: it needs no table, and lives as long as the code.
"""

from __future__ import annotations

import inspect
from types import CodeType
from typing import NamedTuple

import gast

from autoloop.source.compiling import compile_function, walk_code
from autoloop.source.finding import Definition
from autoloop.source.limits import too_deep

# A generated lambda compiles just like the user's. It is told apart by this parameter, which is then taken away.
_BLOCK_PARAMETER = "<block>"


class _Mark(NamedTuple):
    block: bool
    origin: CodeType | None


def is_converted(code: CodeType) -> bool:
    """True for converted code and the functions nested in it, but not for the methods of a class nested in it."""
    return _mark_of(code) is not None


def is_block(code: CodeType) -> bool:
    """True for the functions that conversion added: loop bodies, branches, thunks and parts of comprehensions."""
    mark = _mark_of(code)
    return mark is not None and mark.block


def generator_origin(code: CodeType) -> CodeType | None:
    """The user's code for a converted generator function."""
    mark = _mark_of(code)
    return mark.origin if mark else None


def _mark_of(code: CodeType) -> _Mark | None:
    constants = code.co_consts
    return constants[-1] if constants and type(constants[-1]) is _Mark else None


def compile_tree(tree: gast.FunctionDef, definition: Definition, extra_free: str) -> CodeType:
    """The code of `tree`, which it consumes. Functions with a true `generated` attribute become blocks."""
    for node in gast.walk(tree):
        if getattr(node, "generated", False):
            node.args.kwonlyargs = [gast.Name(_BLOCK_PARAMETER, gast.Param(), None, None)]
            node.args.kw_defaults = [None]
    original = definition.code
    free = (*original.co_freevars, extra_free)
    try:
        code = compile_function(gast.gast_to_ast(tree), original, definition.class_name, free)
    except SyntaxError as error:
        if "nested" not in error.msg:  # Python allows 20 nested `try` and `with`, and conversion adds some.
            raise
        raise too_deep(original.co_filename, error.lineno or original.co_firstlineno) from None
    generators = {
        (part.co_name, part.co_firstlineno): part
        for part in walk_code(original)
        if part.co_flags & inspect.CO_GENERATOR and not part.co_name.startswith("<")
    }
    return _finish(code.replace(co_name=original.co_name), original.co_qualname, generators, mark=True)


def _finish(code: CodeType, qualname: str, generators: dict[tuple[str, int], CodeType], mark: bool) -> CodeType:
    """Marks `code`, and restores the qualified names that the factory and the blocks got into."""
    is_class = not code.co_flags & inspect.CO_OPTIMIZED
    mark = mark and not is_class
    constants = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            if _BLOCK_PARAMETER in constant.co_varnames or constant.co_name.startswith("<generic parameters"):
                name = qualname
            elif "." not in constant.co_qualname:  # Declared global.
                name = constant.co_qualname
            else:
                name = f"{qualname}.{constant.co_name}" if is_class else f"{qualname}.<locals>.{constant.co_name}"
            constant = _finish(constant, name, generators, mark)
        elif is_class and constant == code.co_qualname:
            constant = qualname
        constants.append(constant)
    block = _BLOCK_PARAMETER in code.co_varnames
    if mark:
        is_generator = code.co_flags & inspect.CO_GENERATOR
        constants.append(_Mark(block, generators.get((code.co_name, code.co_firstlineno)) if is_generator else None))
    keywords = 0 if block else code.co_kwonlyargcount
    return code.replace(co_consts=tuple(constants), co_qualname=qualname, co_kwonlyargcount=keywords)
