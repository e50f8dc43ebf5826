"""The programs that the transformations make of a program."""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from autoloop import passes
from autoloop.ir.reader import aval
from autoloop.transforms.batching import Batch
from autoloop.transforms.evaluator import Evaluator
from autoloop.transforms.flow import Flow
from autoloop.transforms.normal_form import (
    read,
)
from autoloop.transforms.reverse.sweeps import Reverse
from autoloop.transforms.tracing import derivation, plain, trace

Mask = tuple[bool, ...]


def negate(mask: Sequence[bool]) -> Mask:
    return tuple(not bit for bit in mask)


def merge(mask: Sequence[bool], marked: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """Interleave two sequences: the inverse of splitting one by `mask`."""
    sources = iter(others), iter(marked)
    return [next(sources[bit]) for bit in mask]


@derivation
def _flow(program: ClosedJaxpr) -> Flow:
    return Flow(read(program))


@derivation
def affected(program: ClosedJaxpr, inputs: Mask) -> Mask:
    """Which results depend on the marked inputs."""
    flow = _flow(program)
    values = flow.affected(compress(flow.graph.params, inputs))
    return tuple(result in values for result in flow.graph.results)


@derivation
def perturbed(program: ClosedJaxpr, moving: Mask) -> Mask:
    """Which results have a derivative with respect to the marked inputs."""
    flow = _flow(program)
    values = flow.perturbed(moving)
    return tuple(result in values for result in flow.graph.results)


def has_effects(program: ClosedJaxpr) -> bool:
    return bool(program.effects and _flow(program).effects())


@derivation
def effects_affected(program: ClosedJaxpr, inputs: Mask) -> bool:
    flow = _flow(program)
    return not flow.needed(flow.effects()).isdisjoint(compress(flow.graph.params, inputs))


@derivation
def part(program: ClosedJaxpr, inputs: Mask, outputs: Mask, effects: bool) -> ClosedJaxpr:
    """From the marked inputs, which must suffice, to the marked results, with or without the effects."""
    flow = _flow(program)
    graph = flow.graph
    results = list(compress(graph.results, outputs))
    evaluator = Evaluator(flow.needed([*results, *(flow.effects() if effects else ())]))

    def function(*args: Any) -> list[Any]:
        return evaluator.call(graph, merge(inputs, args, [None] * len(inputs))).each(results)

    return trace(function, list(compress(program.in_avals, inputs)), list(compress(program.out_avals, outputs)))


def silent(program: ClosedJaxpr) -> ClosedJaxpr:
    """The program without its effects, for running it a second time."""
    if not has_effects(program):
        return program
    return part(program, (True,) * len(program.in_avals), (True,) * len(program.out_avals), False)


@derivation
def pruned(program: ClosedJaxpr, outputs: Mask) -> tuple[ClosedJaxpr, list[bool]]:
    return passes.prune(program, outputs)


@derivation
def closure_free(jaxpr: Any) -> ClosedJaxpr:
    """A program that takes the jaxpr's constants as its first arguments."""
    count = len(jaxpr.constvars)
    avals = [var.aval for var in (*jaxpr.constvars, *jaxpr.invars)]
    return trace(lambda *args: jax.core.eval_jaxpr(jaxpr, args[:count], *args[count:]), avals)


@derivation
def jvp(program: ClosedJaxpr, moving: Mask) -> ClosedJaxpr:
    """Arguments and the tangents of the moving ones to results and the tangents of the perturbed ones."""
    count = len(moving)

    def function(*args: Any) -> list[Any]:
        def of_moving(*values: Any) -> Any:
            results = jaxpr_as_fun(program)(*merge(moving, values, list(compress(args, negate(moving)))))
            return list(compress(results, perturbed(program, moving))), results

        _, tangents, results = jax.jvp(of_moving, tuple(compress(args, moving)), args[count:], has_aux=True)
        return [*results, *tangents]

    return trace(function, [*program.in_avals, *compress(program.in_avals, moving)], program.out_avals)


@derivation
def _reverse(program: ClosedJaxpr, moving: Mask) -> Reverse:
    return Reverse(_flow(program).graph, moving)


def residual_avals(program: ClosedJaxpr, moving: Mask) -> list[Any]:
    return [aval(residual) for residual in _reverse(program, moving).residuals]


@derivation
def forward(program: ClosedJaxpr, moving: Mask) -> ClosedJaxpr:
    """Arguments to results and residuals."""
    return trace(_reverse(program, moving).forward, program.in_avals, program.out_avals)


@derivation
def tangent(program: ClosedJaxpr, moving: Mask) -> ClosedJaxpr:
    """Arguments, residuals and tangents to tangents. Only the transpose of this has a use for the residuals."""
    whole = jvp(program, moving)
    count, residuals = len(moving), residual_avals(program, moving)
    outputs = tuple(slot >= len(program.out_avals) for slot in range(len(whole.out_avals)))
    linear = part(whole, (True,) * len(whole.in_avals), outputs, False)
    avals = [*program.in_avals, *residuals, *compress(program.in_avals, moving)]
    return trace(lambda *args: jaxpr_as_fun(linear)(*args[:count], *args[count + len(residuals) :]), avals)


@derivation
def backward(program: ClosedJaxpr, moving: Mask, given: Mask) -> ClosedJaxpr:
    """Arguments, residuals and the cotangents of the given results to the cotangents of the moving arguments."""
    avals = [*program.in_avals, *residual_avals(program, moving), *compress(program.out_avals, given)]
    return trace(partial(_reverse(program, moving).backward, given), avals)


@derivation
def transposed(program: ClosedJaxpr, linear: Mask, given: Mask) -> ClosedJaxpr:
    """The other arguments and the cotangents of the given results to the cotangents of the linear arguments."""
    fixed = list(compress(program.in_avals, negate(linear)))
    reverse = _reverse(silent(program), linear)

    def function(*args: Any) -> list[Any]:
        zeros = [jnp.zeros(aval.shape, aval.dtype) for aval in compress(program.in_avals, linear)]
        point = merge(linear, zeros, args)
        return reverse.backward(given, *point, *reverse.forward(*point)[len(given) :], *args[len(fixed) :])

    return trace(function, [*fixed, *compress(program.out_avals, given)])


@derivation
def batched(program: ClosedJaxpr, mapped: Mask, size: int, axis_name: Hashable) -> tuple[ClosedJaxpr, Mask]:
    """The program with a leading axis on the mapped arguments. Also returns which results get one."""
    flow = _flow(program)
    batch = Batch(flow, mapped, size, axis_name)
    avals = [plain(aval, size) if bit else aval for aval, bit in zip(program.in_avals, mapped)]
    varying = tuple(result in batch.varying for result in flow.graph.results)
    return trace(batch.call, avals, program.out_avals), varying
