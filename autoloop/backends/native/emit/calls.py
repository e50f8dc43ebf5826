"""Operations that native code leaves to Python: effects, library calls, long sorts, and what only JAX can do."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from autoloop.backends import host
from autoloop.backends.native.emit.cells import Cell
from autoloop.backends.native.emit.emitter import Emitter
from autoloop.ir import Op, Value
from autoloop.ir.writer import perform

CALL_COST = 20_000


def call(e: Emitter, op: Op, function: Callable[..., Sequence[Any]]) -> Sequence[Cell]:
    """`function` gets views that last only for the call, and gives the outputs."""
    assert not e.loops.is_shared
    inputs = [e.memory.packed(e.cell(value)) for value in op.inputs]
    outputs = [e.memory.allocate(value.shape, value.dtype) for value in op.outputs]
    count, types = len(inputs), [value.like() for value in op.inputs + op.outputs]

    def callback(table: int) -> None:
        arrays = list(map(array_at, (ctypes.c_void_p * len(types)).from_address(table), types))
        for target, result in zip(arrays[count:], function(*arrays[:count])):
            target[...] = result

    table = e.text.array("ptr", list(map(e.elements.address, inputs + outputs)))
    e.text.call_or_leave(f"@autoloop.call(ptr %context, i64 {len(e.callbacks)}, ptr {table})")
    e.callbacks.append(callback)
    e.loops.burn(CALL_COST)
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


def long_sort(e: Emitter, op: Op) -> Sequence[Cell]:
    axis, keys = op.attrs["dimension"], op.attrs["num_keys"]

    def sort(*arrays: np.ndarray) -> list[np.ndarray]:
        if len(arrays) == 1:
            return [np.sort(arrays[0], axis)]
        order = np.lexsort(arrays[:keys][::-1], axis)
        return [np.take_along_axis(array, order, axis) for array in arrays]

    return call(e, op, sort)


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
