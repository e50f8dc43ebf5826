"""Loops and branches whose bodies may write refs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend.core import set_current_trace, take_current_trace

from autoloop.refs.leaves import leading_length
from autoloop.refs.ref import Ref, close
from autoloop.refs.scope import Scope, callable_from_converted_code, in_scope, reject
from autoloop.staging.control import branches
from autoloop.staging.control.loops import run_loop
from autoloop.staging.control.truth import truth
from autoloop.tracing import places
from autoloop.tracing.origins import DATA, Loop
from autoloop.values import integers, operands, subscripts
from autoloop.values import raw as raws
from autoloop.values.array import Array
from autoloop.values.integers import Bool, Int
from autoloop.values.scalar import Scalar
from autoloop.values.traced import Kind, Traced

State = TypeVar("State")


def run_state(f: Callable[[Any], None], init_state: State) -> State:
    """Call `f(refs)` once, with a ref for each leaf of `init_state`, and return the final state."""
    return in_scope(_with_refs, init_state, lambda scope, refs: _call_body(scope, f, refs))


def for_loop(
    nsteps: Any, body: Callable[..., None], init_state: State, *, reverse: bool = False, unroll: int = 1
) -> State:
    """Call `body(i, refs)` for each `i` in `range(nsteps)`, and return the final state.

    `refs` has a ref for each leaf of `init_state`. If `nsteps` is a sequence, the loops nest: `body(i, j, refs)`.
    """
    _check_unroll(unroll)
    counts = list(nsteps) if isinstance(nsteps, Sequence) else [nsteps]

    def nest(scope: Scope, refs: Any, *indices: Any) -> None:
        if len(indices) == len(counts):
            _call_body(scope, body, *indices, refs)
            return
        count = _count(scope, counts[len(indices)])

        def step(k: Scalar) -> Bool:
            nest(scope, refs, *indices, scope.position(_turned(k, count, reverse)))
            return True

        _loop(scope, body, count, step, [refs], unroll=unroll if len(indices) == len(counts) - 1 else 1)

    return in_scope(_with_refs, init_state, nest)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any = None, length: int | None = None,
    reverse: bool = False, unroll: int = 1,
) -> tuple[Any, Any]:  # fmt: skip
    """As `jax.lax.scan`."""
    _check_unroll(unroll)
    count = leading_length(jax.tree.leaves(xs), length)
    if count is None:
        raise ValueError("scan needs `xs` or `length`")
    return in_scope(_scan, f, init, xs, count, reverse, unroll)


def while_loop(cond_fun: Callable[[State], Any], body_fun: Callable[[State], State], init_val: State) -> State:
    """As `jax.lax.while_loop`, and with a reverse derivative."""
    return in_scope(_while_loop, cond_fun, body_fun, init_val)


def cond(pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any) -> Any:
    """As `jax.lax.cond`."""
    return in_scope(_cond, pred, true_fun, false_fun, operands)


callable_from_converted_code(run_state, for_loop, scan, while_loop, cond)


def _check_unroll(unroll: int) -> None:
    if not isinstance(unroll, bool) and operator.index(unroll) < 1:
        raise ValueError(f"`unroll` must be at least 1, not {unroll}")


def _count(scope: Scope, steps: Any) -> Int:
    known = not isinstance(steps, (jax.core.Tracer, Traced))
    return max(operator.index(steps), 0) if known else integers.as_index(scope.index(steps))


def _turned(k: Scalar, count: Int, reverse: bool) -> Any:
    return integers.sub(integers.sub(count, 1), k) if reverse else k


def _loop(
    scope: Scope, body: Any, count: Int | None, step: Callable[[Scalar], Bool], state: list[Any], go: Bool = True,
    unroll: int = 1,
) -> None:  # fmt: skip
    depth = len(scope.trace.blocks)
    loop = Loop((id(getattr(body, "__code__", body)), depth), places.here())
    run_loop(loop, count, step, [*state, *scope.roots(body)], go, unroll)


def _with_refs(scope: Scope, state: Any, use: Callable[[Scope, Any], None]) -> Any:
    refs = jax.tree.map(lambda leaf: Ref(scope, leaf), state)
    use(scope, refs)
    return jax.tree.map(close, refs)


def _call_body(scope: Scope, body: Callable[..., Any], *args: Any) -> None:
    if scope.call(body, *args) is not None:
        reject(scope, ValueError("the body returns a value; it must write its results to the refs and return None"))


class _Carried:
    """A pytree that each step replaces. `leaves` is a list, which the staging carries."""

    def __init__(self, scope: Scope, initial: Any) -> None:
        self.structure: Any
        leaves, self.structure = jax.tree.flatten(initial)
        self.scope, self.leaves = scope, [tuple(map(scope.inward, leaves))]

    def get(self) -> Any:
        return self.structure.unflatten(map(self.scope.outward, self.leaves[0]))

    def set(self, value: Any) -> None:
        leaves, structure = jax.tree.flatten(value)
        new = tuple(map(self.scope.inward, leaves))
        if structure != self.structure:
            reject(self.scope, TypeError(f"the carry goes in as {self.structure} and comes out as {structure}"))
        for before, after in zip(self.leaves[0], new):
            weak = any(jax.typeof(operands.load(each).data).weak_type for each in (before, after))
            if before.shape != after.shape or not (weak or before.dtype == after.dtype):
                types = (f"{each.dtype}{list(each.shape)}" for each in (before, after))
                reject(self.scope, TypeError("a carry goes in as {} and comes out as {}".format(*types)))
        self.leaves[0] = new


def _scan(scope: Scope, f: Any, init: Any, xs: Any, count: int, reverse: bool, unroll: int) -> tuple[Any, Any]:
    carry, before_loop = _Carried(scope, init), scope.trace.tick()
    rows = jax.tree.map(scope.inward, xs)
    outputs: dict[Any, Array] = {}
    stacked: list[Any] = []

    def output(position: int, leaf: Any) -> Array:
        # Its type is known only once the step has been traced, and yet it must be there before the loop.
        key = (position, leaf.shape, leaf.dtype)
        if key not in outputs:
            with set_current_trace(outer_level):
                outputs[key] = Array.of(raws.zeros((count, *leaf.shape), leaf.dtype), Kind.JAX, DATA)
            outputs[key].buffer.root.born = before_loop
        return outputs[key]

    def step(k: Scalar) -> Bool:
        at = _turned(k, count, reverse)
        x = jax.tree.map(lambda row: scope.outward(_row(row, at)), rows)
        returned = scope.call(f, carry.get(), x)
        if not isinstance(returned, (tuple, list)) or len(returned) != 2:
            reject(scope, TypeError("the function of a scan must return a pair: the carry, and the output"))
        carry.set(returned[0])
        leaves, structure = jax.tree.flatten(jax.tree.map(scope.inward, returned[1]))
        arrays = [output(position, leaf) for position, leaf in enumerate(leaves)]
        for array, leaf in zip(arrays, leaves if count else ()):
            subscripts.put(array, at, leaf)
        stacked[:] = [jax.tree.unflatten(structure, arrays)]
        return True

    with take_current_trace() as outer_level:
        pass
    _loop(scope, f, count, step, [carry.leaves], unroll=unroll)
    return carry.get(), jax.tree.map(scope.outward, stacked[0])


def _row(array: Array, at: Int) -> Any:
    return subscripts.get(array, at) if array.bounds[0] else jnp.zeros(array.bounds[1:], array.dtype)


def _test(scope: Scope, value: Any) -> Bool:
    """Traced even if it is known, so that both ways are checked, as `lax` checks them."""
    test = scope.inward(value)
    if not isinstance(test, Scalar):
        reject(scope, TypeError(f"the condition must be a scalar, not an array of shape {test.shape}"))
    return truth(test)


def _while_loop(scope: Scope, cond_fun: Any, body_fun: Any, init_val: Any) -> Any:
    carry = _Carried(scope, init_val)

    def going() -> Bool:
        return _test(scope, scope.call(cond_fun, carry.get()))

    def step(count: Scalar) -> Bool:
        carry.set(scope.call(body_fun, carry.get()))
        return going()

    _loop(scope, body_fun, None, step, [carry.leaves, *scope.roots(cond_fun)], going())
    return carry.get()


def _cond(scope: Scope, pred: Any, true_fun: Any, false_fun: Any, args: tuple[Any, ...]) -> Any:
    args = jax.tree.map(scope.outward, args)
    structures = _Seen()

    def arm(function: Any) -> Callable[[], Any]:
        return _Arm(scope, function, args, structures)

    leaves = branches.cond(_test(scope, pred), arm(true_fun), arm(false_fun))
    return structures.first.unflatten(map(scope.outward, leaves))


class _Seen:
    first: Any = None


class _Arm:
    """One branch, which gives its result's leaves."""

    def __init__(self, scope: Scope, function: Any, args: tuple[Any, ...], seen: _Seen) -> None:
        self.scope, self.function, self.args, self.seen = scope, function, args, seen

    def reaches(self) -> tuple[Any, ...]:
        return self.scope.roots(self.function)

    def __call__(self) -> tuple[Any, ...]:
        leaves, structure = jax.tree.flatten(self.scope.call(self.function, *self.args))
        if self.seen.first is None:
            self.seen.first = structure
        elif structure != self.seen.first:
            reject(self.scope, TypeError(f"one branch gives {self.seen.first} and the other {structure}"))
        return tuple(map(self.scope.inward, leaves))
