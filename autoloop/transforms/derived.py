"""The programs that the transformations make of a program."""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from autoloop import passes
from autoloop.ir import walk
from autoloop.ir.reader import aval
from autoloop.passes.pipeline import smoothed
from autoloop.transforms.batching import Batch
from autoloop.transforms.evaluator import Evaluator
from autoloop.transforms.flow import Flow
from autoloop.transforms.normal_form import (
    read,
)
from autoloop.transforms.reverse.nests import is_nest
from autoloop.transforms.reverse.sweeps import Reverse
from autoloop.transforms.tracing import Mask, derivation, plain, trace

ANONYMOUS = object()
"""The name of every mapped axis that no collective uses. Its own may be new in each call, and defeat the cache."""


def negate(mask: Sequence[bool]) -> Mask:
    return tuple(not bit for bit in mask)


def merge(mask: Sequence[bool], marked: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """Interleave two sequences: the inverse of splitting one by `mask`."""
    sources = iter(others), iter(marked)
    return [next(sources[bit]) for bit in mask]


_smoothed = derivation(smoothed)


@derivation
def flow_of(program: ClosedJaxpr) -> Flow:
    return Flow(read(_smoothed(program) or program))


@derivation
def affected(program: ClosedJaxpr, inputs: Mask) -> Mask:
    """Which results depend on the marked inputs."""
    flow = flow_of(program)
    values = flow.affected(compress(flow.graph.params, inputs))
    return tuple(result in values for result in flow.graph.results)


@derivation
def perturbed(program: ClosedJaxpr, moving: Mask) -> Mask:
    """Which results have a derivative with respect to the marked inputs."""
    flow = flow_of(program)
    values = flow.perturbed(moving)
    return tuple(result in values for result in flow.graph.results)


def has_effects(program: ClosedJaxpr) -> bool:
    return bool(program.effects and flow_of(program).effects())


@derivation
def effects_affected(program: ClosedJaxpr, inputs: Mask) -> bool:
    flow = flow_of(program)
    return not flow.needed(flow.effects()).isdisjoint(compress(flow.graph.params, inputs))


@derivation
def part(program: ClosedJaxpr, inputs: Mask, outputs: Mask, effects: bool) -> ClosedJaxpr:
    """From the marked inputs, which must suffice, to the marked results, with or without the effects."""
    flow = flow_of(program)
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
            results = jaxpr_as_fun(_smoothed(program) or program)(
                *merge(moving, values, list(compress(args, negate(moving))))
            )
            return list(compress(results, perturbed(program, moving))), results

        _, tangents, results = jax.jvp(of_moving, tuple(compress(args, moving)), args[count:], has_aux=True)
        return [*results, *tangents]

    return trace(function, [*program.in_avals, *compress(program.in_avals, moving)], program.out_avals)


@derivation
def _reverse(program: ClosedJaxpr, moving: Mask) -> Reverse:
    return Reverse(flow_of(program).graph, moving)


def residual_avals(program: ClosedJaxpr, moving: Mask) -> list[Any]:
    return [aval(residual) for residual in _reverse(program, moving).residuals]


@derivation
def forward(program: ClosedJaxpr, moving: Mask) -> ClosedJaxpr:
    """Arguments to results and residuals."""
    return trace(_reverse(program, moving).forward, program.in_avals, program.out_avals)


@derivation
def tangent(program: ClosedJaxpr, moving: Mask, taped: bool) -> ClosedJaxpr:
    """Arguments, residuals and tangents to tangents. Only the transpose of this has a use for the residuals."""
    whole = jvp(program, moving)
    count, residuals = len(moving), residual_avals(program, moving) if taped else []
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
def has_nests(program: ClosedJaxpr, moving: Mask) -> bool:
    """Whether a derivative goes through a loop of unknown length inside another."""
    flow = flow_of(program)
    active = flow.active(flow.perturbed(moving), flow.graph.results)
    return any(is_nest(node, active) for node in walk(flow.graph.ops))


@derivation
def pullback(program: ClosedJaxpr, moving: Mask, given: Mask) -> ClosedJaxpr:
    """Arguments and the cotangents of the given results to the cotangents of the moving arguments."""
    reverse = _reverse(silent(program), moving)

    def function(*args: Any) -> list[Any]:
        point = args[: len(moving)]
        return reverse.backward(given, *point, *reverse.forward(*point)[len(given) :], *args[len(moving) :])

    return trace(function, [*program.in_avals, *compress(program.out_avals, given)])


@derivation
def transposed(program: ClosedJaxpr, linear: Mask, given: Mask) -> ClosedJaxpr:
    """The other arguments and the cotangents of the given results to the cotangents of the linear arguments."""
    fixed = list(compress(program.in_avals, negate(linear)))

    def function(*args: Any) -> list[Any]:
        zeros = [jnp.zeros(aval.shape, aval.dtype) for aval in compress(program.in_avals, linear)]
        return jaxpr_as_fun(pullback(program, linear, given))(*merge(linear, zeros, args), *args[len(fixed) :])

    return trace(function, [*fixed, *compress(program.out_avals, given)])


@derivation
def varying_by_rows(program: ClosedJaxpr, mapped: Mask) -> Mask | None:
    """Which results of a batch get an axis, if a CPU does better to run each row alone."""
    if program.effects or not Batch(flow_of(program), mapped, 0, ANONYMOUS).suits_rows():
        return None
    return affected(program, mapped)


@derivation
def batched(
    program: ClosedJaxpr, mapped: Mask, size: int, axis_name: Hashable, varying: Mask | None = None
) -> tuple[ClosedJaxpr, Mask]:
    """The program with a leading axis on the mapped arguments. Also returns which results get one, unless told."""
    flow = flow_of(program)
    batch = Batch(flow, mapped, size, axis_name)
    avals = [plain(aval, size) if bit else aval for aval, bit in zip(program.in_avals, mapped)]
    found = tuple(result in batch.varying for result in flow.graph.results)

    def function(*args: Any) -> list[Any]:
        results = zip(batch.call(*args), found, varying or found)
        return [x if has == wants else lax.broadcast(x, (size,)) if wants else x[0] for x, has, wants in results]

    return trace(function, avals, program.out_avals), varying or found
