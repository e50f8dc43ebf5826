"""Compile plain Python and NumPy loops to JAX."""

from autoloop import operators
from autoloop.errors import AutoloopError
from autoloop.jit.conversion import convert, to_code
from autoloop.jit.function import autojit
from autoloop.refs import (
    cond,
    for_loop,
    ref_addupdate,
    ref_get,
    ref_set,
    run_state,
    scan,
    stack_leaves,
    unstack_leaves,
    while_loop,
)
from autoloop.tools import explain, verify

__all__ = [
    "AutoloopError",
    "autojit",
    "cond",
    "convert",
    "explain",
    "for_loop",
    "operators",
    "ref_addupdate",
    "ref_get",
    "ref_set",
    "run_state",
    "scan",
    "stack_leaves",
    "to_code",
    "unstack_leaves",
    "verify",
    "while_loop",
]
