"""How deep a function may be, and the stack room to convert one that deep."""

from __future__ import annotations

import ast
import contextlib
import sys
import threading
import warnings
from collections.abc import Iterator
from types import CodeType

from autoloop.errors import AutoloopError

# Compound statements, functions, comprehensions and conditional expressions inside one another. An `elif` is free.
MAX_NESTING = 40
# Levels of the syntax tree. Each `elif` of a chain and each term of a long sum is one.
MAX_TREE_DEPTH = 1000

PROGRAM_FRAMES = 20_000
"""Room to trace or compile a program. Each level of its nesting takes dozens of frames of ours and JAX's."""

_FRAMES_PER_LEVEL = 8
_NESTS = (
    *(ast.If, ast.For, ast.While, ast.Try, ast.TryStar, ast.With, ast.Match, ast.FunctionDef, ast.ClassDef),
    *(ast.Lambda, ast.IfExp, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
)
_FIX = "Move the inner part into a function of its own."
_lock, _frames_lock = threading.RLock(), threading.Lock()
_frame_limits: list[int] = []


def too_deep(file: str, line: int) -> AutoloopError:
    return AutoloopError("This code is nested too deeply to convert.", _FIX, file, line)


def check_depth(function: ast.AST, file: str) -> None:
    """Refuses a function past the limits. It does not recurse, so it is safe on any tree."""
    pending = [(function, 0, 0, 0)]
    while pending:
        node, nesting, depth, line = pending.pop()
        line = getattr(node, "lineno", line)
        if nesting > MAX_NESTING:
            raise AutoloopError(f"This code is nested more than {MAX_NESTING} levels deep.", _FIX, file, line)
        if depth > MAX_TREE_DEPTH:
            cause = f"This chain of branches or operators has more than {MAX_TREE_DEPTH} links."
            raise AutoloopError(cause, "Split it into shorter statements.", file, line)
        for child in ast.iter_child_nodes(node):
            is_elif = isinstance(node, ast.If) and isinstance(child, ast.If) and node.orelse == [child]
            pending.append((child, nesting + (isinstance(child, _NESTS) and not is_elif), depth + 1, line))


@contextlib.contextmanager
def room_for_frames(count: int) -> Iterator[None]:
    """Raises the recursion limit, which all threads share, until the last of them has no more need."""
    with _frames_lock:
        _frame_limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_frame_limits[0] + count, _frame_limits[-1]))
    try:
        yield
    finally:
        with _frames_lock:
            limit = _frame_limits.pop()
            if not _frame_limits:
                sys.setrecursionlimit(limit)


@contextlib.contextmanager
def room_to_convert(code: CodeType) -> Iterator[None]:
    """Lets the passes recurse to `MAX_TREE_DEPTH`, however deep the caller's stack already is."""
    # The lock is for the warning filters, which all threads share.
    with _lock, warnings.catch_warnings(), room_for_frames(_FRAMES_PER_LEVEL * MAX_TREE_DEPTH):
        # Python gave its warnings about this source when it first compiled it.
        warnings.simplefilter("ignore", SyntaxWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        try:
            yield
        except RecursionError:
            raise too_deep(code.co_filename, code.co_firstlineno) from None
