"""Library functions without a rule, code written for Numba, warnings and logs."""

import array
import contextlib
import io
import logging
import re
import warnings

import jax
import numpy as np
import pytest
import scipy.integrate
import scipy.sparse
import scipy.special
import scipy.stats

from autoloop import autojit, explain
from tests.oracle import assert_refused, assert_same, define

X = np.array([0.5, 0.0, 2.0, -1.5, 0.25, 0.0])
LOG = logging.getLogger("a.solver")


@pytest.mark.parametrize(
    "expression",
    [
        "scipy.stats.norm.cdf(x[k], scale=2)",
        "scipy.special.jv(k, x)",
        "np.roots(x[k:])",
        "np.linalg.eig(x[k : k + 4].reshape(2, 2) - [[0, 3], [0, 0]]).eigenvalues",
        "np.polynomial.chebyshev.chebval(x[k], [1, 2, x[0]])",
        "np.quantile(x, 0.3 * k, method='hazen')",
        "np.require(x, np.float32, ['C'])",
        "np.linalg.eig(x[: k + 1])",
        "np.lib.stride_tricks.as_strided(x[1:], (2 + k, 2), (x.strides[0],) * 2) * 1",
    ],
)
def test_it_is_left_to_its_library(expression):
    assert_same(define(f"def f(x):\n    return [({expression}) for k in range(3)]", scipy=scipy), X)


def test_one_that_is_never_reached_is_never_run():
    def f(x):
        return np.linalg.eig(x) if x[0] > 1 else x

    assert_same(f, X)
    assert "library call" in str(explain(f, X))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("return scipy.integrate.quad(lambda t: t, 0, x[0])", "given a function"),
        ("return scipy.stats.norm(x[0])", "cannot hold"),
        ("return np.lib.stride_tricks.as_strided(x[:2], (3,), (8,))", "outside"),
        ("return np.shares_memory(x, x)", "not supported"),
        ("y = np.real_if_close(x[None].T)\n    y[0] = 5", "changed in place"),
    ],
)
def test_what_would_need_more_than_values_is_refused(statement, message):
    assert_refused(define(f"def f(x):\n    {statement}", scipy=scipy), X, match=message)


@pytest.mark.parametrize("family", ["norm", "expon", "logistic", "laplace"])
def test_common_distributions_have_rules(family):
    calls = ", ".join(f"scipy.stats.{family}.{name}(x, 0.5, scale)" for name in ("pdf", "logpdf", "cdf", "sf"))
    f = define(f"def f(x, scale):\n    return {calls}", scipy=scipy)
    assert_same(f, np.r_[X, 30, np.inf, -np.inf, np.nan][:, None], np.array([2, 0, -1]))
    with jax.enable_x64(True):
        assert jax.grad(lambda x: autojit(f)(x, 2.0)[2])(0.75) == pytest.approx(f(0.75, 2.0)[0])


def test_a_mass_function():
    assert_same(lambda k, mu: scipy.stats.poisson.pmf(k[:, None], mu), np.r_[X, 7, np.nan], np.array([0, 2.5, -1]))


def test_a_sparse_matrix_times_a_vector_has_a_gradient():
    matrix = scipy.sparse.random_array((5, 6), density=0.4, format="csr", rng=0)

    def f(x):
        return (matrix @ x).sum() + matrix.dot(np.outer(x, [0, 0])).sum() + 0 * matrix.nnz

    assert_same(f, X)
    with jax.enable_x64(True):
        np.testing.assert_allclose(jax.grad(autojit(f))(X), matrix.sum(axis=0))


def test_big_endian_numbers_can_be_read():
    def doubled(x):
        x *= 2

    assert_same(lambda x: (x.sum(), x[1:] + 1, x), X.astype(">f8"))
    assert_refused(doubled, X.astype(">f8"))


@pytest.mark.parametrize("code", "dfb")
def test_a_typed_buffer_holds_what_its_type_can(code):
    def f(x):
        kept = array.array(code, [0] * 3)
        for k, v in enumerate(x):
            kept[k % 3] += v / 3 if code != "b" else int(100 * v)
            kept.append(k)
        return kept, max(kept), kept[1:].tolist()

    assert_same(f, X / 4)
    assert_same(f, X)


def test_a_progress_bar_moves_while_the_loop_runs():
    tqdm = pytest.importorskip("tqdm")
    seen = []

    class Screen(io.StringIO):
        def write(self, text):
            seen.extend(re.findall(r"(\d+)/1000", text))

    def f(x):
        for _ in tqdm.trange(1000, mininterval=0):
            x = 0.5 * x + 1
        return x

    with contextlib.redirect_stderr(Screen()):
        assert autojit(f)(1.0) == 2.0
    assert {"0", "500", "1000"} <= set(seen)


def test_warnings_and_logs_come_in_order_on_the_path_taken(caplog):
    def f(x):
        for k, v in enumerate(x):
            if v == 0:
                warnings.warn(f"zero at {k}", RuntimeWarning, stacklevel=1)
            elif v > 1:
                LOG.info("large: %.1f", v)
        logging.warning("done")

    def reports(function):
        caplog.clear()
        with warnings.catch_warnings(record=True, action="always") as caught, caplog.at_level(logging.INFO):
            function(X)
        records = [(each.name, each.levelno, each.getMessage(), each.lineno) for each in caplog.records]
        return records, [(str(each.message), each.category, each.filename, each.lineno) for each in caught]

    assert reports(autojit(f)) == reports(f) != ([], [])
