"""Operations that native code leaves to Python: effects, library calls, and what only JAX can do."""

import ctypes
import functools
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from autoloop.backends import host
from autoloop.backends.native.emit.cells import Cell, View
from autoloop.backends.native.emit.elements import INDEX
from autoloop.backends.native.emit.emitter import Emitter
from autoloop.ir import Op, Value
from autoloop.ir.cropping import OPEN, is_open
from autoloop.ir.writer import perform

CALL_COST = 20_000
_waiting = threading.local()  # The results of a library call, between its two halves.


def on_views(e: Emitter, views: Sequence[View], function: Callable[..., None]) -> None:
    """Call `function` with the packed views as arrays, which last only for the call."""
    assert not e.loops.is_shared
    types = [Value(view.shape, view.dtype) for view in views]
    are_fixed = [view.is_fixed for view in views]
    lengths = [length for view in views if not view.is_fixed for length in e.moves.lengths(view)]
    count = len(views) + len(lengths)

    def callback(table: int) -> None:
        numbers = iter((ctypes.c_int64 * count).from_address(table)[:])
        addresses = list(itertools.islice(numbers, len(types)))
        values = (
            value if is_fixed else Value(itertools.islice(numbers, value.ndim), value.dtype)
            for value, is_fixed in zip(types, are_fixed)
        )
        function(*map(array_at, addresses, values))

    addresses = [e.text.pure("i64", f"ptrtoint ptr {e.elements.address(view)} to i64") for view in views]
    table = e.text.array("i64", [*addresses, *lengths])
    e.text.call_or_leave(f"@autoloop.call(ptr %context, i64 {len(e.callbacks)}, ptr {table})")
    e.callbacks.append(callback)
    e.loops.burn(CALL_COST)


def _inputs(e: Emitter, op: Op) -> list[View]:
    return [e.memory.packed(e.cell(value)) for value in op.inputs]


def call(e: Emitter, op: Op, function: Callable[..., Sequence[Any]]) -> Sequence[Cell]:
    """`function` gives the outputs, whose shapes are their bounds."""
    inputs, outputs = _inputs(e, op), [e.memory.allocate(value.shape, value.dtype) for value in op.outputs]
    for view in inputs if outputs else ():
        e.moves.require_fixed(view)
    count = len(inputs)
    on_views(e, inputs + outputs, lambda *arrays: _fill(arrays[count:], function(*arrays[:count])))
    return outputs


def _fill(targets: Sequence[np.ndarray], results: Sequence[Any]) -> None:
    for target, result in zip(targets, results):
        target[...] = result


def library_call(e: Emitter, op: Op, function: Callable[..., Sequence[Any]]) -> Sequence[Cell]:
    """Outputs without a bound take two calls: one for their lengths, and one to fill them."""
    if not any(is_open(value.shape) for value in op.outputs) and all(e.cell(value).is_fixed for value in op.inputs):
        return call(e, op, function)
    bounds = [value.shape for value in op.outputs]

    def compute(found: np.ndarray, *arrays: np.ndarray) -> None:
        results = _waiting.results = function(*arrays)
        pairs = (zip(np.shape(result), shape) for result, shape in zip(results, bounds))
        lengths = [length for each in pairs for length, bound in each if bound >= OPEN]
        found[...] = 0
        found[: len(lengths)] = lengths

    found = e.memory.allocate([1 + sum(bound >= OPEN for shape in bounds for bound in shape)], INDEX)
    on_views(e, [found, *_inputs(e, op)], compute)
    lengths = (e.elements.get(found, [k]) for k in itertools.count())
    outputs = [
        e.memory.allocate(value.shape, value.dtype, [next(lengths) if size >= OPEN else size for size in value.shape])
        for value in op.outputs
    ]
    on_views(e, outputs, lambda *arrays: _fill(arrays, vars(_waiting).pop("results")))
    return outputs


def array_at(address: int | None, value: Value) -> np.ndarray:
    if not value.size:
        return np.empty(value.shape, value.dtype)
    memory: Any = (ctypes.c_char * value.nbytes).from_address(address or 0)
    return np.ndarray(value.shape, value.dtype, memory)


def host_call(e: Emitter, op: Op) -> Sequence[Cell]:
    params, when = op.attrs["equation"].params, op.inputs[0]

    def deliver(*arrays: np.ndarray) -> list[Any]:
        host.deliver(params["fn"], params["raises"], *map(np.array, arrays))
        return []

    with e.text.when(e.register(when) if when.size == 1 else "true"):
        return call(e, op, deliver)


def fourier_transform(e: Emitter, op: Op) -> Sequence[Cell]:
    params = op.attrs["equation"].params
    transform, lengths = getattr(np.fft, params["fft_type"].name.lower() + "n"), params["fft_lengths"]

    def run(array: np.ndarray) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return [transform(array, lengths, range(-len(lengths), 0))]

    return call(e, op, run)


def by_jax(e: Emitter, op: Op) -> Sequence[Cell]:
    inputs, outputs = ([value.like() for value in values] for values in (op.inputs, op.outputs))
    alone = Op(op.name, inputs, outputs, op.attrs, (), op.primitive)
    compiled = jax.jit(functools.partial(perform, alone, arrays={}))

    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        with jax.enable_x64(True), jax.disable_jit(False), jax.default_device(jax.local_devices(backend="cpu")[0]):
            return list(map(np.asarray, compiled([np.array(array) for array in arrays])))

    return call(e, op, run)
