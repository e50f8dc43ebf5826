"""The primitive that calls a program, and its rule for each of JAX's transformations."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Primitive, Var
from jax.interpreters import ad, batching, mlir, partial_eval

from autoloop import backends, internals, passes
from autoloop.backends import Backend
from autoloop.backends.host import host_p
from autoloop.transforms import collectives, derived, lowering, normal_form, one_kernel, sharding
from autoloop.transforms.derived import merge, negate
from autoloop.transforms.forms import Form, Jvp, Plain, Rows, Tangent, Vjp
from autoloop.transforms.sharding import Axes
from autoloop.transforms.tracing import Mask, cached, plain, precision


class Site(NamedTuple):
    """Where a program runs: on which back end, and along which axes of `shard_map` every operand varies."""

    backend: Backend
    axes: Axes = frozenset()


# Parameters: the `program`, the `form` to take of it, and its `site`.
program_p = Primitive("autoloop")
program_p.multiple_results = True
internals.keep_whole(program_p)


def call_program(program: ClosedJaxpr, *args: Any, backend: Backend | None = None) -> list[jax.Array]:
    """Apply a program that was traced on plain shapes and dtypes, under whatever transformations are active."""
    if any(isinstance(const, jax.core.Tracer) for const in program.consts):
        program, args = derived.closure_free(program.jaxpr), (*program.consts, *args)
    backend = backend or backends.default()
    with precision(program):
        avals = list(map(jax.typeof, args))
        manual = frozenset(jax.sharding.get_abstract_mesh().manual_axes)
        if collectives.has_collectives(program, manual) and sharding.are_checked(manual):
            return _call_with_collectives(program, args, avals, Site(backend, manual))
        if sharding.varying([*avals, *program.out_avals]):
            return _call_varying(program, args, avals, backend)
    return _bind(program, Plain(), Site(backend), args)


def call_traced(program: ClosedJaxpr) -> list[Any]:
    """Call a program that has no parameters. What it closed over becomes its arguments."""
    return call_program(passes.simplify(derived.closure_free(program.jaxpr)), *program.consts)


def _call_with_collectives(program: ClosedJaxpr, args: Sequence[Any], avals: Sequence[Any], site: Site) -> list[Any]:
    """Every device runs all of it, and a result that they share is then given that type."""
    values = _bind(program, Plain(), site, [sharding.vary(arg, site.axes) for arg in args])
    varies = {
        axis: collectives.varies(program, axis, tuple(axis in sharding.varying([aval]) for aval in avals))
        for axis in site.axes
    }
    return [
        collectives.as_alike(value, frozenset(axis for axis in site.axes if not varies[axis][k]))
        for k, value in enumerate(values)
    ]


def _call_varying(program: ClosedJaxpr, args: Sequence[Any], avals: Sequence[Any], backend: Backend) -> list[jax.Array]:
    """Inside `shard_map`, make one call for each set of axes along which results vary."""
    every = sharding.varying([*avals, *program.out_avals])
    kinds = [sharding.varying([aval]) for aval in program.out_avals]
    for axis in every:
        reached = derived.affected(program, tuple(axis in sharding.varying([aval]) for aval in avals))
        kinds = [kind | {axis} if bit else kind for kind, bit in zip(kinds, reached)]
    results: list[Any] = [None] * len(kinds)
    for axes in dict.fromkeys([every, *kinds]):
        inputs = tuple(sharding.varying([aval]) <= axes for aval in avals)
        outputs = tuple(kind == axes for kind in kinds)
        piece = program if all(inputs + outputs) else derived.part(program, inputs, outputs, axes == every)
        values = _bind(
            piece, Plain(), Site(backend, axes), [sharding.vary(arg, axes) for arg in compress(args, inputs)]
        )
        results = merge(outputs, values, list(compress(results, negate(outputs))))
    return results


def _bind(program: ClosedJaxpr, form: Form, site: Site, args: Sequence[Any]) -> list[Any]:
    with precision(program):
        return program_p.bind(*args, program=program, form=form, site=site)


def _is_silent(form: Form) -> bool:
    return _is_silent(form.inner) if isinstance(form, Rows) else isinstance(form, Tangent | Vjp)


def _is_on_cpu(site: Site) -> bool:
    """A guess, since the device is chosen later. If it is wrong, the forms that follow from it only cost more."""
    return site == Site("native") and jax.default_backend() == "cpu"


def _effects(program: ClosedJaxpr, form: Form) -> Any:
    return (derived.silent(program) if _is_silent(form) else program).effects


@program_p.def_effectful_abstract_eval
def _abstract(*avals: Any, program: ClosedJaxpr, form: Form, site: Site) -> tuple[list[Any], Any]:
    return sharding.result_avals(form.results(program), avals, site.axes), _effects(program, form)


@cached
def _compiled(program: ClosedJaxpr, form: Form, site: Site) -> Callable[..., list[Any]]:
    twin = ClosedJaxpr(program.jaxpr, program.consts)  # the cache would keep `program` itself alive for ever
    return jax.jit(lambda *args: _bind(twin, form, site, args))


@program_p.def_impl
def _run(*args: Any, program: ClosedJaxpr, form: Form, site: Site) -> list[Any]:
    # Under each of these settings `jit` would call its function eagerly, which leads back here.
    with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False), precision(program):
        return _compiled(program, form, site)(*args)


def _lower(ctx: Any, *args: Any, program: ClosedJaxpr, form: Form, site: Site) -> Any:
    return lowering.lower(ctx, program, form, site.backend, *args)


def _jvp(
    primals: Sequence[Any], tangents: Sequence[Any], *, program: ClosedJaxpr, form: Form, site: Site
) -> tuple[list[Any], list[Any]]:
    if isinstance(form, Rows) and jax.device_count() == 1:
        program = one_kernel.row_by_row(program, form, tuple(plain(jax.typeof(x)) for x in primals))
    else:
        program = form.expand(program)
    moving = tuple(type(t) is not ad.Zero and jax.typeof(t).dtype != jax.dtypes.float0 for t in tangents)
    count, perturbed = len(program.out_avals), derived.perturbed(program, moving)
    if any(perturbed):
        outs = _bind(program, Jvp(moving), site, [*primals, *compress(tangents, moving)])
    else:
        outs = _bind(program, Plain(form.has_tangents), site, primals)
    types = [jax.typeof(out).to_tangent_aval() for out in outs[:count]]
    moved = list(map(sharding.shard_like, outs[count:], compress(types, perturbed)))
    return outs[:count], merge(perturbed, moved, list(map(ad.Zero, compress(types, negate(perturbed)))))


def _is_linearisation(form: Form, unknown: Mask) -> bool:
    return isinstance(form, Jvp) and not any(unknown[: len(form.moving)])


def _split(program: ClosedJaxpr, unknown: Mask) -> tuple[ClosedJaxpr, ClosedJaxpr, Mask]:
    """The part that the known arguments determine, the rest from all arguments, and which results the rest gives."""
    late, late_effects = derived.affected(program, unknown), derived.effects_affected(program, unknown)
    first = derived.part(program, negate(unknown), negate(late), not late_effects)
    return first, derived.part(program, (True,) * len(unknown), late, late_effects), late


def _partial_eval(trace: Any, *tracers: Any, program: ClosedJaxpr, form: Form, site: Site) -> list[Any]:
    def stage(program: ClosedJaxpr, form: Form, args: Sequence[Any]) -> list[Any]:
        with precision(program):
            return trace.default_process_primitive(program_p, args, {"program": program, "form": form, "site": site})

    unknown = tuple(not tracer.is_known() for tracer in tracers)
    if not any(unknown) or not form.has_tangents:
        return stage(program, form, tracers)
    known = [tracer.pval.get_known() for tracer in compress(tracers, negate(unknown))]
    if isinstance(form, Jvp) and _is_linearisation(form, unknown):
        n_args, n_results = len(form.moving), len(program.out_avals)
        taped = not (_is_on_cpu(site) and derived.has_nests(program, form.moving))
        outs = _bind(derived.forward(program, form.moving) if taped else program, Plain(), site, known[:n_args])
        operands = [*tracers[:n_args], *outs[n_results:], *tracers[n_args:]]
        return [*outs[:n_results], *stage(program, Tangent(form.moving, taped), operands)]
    first, rest, late = _split(form.expand(program), unknown)
    early = _bind(first, Plain(True), site, known)
    return merge(late, stage(rest, Plain(True), tracers), early)


def _recompute(saveable: Any, unknown_in: Sequence[bool], available: Sequence[bool], eqn: JaxprEqn) -> tuple[Any, ...]:
    """Under `jax.checkpoint`: the equation of the forward pass, and the one that repeats it without effects."""
    program, form, unknown = eqn.params["program"], eqn.params["form"], tuple(unknown_in)
    saved = [atom for atom, there in zip(eqn.invars, available) if isinstance(atom, Var) and not there]
    first, late, again = None, (True,) * len(eqn.outvars), eqn
    if not any(unknown):
        first, late = eqn, negate(late)
    elif _is_linearisation(form, unknown):
        count = len(program.out_avals)
        late = tuple(slot >= count for slot in range(len(late)))
        first = _rebuild(eqn, program, Plain(), eqn.invars[: len(form.moving)], eqn.outvars[:count])
    elif form.has_tangents and not derived.effects_affected(form.expand(program), unknown):
        early, _, late = _split(form.expand(program), unknown)
        known = list(compress(eqn.invars, negate(unknown)))
        first = _rebuild(eqn, early, Plain(True), known, list(compress(eqn.outvars, negate(late))))
    if first is not None and not _is_silent(form):
        again = _rebuild(eqn, derived.silent(program), form, eqn.invars, eqn.outvars)
    return first, again, list(late), [True] * len(late), saved


def _rebuild(eqn: JaxprEqn, program: ClosedJaxpr, form: Form, invars: list[Any], outvars: list[Any]) -> JaxprEqn:
    params = {**eqn.params, "program": program, "form": form}
    return eqn.replace(invars=invars, outvars=outvars, params=params, effects=_effects(program, form))


def _transpose(cotangents: Sequence[Any], *args: Any, program: ClosedJaxpr, form: Form, site: Site) -> list[Any]:
    linear = tuple(map(ad.is_undefined_primal, args))
    present = [type(ct) is not ad.Zero and jax.typeof(ct).dtype != jax.dtypes.float0 for ct in cotangents]
    if not any(present):
        return [None] * len(args)
    given = list(compress(cotangents, present))
    if isinstance(form, Tangent) and not any(linear[: (fixed := len(args) - sum(form.moving))]):
        results = tuple(merge(derived.perturbed(program, form.moving), present, [False] * len(program.out_avals)))
        if form.taped:
            outs = _bind(derived.backward(program, form.moving, results), Plain(), site, [*args[:fixed], *given])
        else:
            outs = _bind(program, Vjp(form.moving, results), site, [*args[:fixed], *given])
        outs = list(compress(outs, linear[fixed:]))
    else:
        backward = derived.transposed(form.expand(program), linear, tuple(present))
        outs = _bind(backward, Plain(), site, [*compress(args, negate(linear)), *given])
    outs = [sharding.shard_like(out, arg.aval) for out, arg in zip(outs, compress(args, linear))]
    return merge(linear, outs, [None] * len(args))


def _batch(
    axis: Any, args: Sequence[Any], dims: Sequence[int | None], *, program: ClosedJaxpr, form: Form, site: Site
) -> tuple[list[Any], list[int | None]]:
    mapped = tuple(dim is not None for dim in dims)
    if not any(mapped) and not _effects(program, form):
        outs = _bind(program, form, site, args)
        return outs, [None] * len(outs)
    # A NumPy array may come in 64 bits, which JAX would narrow only if the program had none of its own.
    typed = [x.astype(aval.dtype) if isinstance(x, np.ndarray) else x for x, aval in zip(args, program.in_avals)]
    args = [*typed, *args[len(typed) :]]
    with precision(program):
        args = [arg if dim is None else jnp.moveaxis(arg, dim, 0) for arg, dim in zip(args, dims)]
    if _is_on_cpu(site) and axis.size > 0 and (varying := _varying_by_rows(program, form, mapped)):
        form = Rows(form, mapped, varying, axis.size)
    else:
        named = any(getattr(effect, "name", None) == axis.name for effect in program.effects)
        name = axis.name if named else derived.ANONYMOUS
        (program, varying), form = (
            derived.batched(form.expand(program), mapped, axis.size, name),
            Plain(form.has_tangents),
        )
    return _bind(program, form, site, args), [0 if bit else None for bit in varying]


def _varying_by_rows(program: ClosedJaxpr, form: Form, mapped: Mask) -> Mask | None:
    if isinstance(form, Vjp) and not _effects(program, form):
        return (True,) * sum(form.moving)
    if isinstance(form, Rows):
        return _varying_by_rows(program, form.inner, mapped)
    return None if isinstance(form, Tangent) else derived.varying_by_rows(form.expand(program), mapped)


def _drop_unused(used: Sequence[bool], *rest: Any) -> tuple[list[bool], JaxprEqn | None]:
    eqn = rest[-1]  # what comes before it depends on the version of JAX
    program, form = eqn.params["program"], eqn.params["form"]
    if not any(used) and (_is_silent(form) or not derived.has_effects(program)):
        return [False] * len(eqn.invars), None
    # On an explicit mesh the types of the results follow from all the operands.
    is_plain = isinstance(form.inner if isinstance(form, Rows) else form, Plain)
    if all(used) or not is_plain or any(any(atom.aval.sharding.spec) for atom in eqn.invars):
        return [True] * len(eqn.invars), eqn
    program, inputs = derived.pruned(program, tuple(used))
    if isinstance(form, Rows):
        form = Rows(form.inner, tuple(compress(form.mapped, inputs)), tuple(compress(form.varying, used)), form.size)
    invars, outvars = list(compress(eqn.invars, inputs)), list(compress(eqn.outvars, used))
    return list(inputs), _rebuild(eqn, program, form, invars, outvars)


normal_form.callees[program_p] = lambda program, form, site: form.expand(program)
mlir.register_lowering(program_p, _lower, cacheable=False)
mlir.register_lowering(host_p, lowering.lower_host_call, cacheable=False)
ad.primitive_jvps[program_p] = _jvp
ad.primitive_transposes[program_p] = _transpose
batching.fancy_primitive_batchers[program_p] = _batch
partial_eval.custom_partial_eval_rules[program_p] = _partial_eval
partial_eval.partial_eval_jaxpr_custom_rules[program_p] = _recompute
partial_eval.dce_rules[program_p] = _drop_unused
