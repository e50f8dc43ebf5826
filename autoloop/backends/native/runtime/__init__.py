"""What kernels call, and what calls them: the `.ll` files here, each compiled once for the process."""

import ctypes
import enum
import functools
import os
import sys
from collections.abc import Callable
from importlib import resources
from typing import Any

from autoloop.backends.native import machine

MAX_CHUNKS = 64
NOTE_BYTES = 32
MAX_SPARE_BYTES = 1 << 28
DECLARATIONS = (
    "declare i32 @autoloop.poll(ptr, i32) cold nounwind memory(argmem: readwrite, inaccessiblemem: readwrite)",
    "declare i32 @autoloop.share(ptr, ptr, ptr, i64, i64, i32) nounwind",
    "declare i32 @autoloop.call(ptr, i64, ptr) nounwind",
    "declare noalias ptr @autoloop.renew(ptr, i64, ptr, i64, i1) nounwind",
    "declare void @autoloop.release(i64, ptr) nounwind",
    "declare i1 @autoloop.note(ptr, ptr, i64) nounwind",
    "declare void @autoloop.undo(ptr) nounwind",
)


class Status(enum.IntEnum):
    DONE = 0
    EXIT = 1
    LOG_FULL = 2
    EXCEPTION = 3
    NO_MEMORY = 4
    TOO_LONG = 5  # And upwards: one for each place where a list grows.


def load(name: str, imports: dict[str, ctypes.CDLL], exports: list[str], **constants: object) -> machine.Code:
    """Compile a file of this folder. Each key of `imports` lists symbols of that library."""
    text = resources.files(__name__).joinpath(name).read_text(encoding="utf-8")
    for key, value in constants.items():
        text = text.replace(f"${key}", str(value))
    for symbols, library in imports.items():
        for symbol in symbols.split():
            machine.provide(symbol, ctypes.cast(library[symbol], ctypes.c_void_p).value or 0)
    code = machine.Code(text, speed=1, is_shared=True)
    for symbol in exports:
        machine.provide(symbol, code.address(symbol))
    # Threads may still be in it while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
    return code


@machine.provides
@functools.cache
def _calls() -> machine.Code:
    python = (
        "PyList_Size PyList_GetItem PyFloat_AsDouble PyLong_AsLongLong PyEval_SaveThread PyEval_RestoreThread "
        "PyGILState_Ensure PyGILState_Release PyErr_CheckSignals PyObject_CallFunction Py_DecRef"
    )
    machine.provide("autoloop.float", id(float))
    machine.provide("autoloop.int", id(int))
    return load(
        "calls.ll",
        {python: ctypes.pythonapi, "clock realloc free": machine.c_library()},
        ["autoloop.poll", "autoloop.call", "autoloop.renew", "autoloop.release", "autoloop.note", "autoloop.undo"],
        MOST_SPARE_BYTES=MAX_SPARE_BYTES,
        HEADER=object.__basicsize__,
        PATIENCE=50 if sys.platform == "win32" else 50_000,  # 50 ms in the units of `clock`.
    )


@functools.cache
def entry() -> Callable[[int, list[Any], list[Any]], int]:
    """`entry()(kernel, operands, callbacks)` runs a kernel on a list of arrays, floats and ints, without the GIL."""
    with machine.lock:
        prototype = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object, ctypes.py_object)
        return prototype(_calls().address("autoloop.enter"))


def thread_count() -> int:
    given = os.environ.get("AUTOLOOP_NUM_THREADS", "")
    if not given:
        count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    elif not given.strip().isdecimal() or (count := int(given)) < 1:
        raise ValueError(f"AUTOLOOP_NUM_THREADS must be a positive whole number, not {given!r}")
    return min(count, MAX_CHUNKS)


@machine.provides
@functools.cache
def link_threads() -> None:
    """The workers themselves start when a loop first needs them, so also in a forked process."""
    with machine.lock:
        _calls()
        python = "PyThread_start_new_thread PyThread_allocate_lock PyThread_acquire_lock_timed PyThread_release_lock"
        is_x86 = "sse2" in machine.features()
        pause = "call void @llvm.x86.sse2.pause()" if is_x86 else ""
        code = load(
            "threads.ll", {python: ctypes.pythonapi}, ["autoloop.share"], PAUSE=pause, SPINS=4000 if is_x86 else 200_000
        )
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=ctypes.PYFUNCTYPE(None)(code.address("autoloop.forget_workers")))


def link_ffi(minor_version: int) -> None:
    with machine.lock:
        code = load("ffi.ll", {"fegetenv fesetenv": machine.c_library()}, ["autoloop.handle"], MINOR=minor_version)
        ctypes.PYFUNCTYPE(None)(code.address("autoloop.note_environment"))()
