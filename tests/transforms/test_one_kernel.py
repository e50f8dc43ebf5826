"""Growing tapes, batches that run row by row, and corners at which a naive derivative is NaN."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

from autoloop import autojit, explain
from tests.transforms.programs import differences

RNG = np.random.default_rng(0)
MATRIX, POINTS = RNG.random((6, 6)) + 6 * np.eye(6), RNG.random((4, 2))


def eliminate(a):
    a = a.copy()
    for k in range(len(a) - 1):
        if a[k, k] <= 0:
            break
        for i in range(k + 1, len(a)):
            a[i, k] /= a[k, k]
            for j in range(k + 1, len(a)):
                a[i, j] -= a[i, k] * a[k, j]
    return (a * a).sum()


def halvings(x, at):
    while x[at] > 0.01:
        x = x / 2
    return x.sum()


def assert_slope(function, x, **options):
    got = jax.jit(jax.grad(autojit(function, **options)))(x)
    want = differences(lambda flat: function(flat.reshape(x.shape)), x.ravel())
    np.testing.assert_allclose(got.ravel(), want, rtol=1e-5, atol=1e-6)


def is_one_kernel(function, *args):
    text = jax.jit(function).lower(*args).as_text()
    return "autoloop_" in text and "stablehlo.while" not in text


def test_the_tape_of_a_nest_takes_none_of_xlas_memory():
    gradient, large = jax.grad(autojit(eliminate)), np.eye(200)
    assert jax.jit(gradient).lower(large).compile().memory_analysis().temp_size_in_bytes < 6 * large.nbytes
    assert is_one_kernel(gradient, large)


@pytest.mark.parametrize("budget", ["", "0", "600"])
def test_a_tape_past_its_budget_gives_way_to_checkpoints(budget, monkeypatch):
    monkeypatch.setenv("AUTOLOOP_TAPE_BYTES", budget)
    assert_slope(eliminate, MATRIX)


def test_a_budget_must_be_a_number(monkeypatch):
    monkeypatch.setenv("AUTOLOOP_TAPE_BYTES", "1 GB")
    with pytest.raises(ValueError, match="AUTOLOOP_TAPE_BYTES"):
        assert_slope(eliminate, MATRIX)


def test_a_row_that_fails_raises_its_error():
    batch = jax.jit(jax.vmap(autojit(halvings)))
    assert is_one_kernel(batch, POINTS, np.array([0, 1, 0, 1]))
    np.testing.assert_allclose(batch(POINTS, np.array([0, 1, -1, 1])), list(map(halvings, POINTS, [0, 1, -1, 1])))
    with pytest.raises(jax.errors.JaxRuntimeError, match="index 2 is out of bounds"):
        jax.block_until_ready(batch(POINTS, np.array([0, 2, 0, 1])))


def test_derivatives_of_a_growing_tape_and_of_rows():
    fast, portable = autojit(eliminate), autojit(eliminate, backend="xla")
    small = MATRIX[:3, :3]
    np.testing.assert_allclose(jax.jit(jax.hessian(fast))(small), jax.jit(jax.hessian(portable))(small), atol=1e-9)
    grid = np.stack([POINTS, 2 * POINTS])
    twice = jax.vmap(jax.vmap(autojit(halvings), (0, None)), (0, None))
    np.testing.assert_allclose(twice(grid, 1), [[halvings(row, 1) for row in rows] for rows in grid])


def factorial(n):
    product = 1
    while n > 0:
        product, n = product * n, n - 1
    return product


def through_jax_functions(x, n):
    for i in range(n):
        for j in range(i):
            x = x.at[j].add(jax.nn.softplus(x[i]) * jnp.clip(x[j], 0, 1) + jnp.argmax(x) + jax.nn.relu(x[0]) ** j)
            x = jnp.tanh(x) / jnp.linalg.norm(x)
    return x.sum()


def test_in_32_bits():
    with jax.enable_x64(False):
        assert jax.vmap(autojit(factorial))(np.array([6, 3])).tolist() == [720, 6]
        got = jax.vmap(jax.grad(autojit(through_jax_functions)))(MATRIX[:2], np.array([4, 2]))
        want = [jax.grad(through_jax_functions)(jnp.asarray(x), n) for x, n in zip(MATRIX, (4, 2))]
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, want, atol=1e-5)


@pytest.mark.parametrize("is_batch", [False, True])
@pytest.mark.parametrize("transform", [jax.jit, jax.grad])
def test_a_program_is_exported_for_a_gpu_without_native_code(transform, is_batch):
    function, argument = transform(autojit(eliminate, checks=False)), MATRIX
    if is_batch:
        function, argument = jax.vmap(function), np.stack([MATRIX, MATRIX])
    with pytest.warns(UserWarning, match="does not vectorise"):
        text = jax.export.export(jax.jit(function), platforms=["cuda"])(jnp.asarray(argument)).mlir_module()
    assert "stablehlo.while" in text
    assert "custom_call @autoloop" not in text


@pytest.mark.filterwarnings("error")
def test_a_loop_that_vectorises_is_array_operations_on_a_gpu(monkeypatch):
    def squares(x):
        out = jnp.zeros(1000)
        for i in range(1000):
            out[i] = x[i] ** 2
        return out

    exported = jax.export.export(jax.jit(autojit(squares)), platforms=["cuda"])(jnp.ones(1000))
    assert "stablehlo.while" not in exported.mlir_module()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert "launching GPU kernels" in str(explain(halvings, jnp.ones(2), 0))
    assert "launching GPU kernels" not in str(explain(squares, jnp.ones(1000)))


def skips_equal_indices(p):
    energy = 0.0
    for i in range(len(p)):
        for j in range(len(p)):
            r = np.sqrt(((p[i] - p[j]) ** 2).sum())
            if i != j:
                energy += 1 / r
    return energy


def skips_no_distance(p):
    energy, nearest = 0.0, 9.0
    for a in p:
        for b in p:
            r = np.linalg.norm(a - b)
            inverse = 1 / r
            if 0 < r < nearest:
                nearest = r
            if r == 0:
                continue
            energy += inverse
    return energy + nearest


@pytest.mark.parametrize("backend", ["native", "xla"])
@pytest.mark.parametrize("function", [skips_equal_indices, skips_no_distance])
def test_a_value_that_the_path_does_not_use_adds_nothing(function, backend):
    with np.errstate(divide="ignore"):
        assert_slope(function, POINTS, backend=backend)


def test_a_power_series_is_smooth_at_zero():
    @autojit
    def series(x):
        return sum(x**k / (k + 1) for k in range(50))

    assert jax.grad(series)(0.0) == jax.jacfwd(series)(0.0) == 1 / 2
    assert jax.hessian(series)(0.0) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.linalg.cholesky(a).sum(),
        lambda a: np.linalg.cholesky(a, upper=True).sum(),
        lambda a: np.linalg.eigvalsh(a)[0],
        lambda a: np.linalg.eigh(a, "U")[0][1],
        lambda a: scipy.linalg.cholesky(a).sum(),
        lambda a: scipy.linalg.eigh(a, eigvals_only=True)[0],
    ],
)
def test_the_gradient_reads_the_triangle_that_the_function_reads(function):
    assert_slope(function, MATRIX)
