"""Which rows of a batched `while` are still running.

JAX runs the body of such a loop on every row, and then drops the results of those that had finished. A check in the
body must pass over them too, and only the module that is being lowered says which they are.
"""

from __future__ import annotations

from typing import Any

from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

_FOLDS = "stablehlo.reduce"


def without_finished_rows(when: Any) -> Any:
    """`when` is a value in the module, with one bool for each row."""
    block = mlir.ir.InsertionPoint.current.block
    while (owner := block.owner.operation).name != "func.func":
        if owner.name == "stablehlo.while" and block == owner.regions[1].blocks[0]:
            running = _running(owner, block)
            when = when if running is None or running.type != when.type else stablehlo.and_(when, running)
        block = owner.block
    return when


def _running(loop: Any, body: Any) -> Any:
    """A copy of the loop's test for each row, if it has one."""
    test = loop.regions[0].blocks[0]
    *operations, end = (each.operation for each in test)
    fold = operations.pop() if operations else None
    # One that the user wrote, as `any` in a plain loop, has a place of its own.
    if fold is None or fold.name != _FOLDS or fold.location != loop.location or end.operands[0] != fold.result:
        return None
    has_tokens = any(value.type == mlir.token_type() for each in operations for value in each.operands)
    if has_tokens or any(len(each.regions) and each.name != _FOLDS for each in operations):
        return None
    copies = dict(zip(test.arguments, body.arguments))
    for operation in operations:
        copy = operation.clone()
        for k, value in enumerate(operation.operands):
            copy.operands[k] = copies.get(value, value)
        copies.update(zip(operation.results, copy.results))
    return copies.get(fold.operands[0])
