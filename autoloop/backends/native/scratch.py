"""Scratch memory for direct calls. One block is kept between calls, since fresh pages cost more than most loops."""

import collections

import numpy as np

from autoloop.backends.native.kernel import ALIGNMENT

MAX_KEPT_BYTES = 1 << 30

_spare: collections.deque[np.ndarray] = collections.deque(maxlen=1)


def take(nbytes: int) -> np.ndarray:
    try:
        if (memory := _spare.pop()).size >= nbytes:
            return memory
    except IndexError:
        pass
    if nbytes > np.iinfo(np.intp).max // 2:
        raise MemoryError(f"Unable to allocate {nbytes} bytes")
    memory = np.empty(nbytes + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :]


def give_back(memory: np.ndarray) -> None:
    if memory.size <= MAX_KEPT_BYTES:
        _spare.append(memory)
