"""Loop nests as native code inside a program that XLA runs."""

import ctypes
import functools
import hashlib
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr

from autoloop.backends.native import machine, runtime, scratch
from autoloop.backends.native.direct import BYTES_PER_CYCLE, MAX_COPIED_BYTES
from autoloop.backends.native.emit.calls import array_at
from autoloop.backends.native.emit.rules import native_rule, obstacle
from autoloop.backends.native.kernel import Kernel, Signature
from autoloop.backends.native.passes import pipeline
from autoloop.backends.native.passes.exits import is_failure_code
from autoloop.backends.native.passes.random_keys import as_data, expand_keys, from_data
from autoloop.backends.native.passes.sharing import is_large_product
from autoloop.ir import LOOPS, Block, Op, Value, copy_block, copy_op, operands, printer, substitute, walk
from autoloop.ir.builder import Builder
from autoloop.ir.reader import aval, trace
from autoloop.passes import Note, disabled, skipped
from autoloop.passes.cost import cost
from autoloop.passes.pipeline import precision

RESCUE = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_void_p)
KNOWN_VERSIONS = {(0, minor) for minor in range(3, 7)}

# By the name of their target. XLA cannot unregister one, nor tell when its last executable is gone, so they stay.
_nests: dict[str, "_Nest"] = {}


