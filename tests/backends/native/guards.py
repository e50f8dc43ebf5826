"""Runs kernels with every buffer between two pages that end the process when touched. POSIX only."""

import contextlib
import ctypes
import functools
import mmap
from unittest import mock

import numpy as np
from numpy.lib.array_utils import byte_bounds

from autoloop.backends.native import direct, kernel, machine, runtime, scratch
from autoloop.backends.native.emit import loops, memory

SLOT, SCRATCH_SLOTS, OPERAND_SLOTS = 1 << 22, 768, 1024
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


class _Heap:
    """Stands for the runtime's memory of run-time size. Each block ends at a guard page, and is unmapped when freed."""

    def __init__(self):
        runtime.entry()
        self.blocks, self.own = (
            {},
            {name: runtime._calls().address(name) for name in ("autoloop.renew", "autoloop.release")},
        )
        pointer, number = ctypes.c_void_p, ctypes.c_int64
        renew, release = (
            ctypes.CFUNCTYPE(pointer, pointer, number, pointer, number, ctypes.c_uint8),
            ctypes.CFUNCTYPE(None, number, pointer),
        )
        self.for_results, self.callbacks = renew(self.own["autoloop.renew"]), [renew(self.renew), release(self.release)]

    def renew(self, context, number, old, size, keeps):
        if number >= 0 or not 0 < size < 1 << 30:
            return self.for_results(context, number, old, size, 0) if number >= 0 else self.release(number, old)
        pages = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        memory = np.frombuffer(mmap.mmap(-1, pages + mmap.PAGESIZE), np.uint8)
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + pages), ctypes.c_size_t(mmap.PAGESIZE), 0)
            == 0
        )
        block = memory[pages - size : pages]
        block[:] = 0xA5
        if old and keeps & 1:
            block[: len(self.blocks[old])] = self.blocks[old]
        self.release(number, old)
        self.blocks[block.ctypes.data] = block
        return block.ctypes.data

    def release(self, number, memory):
        if number < 0 and memory:
            del self.blocks[memory]

    @contextlib.contextmanager
    def in_use(self):
        for name, callback in zip(self.own, self.callbacks):
            machine.provide(name, ctypes.cast(callback, ctypes.c_void_p).value)
        try:
            yield
            assert not self.blocks, "a kernel did not free its memory"
        finally:
            self.blocks.clear()
            for name, address in self.own.items():
                machine.provide(name, address)


heap = functools.cache(_Heap)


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
        patch(memory, MAX_RESERVED_BYTES=seed // 8 % 2 * memory.MAX_RESERVED_BYTES)
        stack.enter_context(heap().in_use())
        patch(runtime, entry=lambda: guarded_enter)
        if seed // 2 % 2:
            patch(loops, MIN_SHARED_COST=8, MIN_CHUNK_COST=2)
        if seed // 4 % 2:
            patch(direct, MAX_COPIED_BYTES=0, BYTES_PER_NOTE=8, BYTES_PER_CYCLE=0)
        yield
