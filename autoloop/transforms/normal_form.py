"""The part of the IR that the transformations work on, which has one kind of loop.

Every call is inlined. A `scan` has no `xs` or `ys`, and its first carry is an int32 counter. The first carry of a
`while` is its flag. A `cond` takes an index. Nothing changes a program once it is in this form.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Primitive, jaxpr_as_fun, jaxprs_in_params, primitives

from autoloop import internals
from autoloop.ir import Block, Op, Value, defined, free_values, scalar, substitute
from autoloop.ir.builder import Builder, rewrite
from autoloop.ir.reader import CALLS, Reader, called
from autoloop.ir.slicing import where_rows
from autoloop.ir.writer import located, perform
from autoloop.transforms import collectives

READS = frozenset({"read", "slice", "gather"})
WRITES = frozenset({"write", "scatter", "scatter-add"})

# Further primitives that only call a jaxpr, with the function that finds it in their parameters.
callees: dict[Primitive, Callable[..., Any]] = {}


class Loop(Op):
    """A `scan` or a `while`."""

    @property
    def control(self) -> Value:
        return self.body.params[0]

    @cached_property
    def successor(self) -> dict[Value, Value]:
        return dict(zip(self.body.params, self.body.results))

    @cached_property
    def captured(self) -> set[Value]:
        return set(free_values(self.body))

    def continues(self, control: Any) -> Any:
        return control if self.steps is None else control < self.steps


class Branch(Op):
    @property
    def control(self) -> Value:
        return self.which

    @cached_property
    def captured(self) -> set[Value]:
        return {value for block in self.blocks for value in free_values(block)}


def computed(block: Block) -> set[Value]:
    """The values that the block's own operations give."""
    return {value for op in block.ops for value in op.outputs}


def kind(op: Op) -> str:
    """The operation's name, or its primitive's if it is opaque."""
    return op.attrs["equation"].primitive.name if op.name == "opaque" else op.name


def effects(op: Op) -> Any:
    return op.attrs["equation"].effects if op.name == "opaque" else ()


def is_observable(op: Op) -> bool:
    # JAX tracks the use of an axis name as an effect, but nothing observes it.
    return not all(map(internals.is_named_axis, effects(op)))


def is_view(op: Op) -> bool:
    """Whether it returns its operand's elements in their order."""
    return op.name in ("reshape", "broadcast", "optimization_barrier") and op.inputs[0].size == op.output.size


def is_inexact(value: Value) -> bool:
    return value.kind in "fc"


def zeros(value: Value) -> jax.Array:
    return jnp.zeros(value.shape, value.dtype)


def apply(op: Op, *arrays: Any) -> list[Any]:
    with located(op):
        return collectives.as_traced(op, arrays, lambda typed: list(perform(op, typed, {})))


def read(program: ClosedJaxpr) -> Block:
    block = _Inliner(final=False).block(program, [])
    rewrite(block, _normalise)
    return block


def _has_while(jaxpr: Jaxpr) -> bool:
    return any(
        eqn.primitive is primitives.while_p or any(map(_has_while, jaxprs_in_params(eqn.params))) for eqn in jaxpr.eqns
    )


class _Inliner(Reader):
    def looks_into(self, eqn: JaxprEqn) -> bool:
        return True

    def callee(self, eqn: JaxprEqn) -> Any:
        if eqn.primitive in callees:
            return callees[eqn.primitive](**eqn.params)
        is_remat = eqn.primitive is primitives.remat_p and (eqn.effects or _has_while(eqn.params["jaxpr"]))
        return called(eqn) if is_remat or eqn.primitive.name in CALLS else None

    def equation(self, eqn: JaxprEqn, inputs: list[Value], out: Builder) -> Sequence[Value]:
        if eqn.primitive is lax.optimization_barrier_p:
            # One barrier an operand, or every result would seem to depend on every operand.
            return list(map(out.hide, inputs))
        if eqn.primitive is primitives.while_p and eqn.params["cond_jaxpr"].out_avals[0].shape:
            return self.trace(out, partial(_while_any, **eqn.params), *inputs)
        return super().equation(eqn, inputs, out)


def _while_any(
    *args: Any, cond_jaxpr: ClosedJaxpr, body_jaxpr: ClosedJaxpr, cond_nconsts: int, body_nconsts: int
) -> list[jax.Array]:
    """What a `while` means once `jax.vmap` has given it one test a row."""
    first_carry = cond_nconsts + body_nconsts

    def live(state: list[jax.Array]) -> jax.Array:
        return jaxpr_as_fun(cond_jaxpr)(*args[:cond_nconsts], *state)[0]

    def body(state: list[jax.Array]) -> list[jax.Array]:
        new = jaxpr_as_fun(body_jaxpr)(*args[cond_nconsts:first_carry], *state)
        return list(map(partial(where_rows, live(state)), new, state))

    return lax.while_loop(lambda state: jnp.any(live(state)), body, list(args[first_carry:]))


def _normalise(op: Op, out: Builder) -> Sequence[Value] | None:
    rules = {"scan": _scan, "while": _while, "cond": _cond}
    return rules[op.name](op, out) if op.name in rules else None


def _like(values: Sequence[Value]) -> list[Value]:
    return [value.like() for value in values]


def _scan(scan: Op, out: Builder) -> list[Value]:
    length, count = scan.attrs["length"], scan.carries
    stacks = _Inliner(final=False).trace(out, lambda: list(map(zeros, scan.outputs[count:])))
    if length == 0:
        return scan.inits + stacks
    inits = [scalar(0, np.int32), *scan.inits, *stacks]
    counter, stacks, body = inits[0].like(), _like(stacks), Builder()
    row = body.apply("sub", length - 1, counter) if scan.attrs["reverse"] else counter
    rows = [body.row(array, row) for array in scan.inputs[count:]]
    block = Block([counter, *scan.body.params[:count], *stacks], body.ops, [])
    body.ops += scan.body.ops
    filled = [
        body.write(stack, body.reshape(y, (1, *y.shape)), [row, *[0] * y.ndim])
        for stack, y in zip(stacks, scan.body.results[count:])
    ]
    block.results = [body.apply("add", counter, 1), *scan.body.results[:count], *filled]
    substitute(block, dict(zip(scan.body.params[count:], rows)))
    attrs = {**scan.attrs, "carries": len(inits), "reverse": False}
    return _push_loop(Loop("scan", inits, _like(inits), attrs, [block], source=scan.source), out)


def _while(loop: Op, out: Builder) -> list[Value]:
    test, body = loop.blocks
    [flag] = out.inline(test, loop.inits)
    inits, after = [flag, *loop.inits], Builder()
    results = after.inline(test, body.results) + body.results
    flags = _like(inits)
    blocks = [Block(flags, [], flags[:1]), Block([flag.like(), *body.params], body.ops + after.ops, results)]
    return _push_loop(Loop("while", inits, _like(inits), {"carries": len(inits)}, blocks, source=loop.source), out)


def _push_loop(loop: Loop, out: Builder) -> list[Value]:
    slots = zip(loop.inits, loop.body.params, loop.body.results, out.push(loop))
    return [init if result is carry else final for init, carry, result, final in slots][1:]


def _cond(cond: Op, out: Builder) -> list[Value]:
    index = out.convert(cond.which, np.int32)
    outputs = out.push(Branch("cond", [index], _like(cond.outputs), {}, cond.blocks, source=cond.source))
    own, choices = defined(cond.blocks[0]), zip(*(block.results for block in cond.blocks))
    return [
        output if len(set(choice)) > 1 or choice[0] in own else choice[0] for output, choice in zip(outputs, choices)
    ]
