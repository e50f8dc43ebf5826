"""The declared types and shape errors of the borrowed functions, against the real ones."""

import importlib

import jax
import numpy as np
import pytest
import scipy.linalg
import scipy.special

from autoloop import autojit
from autoloop.library.arrays.borrowed import NAMES
from tests.oracle import assert_same, define, observe

MATRIX = np.array([[4, 1, 0, 1], [1, 5, 1, 0], [0, 1, 6, 2], [1, 0, 2, 7]])
ARGUMENTS = {
    "block": "[[A, A]]",
    "kron": "A, v",
    "polyfit": "v, v, 1",
    "matrix_power": "A, 2",
    "multi_dot": "[A, A, v]",
    "multigammaln": "v, 3",
    "polygamma": "1, v",
    "block_diag": "A, A",
    "cho_solve": "(A, False), v",
    "lu_solve": "(A, np.array([0, 1, 2, 3], np.int32)), v",
    **dict.fromkeys(["polyadd", "polymul", "polysub"], "v, v"),
    **dict.fromkeys(["lstsq", "solve", "solve_triangular"], "A, v"),
    **dict.fromkeys(["i0", "polyder", "polyint", "unwrap", "vander", "factorial", "toeplitz"], "v"),
}
FUNCTIONS = [(module, name) for module, names in NAMES.items() for name in names.split()]


def program(module, name):
    source = f"def f(A, v):\n    return m.{name}({ARGUMENTS.get(name, 'A')})"
    return define(source, m=importlib.import_module(module))


def outline(value):
    return type(value).__name__, [np.asarray(leaf).dtype for leaf in jax.tree.leaves(value)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("module, name", FUNCTIONS)
def test_results_have_the_real_function_s_types(module, name):
    f = program(module, name)
    for dtype in ["int16", "int64", "float32", "float64", "complex64"]:
        args = MATRIX.astype(dtype), np.arange(2, 6).astype(dtype)
        expected = observe(f, args)
        if expected.error is None and not (dtype == "complex64" and module == "scipy.special"):
            assert outline(autojit(f)(*args)) == outline(expected.value), dtype


@pytest.mark.parametrize("module, name", [each for each in FUNCTIONS if "linalg" in each[0]])
def test_bad_shapes_raise_the_real_function_s_error(module, name):
    f = program(module, name)
    for args in (MATRIX[:3] * 1.0, np.ones(3)), (MATRIX * 1.0, np.ones(3)):
        if name != "multi_dot" and isinstance(expected := observe(f, args).error, ValueError):
            assert type(observe(autojit(f), args).error) is type(expected)


@pytest.mark.parametrize("size", [2, 5, 70])
def test_lu_solve_is_never_run_on_made_up_pivots(size):
    def f(a, b):
        return scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), b)

    rng = np.random.default_rng(size)
    assert_same(f, rng.normal(size=(size, size)), rng.normal(size=size))


def test_errors_on_made_up_values_do_not_reach_the_user():
    assert_same(lambda freedom: scipy.special.multigammaln(freedom, 3), np.array([5.0, 6.0]))
