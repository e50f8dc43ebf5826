"""Moving large arrays in and out of a program on the CPU.

JAX would copy an argument into fresh memory, and we would copy each result again to make it writable. Most of that
time goes to page faults. So arguments are copied into JAX arrays that we keep and reuse, and results are not copied.
"""

from __future__ import annotations

import functools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

LARGE_BYTES = 2**16
_POOL_BYTES = 2**30
_ALIGNMENT = 64
_BYTES_PER_THREAD, _MOST_THREADS = 2**23, min(os.cpu_count() or 1, 4)


class _Memory:
    """Lends a JAX array's memory to NumPy, and keeps the array alive meanwhile."""

    def __init__(self, array: jax.Array) -> None:
        self.array = array
        data = (array.unsafe_buffer_pointer(), False)
        self.__array_interface__ = {"data": data, "shape": array.shape, "typestr": array.dtype.str, "version": 3}


def is_large(aval: Any) -> bool:
    plain = isinstance(aval.dtype, np.dtype) and aval.dtype.kind in "biufc"
    return plain and aval.size * aval.dtype.itemsize >= LARGE_BYTES


def _is_on_host(array: jax.Array) -> bool:
    device, *others = array.devices()
    return device.platform == "cpu" and not others


def contents(array: jax.Array) -> np.ndarray:
    """A writable array with the contents of a large result, which nobody else may hold."""
    if not _is_on_host(array):
        return np.array(array)
    return np.asarray(_Memory(array.block_until_ready()))


class _Pool:
    """Spare arrays, the least recently used first."""

    def __init__(self) -> None:
        self.spare: list[jax.Array] = []
        self.lock = threading.Lock()

    def take(self, shape: tuple[int, ...], dtype: np.dtype) -> jax.Array | None:
        with self.lock:
            for k in reversed(range(len(self.spare))):
                if self.spare[k].shape == shape and self.spare[k].dtype == dtype:
                    return self.spare.pop(k)
        return None

    def give(self, arrays: list[jax.Array]) -> None:
        with self.lock:
            self.spare += [array for array in arrays if array.nbytes <= _POOL_BYTES]
            while len(self.spare) > 64 or sum(array.nbytes for array in self.spare) > _POOL_BYTES:
                del self.spare[0]


_pool = _Pool()
_allocate = jax.jit(jax.numpy.zeros, static_argnums=(0, 1))


def staged(value: np.ndarray, dtype: np.dtype) -> jax.Array:
    """A copy of `value` that the program may take over. Hand it to `release` after the run."""
    array = _pool.take(value.shape, dtype)
    if array is None:
        if jax.default_backend() != "cpu":
            return jax.device_put(value.astype(dtype, copy=False))
        if value.size * dtype.itemsize > _POOL_BYTES:
            return jax.device_put(_aligned_copy(value, dtype), may_alias=True)
        array = _allocate(value.shape, dtype).block_until_ready()
    copy_into(np.asarray(_Memory(array)), value)
    return array


def _aligned_copy(value: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """For an array too large to keep. NumPy's fresh memory is in huge pages, so it faults far less than JAX's."""
    size = value.size * dtype.itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    copy = memory[start : start + size].view(dtype).reshape(value.shape)
    copy_into(copy, value)
    return copy


def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """One thread does not fill the memory bus, and NumPy copies without the GIL."""
    count = min(_MOST_THREADS, target.nbytes // _BYTES_PER_THREAD)
    if count < 2:
        target[...] = source
        return
    with ThreadPoolExecutor(count) as threads:
        copy = functools.partial(np.copyto, casting="unsafe")
        list(threads.map(copy, np.array_split(target, count), np.array_split(source, count)))


def release(arrays: list[jax.Array]) -> None:
    """Arrays that no running program reads, and that nobody else holds."""
    _pool.give([array for array in arrays if is_large(array) and not array.is_deleted() and _is_on_host(array)])
