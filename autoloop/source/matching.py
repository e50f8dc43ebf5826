"""Decides whether some source is what a code object was compiled from."""

from __future__ import annotations

import ast
import dis
import inspect
from collections.abc import Iterable
from types import CodeType

from autoloop.source.compiling import compile_function, walk_code


def compiles_to(
    function: ast.FunctionDef | ast.Lambda, code: CodeType, class_name: str | None, imported: Iterable[str]
) -> bool:
    # `np.sin(x)` compiles differently when `import np` is in the same unit: so in a file, and not in a notebook.
    for names in (imported, ()):
        try:
            fresh = compile_function(function, code, class_name, code.co_freevars, names)
        except SyntaxError:
            return False
        if _fingerprint(fresh) == _fingerprint(code):
            return True
    if any("@pytest_ar" in part.co_names for part in walk_code(code)):
        asserts = [node for node in ast.walk(function) if isinstance(node, ast.Assert)]
        skipped = {line for node in asserts for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)}
        return _operands(fresh, skipped) == _operands(code, skipped)
    return False


def _fingerprint(value: object) -> object:
    """Equal for equal behaviour: 1, 1.0 and True differ; qualified names and positions do not count."""
    if isinstance(value, CodeType):
        is_class = not value.co_flags & inspect.CO_OPTIMIZED
        constants = [item for item in value.co_consts if not (is_class and item == value.co_qualname)]
        return (
            (value.co_code, value.co_exceptiontable, [_fingerprint(item) for item in constants]),
            (value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars),
            (value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount),
        )
    if isinstance(value, tuple | frozenset):
        return type(value)(map(_fingerprint, value))
    return type(value), repr(value) if isinstance(value, float | complex) else value


def _operands(code: CodeType, skipped: set[int]) -> set[object]:
    """The names, constants and operators on each line: what pytest's rewriting of `assert` leaves as it was."""
    found: set[object] = set()
    for part in walk_code(code):
        for instruction in dis.get_instructions(part):
            line = instruction.positions and instruction.positions.lineno
            value = instruction.argval
            if not line or line in skipped or value is None or isinstance(value, CodeType):
                continue
            if instruction.opcode in dis.hasconst:
                if value != part.co_qualname:
                    found.add((line, _fingerprint(value)))
            elif instruction.opname in ("BINARY_OP", "COMPARE_OP", "IS_OP", "CONTAINS_OP"):
                found.add((line, instruction.opname, value))
            elif instruction.opname.startswith(("LOAD_", "STORE_", "DELETE_")):
                names = value if isinstance(value, tuple) else (value,)
                found.update((line, name) for name in names if not str(name).startswith("@"))
    return found
