"""Library functions give their own library's answer, where JAX's function of the same name gives another."""

import math

import jax
import numpy as np
import pytest
import scipy.linalg
import scipy.special

from autoloop import AutoloopError, autojit
from tests.oracle import assert_same, assert_staged, define, observe

RANDOM = np.random.default_rng(0)
SQUARE = RANDOM.normal(size=(4, 4))
POSITIVE = SQUARE @ SQUARE.T + np.eye(4)
WITH_NAN = np.where(np.eye(4, k=-1), np.nan, POSITIVE)
MODULES = {"math": math, "linalg": scipy.linalg, "special": scipy.special}


@pytest.fixture(params=["native", "xla"])
def either_backend(request, monkeypatch):
    monkeypatch.setenv("AUTOLOOP_BACKEND", request.param)


@pytest.mark.parametrize(
    ("expression", "a"),
    [
        ("linalg.expm(a * 3600)", np.array([[-2e3, 2e3], [1.0, -1.0]])),
        ("linalg.solve(a, a[0], assume_a='sym')", SQUARE),
        ("linalg.solve(a, a[0], lower=True, assume_a='her')", np.tril(SQUARE * 1j, -1) + SQUARE),
        ("linalg.lu_solve(linalg.lu_factor(a), a[1])", SQUARE),
        ("np.linalg.matrix_rank(a, rtol=0.05)", np.diag([100.0, 10.0, 1.0])),
        ("np.linalg.matrix_rank(a, 5.0)", np.diag([100.0, 10.0, 1.0])),
        ("np.linalg.matrix_rank(a)", WITH_NAN),
        ("np.linalg.pinv(a)", np.diag([1.0, 3e-15])),
        ("np.linalg.pinv(a)", WITH_NAN),
        ("np.linalg.pinv(a, hermitian=True)", SQUARE),
        ("np.linalg.svd(a, compute_uv=False)", WITH_NAN),
        ("np.linalg.inv(a)", np.ones((3, 3))),
        ("np.linalg.cholesky(a)", -POSITIVE),
        ("np.linalg.lstsq(a, a[:, 0] + 1)[:3]", SQUARE[:, :2]),
        ("np.linalg.lstsq(a, a[:, 0] + 1)[:3]", SQUARE),
        ("np.linalg.det(a) * 1e6", SQUARE[:3, :3] * 1e-3 + 1e2),
        ("np.polymul(a, a[::-1])", np.array([0.0, 1.0, 2.0])),
        ("np.polymul(a, [1, 2])", np.zeros(3)),
        ("np.polyadd(np.polymul(a, a), a)", np.array([3, 1, 2])),
        ("special.betaln(a, a[::-1])", np.array([8.0, 10.0, 1e9, 0.5, 4.0, 5.0])),
        ("special.beta(a, a[::-1])", np.array([8.0, 10.0, 40.0, 0.5, 4.0, 5.0])),
        ("special.factorial(a).astype(int)", np.arange(-1, 20)),
        ("[int(math.gamma(n + 1)) for n in a]", np.arange(1, 20)),
        ("[math.hypot(3 * n, 4 * n, 12 * n) == 13 * n for n in a]", np.arange(1, 200)),
        ("np.hypot(a, a[::-1])", np.array([1e300, 3e-300, np.inf, np.nan, 4e-300, 1e300])),
        ("np.sqrt(-(a + 0j)), np.log(-(a + 0j)), np.arctan(-(a * 1j))", np.array([4.0, 9.0])),
        ("np.gradient(a, np.arange(5.0))", np.array([1.0, 2.0, np.nan, 4.0, 5.0])),
        ("np.quantile(a, [0, 1])", np.array([3, 1, 7])),
        ("np.insert(a, slice(0, 4, 2), -1.0)", np.arange(4.0)),
    ],
)
def test_both_back_ends_agree_with_the_library(expression, a, either_backend):
    assert_same(define(f"def f(a): return {expression}", **MODULES), a)


