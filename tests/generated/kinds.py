"""The kinds of random program, and the ways to run one."""

import contextlib
import dataclasses
import functools
import random
import traceback
from unittest import mock

import jax

from autoloop import autojit
from autoloop.jit import cache
from autoloop.jit import function as jit
from autoloop.jit import program as tracing
from autoloop.jit.running import Runner
from autoloop.tracing.context import Trace
from tests.backends.native import running
from tests.backends.native.guards import guarded
from tests.generated import (
    containers,
    derivatives,
    draws,
    functions,
    histories,
    lookups,
    scalars,
    sizes,
    structures,
    texts,
)
from tests.generated.judging import Verdict, judge
from tests.generated.programs import write
from tests.oracle import for_any_size

GRAMMARS = {
    "structures": structures.GRAMMAR,
    "scalars": scalars.GRAMMAR,
    "sizes": sizes.GRAMMAR,
    "histories": histories.GRAMMAR,
}
OF_NATIVE_CODE = {  # XLA lacks these, or is slow.
    "containers": containers.GRAMMAR,
    "lookups": lookups.GRAMMAR,
    "draws": draws.GRAMMAR,
    "functions": functions.GRAMMAR,
    "texts": texts.GRAMMAR,
}
KINDS = ("python", *GRAMMARS, *OF_NATIVE_CODE, "arrays", "nests", "derivatives")
ROUTES = ("native", "open", "ffi", "xla")


def program_of(kind, seed):
    """The kind "python" takes the grammars in turn. None for the kinds that have no grammar."""
    grammar = (
        list(GRAMMARS.values())[seed % len(GRAMMARS)] if kind == "python" else (GRAMMARS | OF_NATIVE_CODE).get(kind)
    )
    return grammar and write(random.Random(seed), grammar)


def judge_on(route, program):
    is_native = route in ("native", "open")
    if not is_native and program.grammar is scalars.GRAMMAR:
        program = dataclasses.replace(program, grammar=scalars.WITHOUT_SUBNORMALS)  # XLA flushes them to zero.
    return judge(program, compiler(route), rounds_as_numpy=is_native)


def verdict_on(kind, route, seed):
    """The "native" route has guard pages, and so has "open", which leaves every size open. "ffi" is XLA with nests."""
    with guarded(seed) if route in ("native", "open") else contextlib.nullcontext():
        if program := program_of(kind, seed):
            return judge_on(route, program)
        try:
            with jax.enable_x64(True):
                if kind == "derivatives":
                    derivatives.check(seed, "xla" if route == "xla" else "native")
                elif route in ("native", "open"):
                    (running.check_array_program if kind == "arrays" else running.check_nest)(seed)
                else:
                    running.check_lowered(kind, seed, "xla" if route == "xla" else "native")
        except Exception as error:
            return Verdict("wrong" if isinstance(error, AssertionError) else "crashed", traceback.format_exc(-4))
        return Verdict("agree")


def _padding_trace(decisions, **options):
    return Trace(decisions, **{**options, "native": False})


def compiler(route):
    if route == "open":
        return for_any_size
    if route != "ffi":
        return functools.partial(autojit, backend=route)

    def compiled(function):
        call = mock.patch.object(cache, "NativeRunner", Runner)(autojit(function, backend="native").__call__)
        call = mock.patch.object(cache.Cache, "_for_any_size", lambda *args: None)(call)
        return mock.patch.object(tracing, "Trace", _padding_trace)(
            mock.patch.object(jit, "LONG_CONTAINERS", None)(call)
        )

    return compiled
