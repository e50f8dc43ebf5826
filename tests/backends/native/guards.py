"""Runs kernels with every buffer between two pages that end the process when touched. POSIX only."""

import contextlib
import ctypes
import functools
import mmap
from unittest import mock

import numpy as np
from numpy.lib.array_utils import byte_bounds

from autoloop.backends.native import direct, kernel, runtime, scratch
from autoloop.backends.native.emit import loops

SLOT, SCRATCH_SLOTS, OPERAND_SLOTS = 1 << 22, 768, 256
ROOM = SLOT - mmap.PAGESIZE


@functools.cache
def slots():
    """Each slot starts with a guard page."""
    count = SCRATCH_SLOTS + OPERAND_SLOTS + 1
    memory = np.frombuffer(mmap.mmap(-1, count * SLOT, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS), np.uint8)
    for k in range(count):
        start = ctypes.c_void_p(memory.ctypes.data + k * SLOT)
        assert ctypes.CDLL(None).mprotect(start, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return memory


@contextlib.contextmanager
def guarded(seed):
    """The seed decides which end of each buffer touches its guard, and whether small programs use threads and logs."""
    arena, enter = slots()[: SCRATCH_SLOTS * SLOT], runtime.entry()

    def offset(nbytes):
        assert nbytes <= ROOM
        return SLOT - nbytes if seed % 2 else mmap.PAGESIZE

    def take(nbytes):
        assert nbytes <= arena.size
        return arena

    def moved(slot, array):
        low, high = byte_bounds(array)
        start = (SCRATCH_SLOTS + slot) * SLOT + offset(high - low) + array.ctypes.data - low
        twin = np.ndarray(array.shape, array.dtype, slots(), start, array.strides)
        twin[...] = array
        return twin

    def guarded_enter(address, table, callbacks):
        assert len(table) <= OPERAND_SLOTS
        movable = [
            k for k, each in enumerate(table) if isinstance(each, np.ndarray) and each.size and each is not arena
        ]
        twins = {k: moved(k, table[k]) for k in movable}
        try:
            return enter(address, [twins.get(k, each) for k, each in enumerate(table)], callbacks)
        finally:
            for k, twin in twins.items():
                if twin.tobytes() != table[k].tobytes():
                    table[k][...] = twin

    with contextlib.ExitStack() as stack:

        def patch(module, **values):
            stack.enter_context(mock.patch.multiple(module, **values))

        patch(kernel, MAX_STACK_BYTES=0, place_after=lambda used, nbytes: (used + offset(nbytes), used + SLOT))
        patch(scratch, take=take, give_back=lambda memory: None)
        saved = direct.Executable._saved  # It would put its copies after the scratch memory, on a guard.
        patch(direct.Executable, _saved=lambda self, operands, memory: saved(self, operands, None))
        patch(runtime, entry=lambda: guarded_enter)
        if seed // 2 % 2:
            patch(loops, MIN_SHARED_COST=8, MIN_CHUNK_COST=2)
        if seed // 4 % 2:
            patch(direct, MAX_COPIED_BYTES=0, BYTES_PER_NOTE=8, BYTES_PER_CYCLE=0)
        yield
