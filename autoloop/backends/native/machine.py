"""From LLVM's text to code in memory, for the processor that we run on."""

import contextlib
import ctypes
import functools
import hashlib
import os
import re
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import llvmlite.binding as llvm

P = ParamSpec("P")
R = TypeVar("R")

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


def processor() -> tuple[str, str, str]:
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features()


_symbols: dict[str, Callable[[], object] | None] = {}
"""What has been provided, each with a call that does so in another process."""

shared_objects: dict[str, bytes] = {}
"""The object code of the modules that kernels share, by the digest of their text."""


def provide(symbol: str, address: int) -> None:
    """Let all later code call what is at `address` by this name."""
    with lock:
        llvm.add_symbol(symbol, address)
        _symbols.setdefault(symbol)


def provides(function: Callable[P, R]) -> Callable[P, R]:
    """For a function that provides symbols: saved code that needs them calls it again, with the same arguments."""

    @functools.wraps(function)
    def recording(*args: P.args, **kwargs: P.kwargs) -> R:
        with lock:
            count = len(_symbols)
            result = function(*args, **kwargs)
            for symbol in list(_symbols)[count:] if len(_symbols) > count else ():
                _symbols[symbol] = _symbols[symbol] or functools.partial(recording, *args, **kwargs)
            return result

    return recording


class Code:
    """One compiled module. Its memory is freed with this object. It can be pickled, for the same processor."""

    def __init__(self, text: str, *, speed: int = 2, keep_text: bool = False, is_shared: bool = False) -> None:
        with lock:
            self._needs = set(re.findall(r"^declare [^@\n]*@([\w.]+)", text, re.M)) & _symbols.keys()
            digest = hashlib.sha256(text.encode()).hexdigest() if is_shared else ""
            if digest in shared_objects:
                self._object = shared_objects[digest]
            else:
                self._object, self.optimised_text = _compiled(text, speed, keep_text)
            if is_shared:
                shared_objects[digest] = self._object
            self._link()

    def _link(self) -> None:
        context = llvm.create_context()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", context), _target(0))
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(self._object))
        self._engine.finalize_object()
        weakref.finalize(self, _free, self._engine, context).atexit = False

    def address(self, symbol: str) -> int:
        with lock:
            return self._engine.get_global_value_address(symbol)

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        return self._object, {symbol: _symbols[symbol] for symbol in self._needs}

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        self._object, self._needs = state[0], set(state[1])
        with lock:
            for symbol, provider in state[1].items():
                if symbol not in _symbols:
                    provider()
            if missing := self._needs - _symbols.keys():  # LLVM would end the process.
                raise LookupError(missing)
            self._link()


def _compiled(text: str, speed: int, keep_text: bool) -> tuple[bytes, str | None]:
    target = _target(speed)
    # A context of its own, or its constants and types would stay for the life of the process.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = llvm.get_process_triple(), str(target.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=speed)
        options.slp_vectorization = False
        passes = llvm.create_pass_builder(target, options)
        passes.getModulePassManager().run(module, passes)
        optimised = str(module)
        target = _target(speed, has_vectors=bool(re.search(r"^  %\S+ = .*<\d+ x ", optimised, re.M)))
        with _keeping_selects():
            return target.emit_object(module), optimised if keep_text else None


def _free(engine: llvm.ExecutionEngine, context: llvm.ContextRef) -> None:
    """The engine owns the module, which must go before its context."""
    engine.close()
    context.close()
