"""Results whose size or type the data decides, and corners where NumPy differs from the obvious."""

import cmath
import itertools

import jax
import numpy as np
import pytest
import scipy.sparse
import scipy.stats

from autoloop import autojit
from tests.oracle import assert_refused, assert_same, assert_staged, difference, disagreement, observe
from tests.values.cases import INPUTS, assert_cases

CASES = {
    "powers": """
        np.power(g[5], 0.5) ## g[5] ** 0.5 ## g ** (r - 0.25) ## g[5] ** (r - 0.25) ## np.power(g[5], r - 0.25)
        np.float64(-np.inf) ** (r - 0.25) ## np.power(-np.inf, r - 0.25) ## float(g[5]) ** 0.5
    """,
    "floats against huge ints": """
        r < 10**400, -(10**400) < r, r == 10**400, float(g[1]) > 10**400, float(g[0]) < 10**400, r * 1j != 10**400
        v = r * 0 + 2.0**64; v < 2**64 + 1, v == 2**64 + 1, v == 2**64, 2**64 - 1 >= v
    """,
    "vectorize": """
        np.vectorize(lambda a, b: a - b if a > b else a * b)(A, x[:5]) ## np.vectorize(math.erf)(x[i:j])
        np.vectorize(lambda v: (v > 0, v * r))(x) ## np.vectorize(lambda v: v * 9, otypes=[int])(x)
        np.vectorize(lambda v, p: v * p[1], excluded=["p"])(n, p=y) ## np.vectorize(lambda v: v + r)(np.arange(20))
        np.vectorize(lambda v: v * 2)(r) ## np.vectorize(lambda v: 1 // v)(n)
        x[: np.vectorize(len)(["a", "bc"])[1]] ## np.vectorize(np.sum, signature="(n)->()")(np.eye(2)) * r
    """,
    "ufuncs in turn": """
        np.maximum.at(h, n, n * 100) ## np.bitwise_xor.at(N, (n % 4, n % 5), h) ## np.add.at(n, n, x)
        np.negative.at(x, n[i:j]) ## np.divide.at(A, n % 4, 2) ## np.subtract.accumulate(A, 1) ## np.lcm.reduce(n + 1)
        np.divide.reduce(x[i:j]) ## z.argmax(), z[i:j].argmin(), (z.imag * 1j).argmax(), (z + g * 0).argmin()
    """,
    "sets and bits": """
        np.unique(N[:, :2] // 2, True, True, True, axis=0)
        np.unique_counts(g) ## np.intersect1d(n, [1, 3], return_indices=True)
        np.setdiff1d(n[:4], h, True) ## np.packbits(m) ## np.packbits(N, 0, "little") ## np.unpackbits(u[:, None], 1)
    """,
    "joining": """
        np.repeat(A, n[:5], 1) ## np.insert(x, m, r) ## np.insert(x, [], [])
        np.pad(N, 1, "mean") ## np.pad(A, (0, 2), "maximum") ## np.stack([x, y], out=np.empty((2, 7)))
        np.argsort(x[0]) ## np.polynomial.polynomial.polyval(x, n) ## np.linalg.matrix_norm(T) ## np.linalg.diagonal(T)
    """,
    "errors": "np.pad(e, 1, 'edge') ## np.percentile(e, 50)",
    "systems of a size that the data decides": """
        np.linalg.solve(Q[:i, :i], g[i : 2 * i]) ## np.linalg.inv(Q[i:, i:])
        np.linalg.cholesky(P[np.ix_(m[:4], m[:4])]) ## np.linalg.lstsq(A[: i + 1, :i], x[: i + 1])
        np.polyfit(s[np.isfinite(g)], g[np.isfinite(g)], 1)
    """,
    "inverses": """
        pow(j, -1, 7), pow(-j, -i, 2**61 - 1), pow(j, i, -7), pow(j, -1, -9), pow(j, -1, 1) ## pow(i, -1, 4)
    """,
    "views with gaps": """
        v = Q.diagonal().ravel(); v += 1; v ## v = np.ascontiguousarray(z.real); v += 1; v
        v = x[::2].view(np.int64).ravel(); v += 1; v
    """,
}


@pytest.mark.parametrize("subject", CASES)
def test_as_numpy_does(subject):
    assert_cases(CASES[subject], INPUTS)


def test_repeat_makes_more_room():
    def expand(values, counts):
        return np.repeat(values, counts)

    assert len(assert_same(expand, np.arange(3.0), np.array([2, 0, 3000]))) == 3002


