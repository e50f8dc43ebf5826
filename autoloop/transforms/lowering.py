"""Hands a program to XLA, through the optimisation passes. On one CPU, its loop nests become native code."""

import functools
import warnings
from typing import Any

import jax
from jax import lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from autoloop import backends, internals, passes
from autoloop.backends import Backend
from autoloop.backends.host import is_host_call
from autoloop.backends.native import ffi, raising
from autoloop.backends.xla import callbacks, pipeline, sequential
from autoloop.backends.xla.devices import Devices
from autoloop.backends.xla.finished_rows import without_finished_rows
from autoloop.ir import Op
from autoloop.passes import Note
from autoloop.source import PROGRAM_FRAMES, room_for_frames
from autoloop.transforms import one_kernel
from autoloop.transforms.derived import has_effects
from autoloop.transforms.evaluator import Env, Evaluator
from autoloop.transforms.forms import Form
from autoloop.transforms.normal_form import read
from autoloop.transforms.tracing import settings, trace


@room_for_frames(PROGRAM_FRAMES)
def lower(ctx: Any, program: ClosedJaxpr, form: Form, backend: Backend, *args: Any) -> Any:
    platforms, devices = ctx.platforms or ctx.module_context.platforms, Devices.of(ctx)
    backend = backend if _is_for_this_cpu(ctx) else "xla"
    if backend == "native":
        with settings(program):
            if kernel := one_kernel.kernel_of(program, form, ctx.avals_in):
                return callbacks.lower_plainly(ctx, kernel, args, has_calls=False)
    program = form.expand(program)
    # A loop that is compiled as one kernel cannot hold the collectives that partitioning may add to it.
    with settings(program), passes.disabled(*(["kernels"] if devices.partitioned else [])):
        program = internals.expanded(program)
        if has_effects(program):
            program = _with_callbacks(program, devices)
        platform, notes = platforms[0] if len(platforms) == 1 else "any", list[Note]()
        optimised = optimise(program, platform, backend, notes)
        if any(note.name == "sequential" for note in notes):
            warnings.warn(f"A loop does not vectorise. {sequential.COST} `autoloop.explain` shows which.", stacklevel=1)
        return callbacks.lower_plainly(ctx, jaxpr_as_fun(optimised), args, has_calls=bool(program.effects))


def _is_for_this_cpu(ctx: Any) -> bool:
    """Not for export, and not for several devices."""
    devices, module = Devices.of(ctx), ctx.module_context
    is_portable = module.lowering_parameters.for_export or devices.partitioned or devices.manual
    return not is_portable and list(ctx.platforms or module.platforms) == ["cpu"]


def optimise(program: ClosedJaxpr, platform: str, backend: Backend, notes: list[Note] | None = None) -> ClosedJaxpr:
    form_nests = functools.partial(ffi.form_nests, notes=notes) if (backend, platform) == ("native", "cpu") else None
    return pipeline.optimise(program, platform=platform, notes=notes, _take_loops=form_nests)


def _with_callbacks(program: ClosedJaxpr, devices: Devices) -> ClosedJaxpr:
    """Replace the host calls ahead of lowering, so that the loops around them know to carry a token."""

    class Emitter(Evaluator):
        def op(self, op: Op, env: Env) -> None:
            if is_host_call(op):
                callbacks.emit(devices, False, *env.each(op.inputs), **op.attrs["equation"].params)
            else:
                super().op(op, env)

    graph = read(program)
    return trace(lambda *args: Emitter().call(graph, args).each(graph.results), program.in_avals)


def lower_host_call(ctx: Any, when: Any, *values: Any, **params: Any) -> Any:
    if ctx.avals_in[0].shape:
        when = without_finished_rows(when)
    module, is_native = ctx.module_context, _is_for_this_cpu(ctx) and backends.default() == "native"
    is_alone = params["raises"] and len(values) < raising.MOST_OPERANDS and not callbacks.follows_calls()
    if not (is_native and is_alone and ffi.is_available()):
        return callbacks.lower(ctx, when, *values, **params)

    def fail_if(*operands: Any) -> list[Any]:
        explain = functools.partial(callbacks.explained, params["fn"])
        lax.cond(operands[0].any(), lambda: raising.raising_call(explain, operands, module.add_keepalive), lambda: None)
        return []

    with jax.enable_x64(True):
        return callbacks.lower_plainly(ctx, fail_if, (when, *values), has_calls=False)
