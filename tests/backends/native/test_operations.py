"""Each operation against NumPy, or against XLA where NumPy has none, between guard pages."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.backends.native.guards import guarded
from tests.backends.native.running import natively

rng = np.random.default_rng(0)
INTEGERS = [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64]


@pytest.fixture(autouse=True, params=[0, 3], ids=["alone", "shared"])
def guard(request):
    with guarded(request.param), np.errstate(all="ignore"):
        yield


def edges(dtype):
    if np.dtype(dtype).kind in "iu":
        info = np.iinfo(dtype)
        return np.array([0, 1, 2, 7, 64, 65, info.max, info.max - 1, info.min], dtype).tolist() + [-1] * (info.min < 0)
    info = np.finfo(dtype)
    sizes = [0.0, info.smallest_subnormal, info.tiny, 0.1, 0.5, 1.0, 2.5, 3.0, 1e10, info.max, np.inf]
    return [np.nan, *sizes, *(-size for size in sizes)]


def pairs(dtype):
    return np.array(list(itertools.product(edges(dtype), repeat=2)), dtype).T.copy()


def assert_same_bits(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)
    if got.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(got) & (got == 0), np.signbit(expected) & (got == 0))


def assert_like_numpy(function, *args):
    for got, expected in zip(natively(lambda *args: function(jnp, *args), *args), function(np, *args), strict=True):
        assert_same_bits(got, np.asarray(expected))


def assert_like_xla(function, *args):
    for got, expected in zip(natively(function, *args), jax.jit(function)(*args), strict=True):
        np.testing.assert_array_equal(got, np.asarray(expected), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arithmetic_rounds_once_and_keeps_special_values(dtype):
    def function(xp, x, y):
        rounded = [xp.floor(x), xp.ceil(x), xp.rint(x), xp.abs(x), -x, xp.sqrt(x), xp.fmod(x, y), xp.nextafter(x, y)]
        return [x + y, x - y, x * y, x / y, x * y + x, x * (x > 0).astype(dtype), x < y, x != y, xp.isnan(x), *rounded]

    assert_like_numpy(function, *pairs(dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_no_integer_operation_traps(dtype):
    names = "add sub mul div rem max min shift_left shift_right_logical shift_right_arithmetic lt ge bitwise_xor"

    def function(x, y):
        return [getattr(lax, name)(x, y) for name in names.split()] + [lax.clz(x), lax.population_count(x), -x]

    assert_like_xla(function, *pairs(dtype))


def test_a_float_that_fits_no_integer_saturates():
    x = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, -0.9, 127.9, 2.0**63, 2.0**31, -129.0])
    assert_like_xla(lambda x: [lax.convert_element_type(x, dtype) for dtype in INTEGERS], x)


@pytest.mark.parametrize("size", [1, 3, 17, 4096, 70_001])
def test_an_extreme_keeps_nan_wherever_it_is(size):
    def function(xp, x):
        return [x.max(), x.min(), x.argmax(), x.argmin()]

    for place in {0, size // 2, size - 1}:
        x = rng.normal(size=size)
        assert_like_numpy(function, x)
        x[place] = np.nan
        assert_like_numpy(function, x)


@pytest.mark.parametrize("shape", [(1, 5, 1), (4, 3, 70), (65, 2, 3), (3, 0, 2)])
def test_reductions_and_running_totals_along_each_axis(shape):
    def function(xp, x):
        sums = [x.sum(axes) for count in range(4) for axes in itertools.combinations(range(3), count)]
        others = [(x.cumsum(axis), (x % 2 + 1).prod(axis), (x > 0).any(axis), (x > -8).all(axis)) for axis in range(3)]
        return sums + list(itertools.chain(*others))

    assert_like_numpy(function, rng.integers(-9, 9, shape))


def test_a_long_sum_of_single_precision_is_as_exact_as_numpys():
    x = np.full(1_000_000, 0.1, np.float32)
    np.testing.assert_allclose(natively(jnp.sum, x)[0], x.sum(), 1e-6)


@pytest.mark.parametrize("mode", ["clip", "fill"])
def test_gathers_and_scatters_with_indices_out_of_range(mode):
    def function(x, rows, columns):
        updates = [getattr(x.at[rows, columns], name)(columns, mode=mode) for name in ("add", "multiply", "min", "max")]
        return [x.at[rows].get(mode=mode), x.at[:, columns].get(mode=mode), x.at[rows, 1:3].set(5, mode=mode), *updates]

    indices = np.array([[0, 4, 5, -1, -6, 2**30, -(2**30), 2, 2], [1, 9, 0, 0, 3, 3, 1, -5, -5]])
    assert_like_xla(function, rng.integers(-9, 9, (5, 6)), *indices)


@pytest.mark.parametrize("config", [(1, 2, 0), (-1, 2, 1), (-3, -2, 2), (0, -5, 0), (4, -6, 1)])
def test_padding(config):
    assert_like_xla(lambda x: [lax.pad(x, 7, [config, (1, 0, 1)])], rng.integers(-9, 9, (5, 3)))


@pytest.mark.parametrize("size", [1, 2, 48, 49, 500])
def test_sorting_is_stable_and_puts_nan_last(size):
    x = rng.choice([np.nan, np.inf, -np.inf, 1.0, 2.0, 3.0], (size, 3))
    assert_like_numpy(lambda xp, x: [xp.sort(x, 0), xp.argsort(x, 0, stable=True), xp.argsort(x, 1, stable=True)], x)


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("sizes", [(1, 4, 1), (3, 3, 3), (20, 1, 30), (17, 33, 9), (2, 0, 3)])
def test_products(dtype, sizes):
    def function(xp, a, b):
        return [a @ b, a[0] @ b[1], b[0].T @ a[1].T, a[0, ::-1, ::2] @ b[0, ::2], a[0, 0] @ b, (a + 1) @ b[0, :, 0]]

    a, b = (rng.integers(-4, 4, (2, *shape)).astype(dtype) for shape in (sizes[:2], sizes[1:]))
    for got, expected in zip(natively(lambda *args: function(jnp, *args), a, b), function(np, a, b), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_complex_arithmetic():
    def function(xp, z, w):
        return [z + w, z * w, z.conj(), (z - w).real, z == w, (z * w).sum(), z.cumsum()]

    z, w = rng.integers(1, 9, (2, 40)) + 1j * rng.integers(1, 9, (2, 40))
    for got, expected in zip(natively(lambda *args: function(jnp, *args), z, w), function(np, z, w), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_an_operation_without_a_rule_is_left_to_jax():
    def function(x):
        return lax.fori_loop(0, 3, lambda _, x: x + lax.reduce_window(x, 0, lax.add, (2,), (1,), "SAME"), x) * 2

    assert_like_xla(lambda x: [function(x)], np.arange(9))
