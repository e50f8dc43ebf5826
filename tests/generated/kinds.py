"""The kinds of random program, and the ways to run one."""

import contextlib
import functools
import random
import traceback
from unittest import mock

import jax

from autoloop import autojit
from autoloop.jit import cache
from autoloop.jit.running import Runner
from tests.backends.native import running
from tests.backends.native.guards import guarded
from tests.generated.judging import Verdict, judge
from tests.generated.programs import write

KINDS = ("python", "arrays", "nests")
ROUTES = ("native", "ffi", "xla")


def verdict_on(kind, route, seed):
    """The "native" route has guard pages around every buffer. "ffi" is XLA with native nests."""
    with guarded(seed) if route == "native" else contextlib.nullcontext():
        if kind == "python":
            return judge(write(random.Random(seed)), compiler(route))
        try:
            with jax.enable_x64(True):
                if route == "native":
                    (running.check_array_program if kind == "arrays" else running.check_nest)(seed)
                else:
                    running.check_lowered(kind, seed, "xla" if route == "xla" else "native")
        except Exception as error:
            return Verdict("wrong" if isinstance(error, AssertionError) else "crashed", traceback.format_exc(-4))
        return Verdict("agree")


def compiler(route):
    if route != "ffi":
        return functools.partial(autojit, backend=route)

    def compiled(function):
        return mock.patch.object(cache, "NativeRunner", Runner)(autojit(function, backend="native").__call__)

    return compiled
