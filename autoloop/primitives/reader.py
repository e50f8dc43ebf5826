"""Reads a jaxpr into a graph: calls are inlined, and a scan's `xs` and `ys` become reads and writes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Primitive, jaxpr_as_fun, jaxprs_in_params, primitives

from autoloop.primitives.arrays import put, take, where_rows
from autoloop.primitives.graph import Block, Branch, Graph, Loop, Node, Op, Value

# Primitives that only call a jaxpr, with the function that finds it in their parameters.
callees: dict[Primitive, Callable[..., Any]] = {
    primitives.jit_p: lambda jaxpr, **_: jaxpr,
    primitives.closed_call_p: lambda call_jaxpr, **_: call_jaxpr,
}


def read(program: ClosedJaxpr) -> Graph:
    inputs = [Value(aval) for aval in program.in_avals]
    return Graph(inputs, _block(program, inputs))


def _block(program: ClosedJaxpr, args: Sequence[Value]) -> Block:
    reader = _Reader()
    return Block(reader.nodes, reader.inline(program, args))


def _like(values: Sequence[Any]) -> list[Value]:
    return [Value(value.aval) for value in values]


def _scan_counts(eqn: JaxprEqn) -> tuple[int, int]:
    """How many operands are constants, and how many are carried."""
    if "num_consts" in eqn.params:
        return eqn.params["num_consts"], eqn.params["num_carry"]
    consts, carry, _ = eqn.params["ft_in"].unpack()
    return len(consts), len(carry)


def _has_while(jaxpr: Jaxpr) -> bool:
    return any(
        eqn.primitive is primitives.while_p or any(map(_has_while, jaxprs_in_params(eqn.params))) for eqn in jaxpr.eqns
    )


class _Reader:
    """Collects the nodes of one block."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []

    def inline(self, callee: Any, args: Sequence[Value]) -> list[Value]:
        jaxpr, consts = (callee.jaxpr, callee.consts) if isinstance(callee, ClosedJaxpr) else (callee, ())
        env = {var: Value(var.aval, const) for var, const in zip(jaxpr.constvars, consts)}
        env.update(zip(jaxpr.invars, args, strict=True))

        def lookup(atoms: Sequence[Any]) -> list[Value]:
            return [Value(atom.aval, atom.val) if isinstance(atom, Literal) else env[atom] for atom in atoms]

        for eqn in jaxpr.eqns:
            env.update(zip(eqn.outvars, self.equation(eqn, lookup(eqn.invars)), strict=True))
        return lookup(jaxpr.outvars)

    def trace(self, function: Callable[..., Any], *args: Value) -> list[Value]:
        return self.inline(jax.make_jaxpr(function)(*(arg.aval for arg in args)), args)

    def equation(self, eqn: JaxprEqn, args: list[Value]) -> list[Value]:
        primitive = eqn.primitive
        if primitive in callees:
            return self.inline(callees[primitive](**eqn.params), args)
        if primitive is primitives.remat_p and (eqn.effects or _has_while(eqn.params["jaxpr"])):
            return self.inline(eqn.params["jaxpr"], args)
        if primitive is primitives.scan_p:
            return self.scan(eqn, args)
        if primitive is primitives.while_p:
            return self.while_loop(eqn, args)
        if primitive is primitives.cond_p and not eqn.params.get("branches_platforms"):
            return self.branch(eqn, args)
        outs = _like(eqn.outvars)
        if primitive is lax.optimization_barrier_p:
            # One barrier an operand, or every result would seem to depend on every operand.
            self.nodes += [Op(eqn, [arg], [out]) for arg, out in zip(args, outs)]
        else:
            self.nodes.append(Op(eqn, args, outs))
        return outs

    def scan(self, eqn: JaxprEqn, args: list[Value]) -> list[Value]:
        n_consts, n_carry = _scan_counts(eqn)
        consts, init, xs = args[:n_consts], args[n_consts : n_consts + n_carry], args[n_consts + n_carry :]
        length = eqn.params["length"]
        stacks = self.trace(lambda: [stack.zeros() for stack in _like(eqn.outvars[n_carry:])])
        if length == 0:
            return init + stacks
        init = [Value(np.int32(0), np.int32(0)), *init, *stacks]
        counter, *state = carry = _like(init)
        body = _Reader()
        [row] = body.trace(lambda step: length - 1 - step, counter) if eqn.params["reverse"] else [counter]
        slices = [body.trace(take, x, row)[0] for x in xs]
        results = body.inline(eqn.params["jaxpr"], consts + state[:n_carry] + slices)
        stacks = [body.trace(put, stack, y, row)[0] for stack, y in zip(state[n_carry:], results[n_carry:])]
        results = body.trace(lambda step: step + 1, counter) + results[:n_carry] + stacks
        return self.loop(Loop(init, carry, Block(body.nodes, results), _like(init), length, eqn.params["unroll"]))

    def while_loop(self, eqn: JaxprEqn, args: list[Value]) -> list[Value]:
        test, step = eqn.params["cond_jaxpr"], eqn.params["body_jaxpr"]
        n_test, n_consts = eqn.params["cond_nconsts"], eqn.params["cond_nconsts"] + eqn.params["body_nconsts"]
        if test.out_avals[0].shape:
            return self.trace(partial(_while_any, test, step, n_test, n_consts), *args)
        init = self.inline(test, args[:n_test] + args[n_consts:]) + args[n_consts:]
        carry = _like(init)
        body = _Reader()
        results = body.inline(step, args[n_test:n_consts] + carry[1:])
        results = body.inline(test, args[:n_test] + results) + results
        return self.loop(Loop(init, carry, Block(body.nodes, results), _like(init), None))

    def loop(self, loop: Loop) -> list[Value]:
        self.nodes.append(loop)
        slots = zip(loop.init, loop.carry, loop.body.results, loop.outs)
        return [init if result is carry else out for init, carry, result, out in slots][1:]

    def branch(self, eqn: JaxprEqn, args: list[Value]) -> list[Value]:
        node = Branch(args[0], [_block(arm, args[1:]) for arm in eqn.params["branches"]], _like(eqn.outvars))
        self.nodes.append(node)
        choices = zip(*(block.results for block in node.blocks))
        return [choice[0] if set(choice) <= {choice[0]} & set(args) else out for out, choice in zip(node.outs, choices)]


def _while_any(test: ClosedJaxpr, step: ClosedJaxpr, n_test: int, n_consts: int, *args: Any) -> list[jax.Array]:
    """What a `while` means once `jax.vmap` has given it one test a row."""

    def live(state: list[jax.Array]) -> jax.Array:
        return jaxpr_as_fun(test)(*args[:n_test], *state)[0]

    def body(state: list[jax.Array]) -> list[jax.Array]:
        return list(map(partial(where_rows, live(state)), jaxpr_as_fun(step)(*args[n_test:n_consts], *state), state))

    return lax.while_loop(lambda state: jnp.any(live(state)), body, list(args[n_consts:]))
