"""From LLVM's text to code in memory, for the processor that we run on."""

import contextlib
import ctypes
import functools
import os
import re
import sys
import threading
import weakref
from collections.abc import Iterator

import llvmlite.binding as llvm

# LLVM is not safe to enter from two threads, nor to be forked in the middle of.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


@functools.cache
def features() -> str:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_features().flatten()


def _target(speed: int, *, has_vectors: bool = True) -> llvm.TargetMachine:
    enabled, target = features(), llvm.Target.from_triple(llvm.get_process_triple())
    if not has_vectors:
        # AVX-512 selects a scalar through a mask register, whose load waits for whatever last used the byte beside it.
        enabled = enabled.replace("+avx512", "-avx512").replace("+evex512", "-evex512")
    return target.create_target_machine(cpu=llvm.get_host_cpu_name(), features=enabled, opt=speed, jit=True)


@contextlib.contextmanager
def _keeping_selects() -> Iterator[None]:
    """On x86, LLVM would turn the `min` of a table of costs into branches that cannot be predicted.

    The option is the whole process's, and Numba may share this LLVM, so it is put back.
    """
    llvm.set_option("autoloop", "-x86-cmov-converter=false")
    try:
        yield
    finally:
        llvm.set_option("autoloop", "-x86-cmov-converter=true")


def c_library() -> ctypes.CDLL:
    return ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


def provide(symbol: str, address: int) -> None:
    """Let all later code call what is at `address` by this name."""
    with lock:
        llvm.add_symbol(symbol, address)


class Code:
    """One compiled module. Its memory is freed with this object."""

    def __init__(self, text: str, *, speed: int = 2, keep_text: bool = False) -> None:
        with lock:
            target = _target(speed)
            # A context of its own, or its constants and types would stay for the life of the process.
            self._context = llvm.create_context()
            module = llvm.parse_assembly(text, self._context)
            module.triple, module.data_layout = llvm.get_process_triple(), str(target.target_data)
            module.verify()
            options = llvm.create_pipeline_tuning_options(speed_level=speed)
            options.slp_vectorization = False
            passes = llvm.create_pass_builder(target, options)
            passes.getModulePassManager().run(module, passes)
            optimised = str(module)
            self.optimised_text = optimised if keep_text else None
            target = _target(speed, has_vectors=bool(re.search(r"^  %\S+ = .*<\d+ x ", optimised, re.M)))
            self._engine = llvm.create_mcjit_compiler(module, target)
            with _keeping_selects():
                self._engine.finalize_object()
            weakref.finalize(self, _free, self._engine, self._context).atexit = False

    def address(self, symbol: str) -> int:
        with lock:
            return self._engine.get_global_value_address(symbol)


def _free(engine: llvm.ExecutionEngine, context: llvm.ContextRef) -> None:
    """The engine owns the module, which must go before its context."""
    engine.close()
    context.close()