def test_a_strided_argument_is_copied_to_make_it_contiguous():
    def scale(a):
        packed, column = np.ascontiguousarray(a), a.reshape(-1, 1)
        packed *= 2
        a.ravel()[0] = -1
        column += 1
        return packed

    plain, compiled = np.arange(8.0), np.arange(8.0)
    assert not difference((scale(plain[::2]), plain), (autojit(scale)(compiled[::2]), compiled))


def test_division_by_an_int_beyond_floats_is_refused():
    assert_refused(lambda n: int(n[0]) / 10**400, np.arange(3), match="too large")


def test_what_a_vectorized_function_changes_is_carried():
    def layers(x):
        calls = [0]

        @np.vectorize
        def leaky(v):
            calls[0] += 1
            return v if v > 0 else v / 10

        for _ in range(20):
            x = leaky(x) - 1
        return x, calls

    assert_same(layers, np.linspace(-2, 2, 30))
    assert_staged(layers, np.linspace(-2, 2, 30))


def test_systems_of_growing_size_have_gradients():
    def fits(scale, a, b):
        total = 0.0
        for k in range(1, 3):
            total += np.linalg.lstsq(scale * a[:, :k], b)[0].sum()
        return total

    given = INPUTS["P"], INPUTS["x"][:4]
    with jax.enable_x64():
        assert np.isclose(jax.jit(jax.grad(autojit(fits)))(1.0, *given), -fits(1.0, *given))


def test_nditer_goes_in_the_order_in_memory():
    def running(a):
        total = 0.0
        for v in np.nditer(a, op_flags=["readwrite"]):
            total += v
            v[...] = total
        return [float(v) for v in np.nditer(a, order="C")]

    assert_same(running, INPUTS["F"])
    assert_staged(running, INPUTS["F"])


def test_a_failed_cast_raises_numpys_own_error():
    def halve(n):
        n /= 2

    assert isinstance(assert_same(halve, np.arange(3)), TypeError)


def test_a_ufunc_of_python_code_is_not_frozen():
    outside = np.frompyfunc(lambda v: v * 2, 1, 1)
    assert_refused(lambda r: r * outside(2), 1.5, match="frompyfunc")
    assert assert_same(lambda r: r * np.frompyfunc(lambda v: v * 2, 1, 1)(2), 1.5) == 6


GAIN = 2.0
CALLS = [0]


@np.vectorize
def leaky(v):
    CALLS[0] += 1
    return v * GAIN if v > 0 else v / 10


def test_a_vectorized_global_is_converted(monkeypatch):
    def layers(x):
        CALLS[0] = 0
        for _ in range(20):
            x = leaky(x) - 1
        return x, CALLS[0]

    x, compiled = np.linspace(-2, 2, 30), autojit(layers)
    assert_staged(layers, x)
    assert not difference(layers(x), compiled(x))
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert not difference(layers(x), compiled(x))


@pytest.mark.parametrize(
    "draw",
    [lambda: np.datetime64("now"), lambda: scipy.stats.qmc.Sobol(1).random(2), lambda: scipy.sparse.random(2, 2)],
)
def test_the_clock_and_unseeded_scipy_are_not_frozen(draw):
    assert_refused(lambda x: (x + 1, draw())[0], 1.5, match="clock|random state")


@pytest.mark.parametrize("mask", [[0, 1, 0], [1, 1, 0], [0, 0, 0]])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_insert_at_a_mask_puts_every_value_at_a_single_place(mask, count):
    assert_same(lambda a, m, v: np.insert(a, m, v), np.arange(3.0), np.array(mask, bool), np.arange(7.0, 7 + count))


EDGES = [0.0, -0.0, 1.0, 2.5, np.inf, -np.inf, np.nan]
COMPLEX_EDGES = [complex(a, b) for a in EDGES for b in EDGES]


@pytest.mark.parametrize(
    "function, firsts, seconds",
    [
        (lambda a, b: np.linspace(a, b, 4), [1j, complex(0, np.inf)], COMPLEX_EDGES),
        (lambda a, b: cmath.rect(a, b), EDGES, EDGES),
        (lambda a, b: cmath.log(a, b), [0j, 1j, -2 + 0j], [2 + 0j, 0j, 1 + 0j, 1j]),
    ],
)
def test_two_numbers_at_their_edges(function, firsts, seconds):
    compiled = autojit(function)
    for pair in itertools.product(firsts, seconds):
        assert not disagreement(observe(function, pair), observe(compiled, pair), (pair, {})), pair