@pytest.mark.parametrize(
    "expression",
    [
        *(f"np.linalg.{name}(a)" for name in "inv det slogdet cholesky eigh eigvalsh svd svdvals qr pinv".split()),  # noqa: SIM905
        "np.linalg.cholesky(a, upper=True)",
        "np.linalg.eigh(a, 'U')",
        "np.linalg.svd(a[..., :3], full_matrices=False)",
        "np.linalg.solve(a, a[..., :2])",
        "np.linalg.solve(a, a.reshape(-1, 4)[0])",
    ],
)
@pytest.mark.parametrize("a", [POSITIVE, POSITIVE.astype(np.float32), np.stack([POSITIVE, POSITIVE + 1]) + 0j])
def test_native_code_gives_numpys_own_bits(expression, a):
    function = define(f"def f(a): return {expression}")
    for expected, actual in zip(*map(jax.tree.leaves, (function(a), autojit(function)(a))), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def filtered(matrices, x):
    for a in matrices:
        x = np.linalg.solve(a, x) + scipy.linalg.cho_solve(scipy.linalg.cho_factor(a), x)
    return x


def test_calls_in_a_loop_and_the_librarys_own_message():
    matrices = np.stack([POSITIVE] * 50)
    assert_staged(filtered, matrices, SQUARE[0])
    assert_same(filtered, matrices, SQUARE[0])
    matrices[20, 2, 2] = -1
    assert str(assert_same(filtered, matrices, SQUARE[0])) == str(observe(filtered, (matrices, SQUARE[0])).error)


@pytest.mark.parametrize("rows", [1, 5, 70])
@pytest.mark.parametrize("options", ["", "lower=True", "trans='C'", "trans=1, lower=True, unit_diagonal=True"])
def test_triangular_systems(rows, options):
    a = RANDOM.normal(size=(rows, rows)) * (0.1 + 0.1j) + np.eye(rows)
    source = f"def f(a): return linalg.solve_triangular(a, a.T[:, :3], {options}), linalg.cho_solve((a, True), a[0])"
    assert_same(define(source, **MODULES), a)


def rank_or_nothing(a):
    try:
        return np.linalg.matrix_rank(a)
    except np.linalg.LinAlgError:
        return 0


def test_a_handler_catches_a_rare_error(either_backend):
    assert_same(rank_or_nothing, POSITIVE)
    assert_same(rank_or_nothing, WITH_NAN)


def solves_after_a_bad_index(a, pivots, at):
    print("start")
    return scipy.linalg.lu_solve((a, pivots + pivots[at] * 10**6), a[0])


def test_no_library_runs_on_what_follows_a_failed_check():
    assert isinstance(assert_same(solves_after_a_bad_index, POSITIVE, np.arange(4, dtype=np.int32), 9), IndexError)


def test_a_program_that_falls_back_to_xla_runs_the_twin():
    assert_same(lambda a, h: (np.linalg.inv(a), scipy.special.gamma(a[0]), h * 2), POSITIVE, np.ones(2, np.float16))


def test_leading_zeros_are_refused_under_a_transformation():
    square = jax.jit(autojit(lambda p: np.polymul(p, p)))
    np.testing.assert_array_equal(square(np.array([1.0, 2.0])), [1, 4, 4])
    with pytest.raises((AutoloopError, jax.errors.JaxRuntimeError), match="np.convolve"):
        jax.block_until_ready(square(np.array([0.0, 2.0])))


def test_slopes_of_the_mended_functions():
    def mended(x):
        return math.gamma(x) + math.hypot(x, 4) + scipy.special.betaln(x, 20.0) + np.linalg.det(SQUARE + x)

    with jax.enable_x64(True):
        slope = jax.grad(autojit(mended))(3.0)
    np.testing.assert_allclose(slope, (mended(3 + 1e-6) - mended(3 - 1e-6)) / 2e-6, 1e-6)


@pytest.mark.parametrize("rows", [3, 4])
@pytest.mark.parametrize("diagonal", [9.0, -9.0, np.nan])
@pytest.mark.parametrize(
    "call", ["solve(part, m[0, :k])", "cholesky(part)", "inv(part)", "det(part)", "eigvalsh(part)"]
)
def test_lapack_on_a_window_gives_numpys_answer_or_error(call, diagonal, rows):
    f = define(f"""
        def f(m, rows):
            sums = np.zeros(5)
            for k in range(5):
                part = m[: min(k, rows), :k]
                sums[k] = np.sum(np.linalg.{call})
            return sums
    """)
    assert_same(f, np.random.default_rng(0).random((6, 6)) + diagonal * np.eye(6), rows)