@functools.cache
def is_available() -> bool:
    header = Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h")
    text = header.read_text(encoding="utf-8") if header.exists() else ""
    version = tuple(map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", text)))
    if version not in KNOWN_VERSIONS:
        warnings.warn(
            f"autoloop does not know how JAX {jax.__version__} calls native code, so loops on JAX arrays and under "
            "transformations run on XLA, which is slower. Upgrade autoloop.",
            stacklevel=1,
        )
        return False
    runtime.link_ffi(version[1])
    return True


def form_nests(block: Block, notes: list[Note] | None, depth: int = 0) -> None:
    """Replace each outermost loop that needs neither Python nor XLA's matrix products by a call of native code."""
    out, mapping = Builder(), dict[Value, Value]()
    for op in block.ops:
        substitute(Block([], [op], []), mapping)
        if op.name in LOOPS and op.outputs and (results := _call(op, depth, out, notes)) is not None:
            mapping.update(zip(op.outputs, results))
            continue
        for inner in op.blocks:
            form_nests(inner, notes, depth + (op.name in LOOPS))
        out.push(op)
    block.ops, block.results = out.ops, [mapping.get(value, value) for value in block.results]


def as_one_kernel(quick: ClosedJaxpr, careful: Callable[[], ClosedJaxpr]) -> Callable[..., list[Any]] | None:
    """The last result is a failure code, and is dropped. `careful` is made only if a check fails or a tape is full."""
    with jax.enable_x64(True):
        block = pipeline.read(quick)
        if not (_suits(block) and is_available()):
            return None
        nest = _Nest(block, [len(block.results) - 1], {}, lambda: pipeline.read(careful()))
    call = nest.shared().call
    return lambda *args: call(*args)[:-1]


def _suits(block: Block) -> bool:
    if obstacle(block):
        return False
    return all(op.name == "scan" or (native_rule(op) and not is_large_product(op)) for op in walk(block.ops))


def _alone(loop: Op) -> tuple[Block, list[Value]]:
    """The loop as a program, and its arguments. An array that is quick to make is made there, and not passed."""
    ops: list[Op] = []
    arguments: list[Value] = []
    mapping: dict[Value, Value] = {}

    def take(value: Value) -> None:
        if value in mapping or value.constant is not None:
            return
        if maker := value.made_by("broadcast", "iota"):
            for each in maker.inputs:
                take(each)
            ops.append(copy_op(maker, mapping))
        else:
            arguments.append(value)
            mapping[value] = value.like()

    for value in operands(loop):
        take(value)
    params = [mapping[value] for value in arguments]
    ops.append(copy_op(loop, mapping))
    return Block(params, ops, list(ops[-1].outputs)), arguments


def _call(loop: Op, depth: int, out: Builder, notes: list[Note] | None) -> Sequence[Value] | None:
    block, arguments = _alone(loop)
    inits = block.ops[-1].inits
    expand_keys(block)
    if not (_suits(block) and is_available()):
        return None
    # After an exit the nest starts over, so it has to work on copies. A small update of a large array would not pay.
    carried = sum(value.nbytes for value in inits)
    may_copy = carried <= MAX_COPIED_BYTES or (depth == 0 and carried <= BYTES_PER_CYCLE * cost([loop]))
    codes = [k for k, value in enumerate(block.results) if may_copy and is_failure_code(value, block)]
    arrays = {value: k for k, value in enumerate(inits) if value.size > 1 and value in block.params}
    updated = {k: block.params.index(value) for value, k in arrays.items()}
    nest = _Nest(block, codes, updated, lambda: copy_block(block, {})).shared()
    if notes is not None:
        notes += [*nest.notes, *nest.kernel.notes()]
    first = len(out.ops)
    results = trace(out, nest.call, *(as_data(out, each) for each in arguments))
    results = [from_data(out, *pair) for pair in zip(results, loop.outputs)]
    for op in out.ops[first:]:
        op.source = loop.source
    return results


def handler_text(rescue: Any, count: int) -> str:
    """For a module with a `kernel` that takes at most `count` buffers."""
    return f"""
        declare ptr @autoloop.handle(ptr, ptr, ptr, i64)
        define ptr @handler(ptr %frame) {{
          %rescue = inttoptr i64 {ctypes.cast(rescue, ctypes.c_void_p).value} to ptr
          %error = call ptr @autoloop.handle(ptr %frame, ptr @kernel, ptr %rescue, i64 {count})
          ret ptr %error
        }}"""


def register(name: str, code: machine.Code) -> None:
    handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(code.address("handler"))
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")


class _Nest:
    """The results at `codes` look like failure codes. If they are not, an exit only costs time."""

    def __init__(
        self, block: Block, codes: Sequence[int], updated: dict[int, int], careful: Callable[[], Block]
    ) -> None:
        self.block, self.skipped, self._careful_block = block, skipped(), careful
        self.notes: list[Note] = []
        quick = copy_block(block, {})
        pipeline.optimise(quick, codes, self.notes)
        may_leave = any(op.name == "exit" for op in walk(quick.ops))
        self.signature = Signature(["C"] * len(block.params), {} if may_leave else updated, runtime.thread_count())
        self.kernel = Kernel(quick, self.signature)
        # The persistent cache keys a program by this name.
        digest = hashlib.sha256((self.kernel.text + printer.text(block)).encode())
        for value in dict.fromkeys([*block.results, *(value for op in walk(block.ops) for value in operands(op))]):
            if value.data is not None:
                digest.update(np.asarray(value.data).tobytes())
        self.name = "autoloop_" + digest.hexdigest()[:32]

    def shared(self) -> "_Nest":
        """The registered nest that is equal to this."""
        with machine.lock:
            if self.name not in _nests:
                self._rescue = RESCUE(self._run_carefully)
                count = len(self.block.params) + len(self.kernel.constants) + len(self.block.results) + 1
                self._code = self.kernel.compiled(handler_text(self._rescue, count))
                register(self.name, self._code)
            return _nests.setdefault(self.name, self)

    def call(self, *arguments: Any) -> list[Any]:
        updated, results = self.signature.updated, self.block.results
        order = [*(k for k in range(len(results)) if k not in updated), None, *updated]
        memory = jax.ShapeDtypeStruct([self.kernel.scratch_bytes], np.uint8)
        outputs = jax.ffi.ffi_call(
            self.name,
            [memory if k is None else aval(results[k]) for k in order],
            input_output_aliases={position: order.index(k) for k, position in updated.items()},
        )(*arguments, *self.kernel.constants)
        return [outputs[order.index(k)] for k in range(len(results))]

    @functools.cached_property
    def _careful(self) -> Kernel:
        block = self._careful_block()
        with precision(block), disabled(*self.skipped):
            pipeline.optimise(block, [], [])
        return Kernel(block, self.signature)

    def _run_carefully(self, table: int) -> int:
        params, results, careful = self.block.params, self.block.results, self._careful
        addresses = (ctypes.c_void_p * (len(params) + len(self.kernel.constants) + len(results))).from_address(table)
        given = map(array_at, addresses, params)
        outputs = map(array_at, addresses[len(addresses) - len(results) :], results)
        memory = scratch.take(careful.scratch_bytes)
        buffers = [*given, *careful.constants, *outputs, memory]
        return int(not runtime.entry()(careful.address, buffers, careful.callbacks))
