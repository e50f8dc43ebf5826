"""`for_loop`, `scan`, `cond` and `while_loop` for JAX code, on the machinery that converted loops run on."""

from autoloop.refs.control import cond, for_loop, run_state, scan, while_loop
from autoloop.refs.leaves import stack_leaves, unstack_leaves
from autoloop.refs.ref import Ref, ref_addupdate, ref_get, ref_set

__all__ = [
    "Ref",
    "cond",
    "for_loop",
    "ref_addupdate",
    "ref_get",
    "ref_set",
    "run_state",
    "scan",
    "stack_leaves",
    "unstack_leaves",
    "while_loop",
]
