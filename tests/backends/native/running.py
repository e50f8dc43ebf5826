"""Running a JAX function as native code, and the two kinds of random program that test it."""

import functools

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from autoloop.backends.native.direct import Executable
from autoloop.transforms import call_program
from autoloop.values.array import layout_of
from tests.backends.native import array_programs
from tests.passes import test_random_programs as nests


def executable(function, args, written=0, code_at=None):
    """The first `written` results replace the first arguments."""
    closed = jax.make_jaxpr(function)(*args)
    return Executable(closed, list(map(layout_of, args)), range(written), code_at)


def natively(function, *args):
    args = list(map(np.asarray, args))
    return executable(function, args).run(args)


def assert_equal(results, expected):
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def check_array_program(seed):
    args, written = array_programs.arguments(seed), seed % 6
    before = [each.copy() for each in args]
    with np.errstate(over="ignore"):
        expected = array_programs.run(seed, array_programs.Plain(), *[each.copy() for each in args])
    function = functools.partial(array_programs.run, seed, array_programs.Traced())
    results = executable(function, args, written).run(args)
    assert_equal(results, expected)
    assert_equal(args, expected[:written] + before[written:])


def check_lowered(kind, seed, backend):
    """As a transformation would run it: by XLA, with or without native nests."""
    if kind == "arrays":
        args = array_programs.arguments(seed)
        function = functools.partial(array_programs.run, seed, array_programs.Traced())
        with np.errstate(over="ignore"):
            expected = array_programs.run(seed, array_programs.Plain(), *args)
    else:
        function, args = nests.program_and_arguments(seed)
        expected = jax.jit(function)(*args)
    closed = jax.make_jaxpr(function)(*args)
    results = jax.jit(functools.partial(call_program, closed, backend=backend))(*args)
    assert_equal(map(np.asarray, results), map(np.asarray, expected))


def check_nest(seed):
    """Its failure code becomes exits."""
    program, args = nests.program_and_arguments(seed)
    args, code_at = list(map(np.array, args)), nests.NAMES.index("code")
    before, closed = [each.copy() for each in args], jax.make_jaxpr(program)(*args)
    expected = list(map(np.array, jax.jit(jaxpr_as_fun(closed))(*before)))
    compiled = Executable(closed, ["C"] * len(args), range(seed % 6), code_at)
    if (results := compiled.run(args)) is None:
        assert_equal(args, before)
        compiled.commit(args, results := compiled.run_carefully(args))
    else:
        assert not expected[code_at]
    assert_equal(results, expected)
