"""Make the checks of a counted loop before it starts.

    for k in range(n):          exit(n > 0, a >= 100)
        exit(a + k >= 100)      exit(n > 0, a + n - 1 >= 100)
        ...                     for k in range(n): ...

An index that moves by a fixed amount is in range throughout if it is in the first step and in the last. The loop keeps
the exit as `passed`: a fact for the passes that follow, with no code.
"""

import numpy as np

from autoloop.backends.native.passes.exits import leave
from autoloop.ir import Block, Op, Value, defined
from autoloop.ir.builder import Builder, rewrite
from autoloop.ir.ranges import Ranges, limits

MAX_STRIDE = 1 << 16


def check_early(block: Block) -> None:
    def rule(loop: Op, out: Builder) -> None:
        if loop.name == "for":
            own, ranges = defined(loop.body), Ranges()
            for op in loop.body.ops:
                if op.name == "exit" and not op.attrs and _hoist(op, loop, own, ranges, out):
                    op.attrs = {"passed": True}

    rewrite(block, rule)


def _hoist(check: Op, loop: Op, own: set[Value], ranges: Ranges, out: Builder) -> bool:
    varying = [value for value in check.conditions if value in own]
    test = varying[0].made_by("lt", "le", "gt", "ge") if len(varying) == 1 else None
    if varying and (test is None or (test.left in own) == (test.right in own)):
        return False
    guards = [value for value in check.conditions if value not in own]
    if not loop.steps:
        guards.append(out.apply("gt", loop.count, 0))
    if test is None:
        leave(out, *guards)
        return True

    index, counter = test.left if test.left in own else test.right, loop.body.params[-1]
    if index.kind != "i" or index.dtype.itemsize < 4:
        return False
    form = ranges.form(index)
    step, fixed = form.terms.get(counter, 0), form.without(counter)
    if abs(step) > MAX_STRIDE or not own.isdisjoint(fixed.terms):
        return False
    first = fixed.build(out, index.dtype)
    last = out.apply("add", first, out.apply("mul", out.convert(out.apply("sub", loop.count, 1), index.dtype), step))
    if step and ranges.exact(index) != form:
        # With so few steps the index can wrap round only once, which shows in the order of its ends.
        most = min(limits(index.dtype)[1] // abs(step), limits(np.dtype(loop.count.dtype))[1])
        leave(out, *guards, out.apply("gt", loop.count, most))
        leave(out, *guards, out.apply("lt" if step > 0 else "gt", last, first))
    fails_when_low = (test.name[0] == "l") == (index is test.left)
    end = first if fails_when_low == (step > 0) else last
    leave(out, *guards, out.apply(test.name, *(end if value is index else value for value in test.inputs)))
    return True
