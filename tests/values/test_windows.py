"""Arrays whose length is known only at run time. Nothing outside one may reach a value or a gradient."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from autoloop import autojit
from tests.values.cases import INPUTS, assert_cases, difference, lines, programs

SMOOTH = """
    w.sum() ## w.prod() ## w.max() ## w.mean() ## w.std() ## w @ w ## np.exp(w) ## 1 / w ## np.sqrt(abs(w)) ## w ** 3
    w.cumsum() ## np.cumprod(w) ## np.sort(w) ## np.linalg.norm(w) ## np.outer(w, w) ## w[::-1] * w ## np.median(w)
    np.diff(w) ## np.roll(w, 1) ## np.convolve(w, w) ## np.einsum("i,i", w, w) ## np.where(w > 0, w, 0) ## w / w.sum()
"""
OTHERS = """
    w.argmin(), w.argsort(), len(w), w.tolist(), np.unique(w), np.quantile(w, 0.3)
    np.histogram(w, 2), np.nonzero(w > 0)
    np.tile(w, 2), np.repeat(w, 2), np.pad(w, 4, "reflect"), np.append(w, w)
    np.stack([w, w]), np.delete(w, 1), np.insert(w, 1, 9)
    np.correlate(w, x[:2], "same"), np.interp(s, np.sort(w), w), np.gradient(w)
    np.trapezoid(w), np.polyval(x, w), np.cov(w, w * w)
    np.diag(w), np.trace(w[:, None] * w), np.tril(w[:, None] * w), np.meshgrid(w, x)
    np.searchsorted(np.sort(w), s), np.isin(g, w)
    scipy.special.softmax(w), scipy.special.logsumexp(w), np.nan_to_num(w)
    np.average(w, weights=w), np.allclose(w, w), sum(w)
    w[1] = 9; w ## w *= 2; w ## w.sort(); w ## w + x ## w @ x ## w[3] ## w[3:].max() ## x[:2] = w
"""
WINDOWS = {"slice": "g[i:j]", "mask": "g[np.isfinite(g)]"}


@pytest.mark.parametrize("window", WINDOWS)
def test_values(window):
    assert_cases([f"w = {WINDOWS[window]}; {case}" for case in lines(SMOOTH + OTHERS)], INPUTS)


def test_matrices():
    assert_cases(
        """
        A[:i, :j] @ F[:i].T, A[m[:4]].sum(0), A[:i, i:].argmax(), A[:i, i:].T.ravel(), np.median(A[:i, i:], 1)
        np.einsum("ij,kj", A[:, i:], F[:i, i:]), np.cross(A[:i, :3], x[:3])
        np.roll(A[:i], 1, 0), np.linalg.norm(A[:i], 1)
        A[:i, i:] += np.outer(x[:i], y[i:j]) ## A[:i] @ x[:i] ## np.fill_diagonal(Q[:i], 0)
        """,
        INPUTS,
    )


def test_jax_arrays():
    inputs = {**INPUTS, **{name: jnp.asarray(INPUTS[name]) for name in "gh"}}
    cases = "w.sum(), w @ w, w * 2, jnp.exp(w).max(), jnp.sort(w), jnp.argmax(w), w.mean(), jnp.where(w > 0, w, 0)"
    assert_cases([f"w = {window}; {cases}" for window in ("g[i:j]", "g[jnp.isfinite(g)]", "h[i:j]")], inputs)


@pytest.mark.parametrize("window", WINDOWS)
def test_gradients_under_jit(window):
    cases = [f"w = {WINDOWS[window]}; np.sum({case})" for case in lines(SMOOTH)]
    found, together = programs(cases, INPUTS)
    run = together([function for _, function, _ in found])

    def totals(function, copies):
        return function([{**make(), "g": g} for (_, _, make), g in zip(found, copies)])

    def slope(step):
        return np.subtract(totals(run, copies + step), totals(run, copies - step)) / 2e-6

    copies, compiled = np.tile(INPUTS["g"], (len(cases), 1)), autojit(run, dialect="numpy")
    with jax.enable_x64():
        got = np.asarray(jax.jit(jax.grad(lambda copies: sum(totals(compiled, copies))))(copies))
    wanted = np.transpose([slope(step) for step in np.eye(7) * 1e-6])
    wrong = [case for case, a, b in zip(cases, got, wanted) if difference(a.astype("f4"), b.astype("f4"))]
    assert not wrong


def trailing_means(a):
    out = np.zeros(len(a))
    for i in range(len(a)):
        out[i] = a[max(0, i - 15) : i + 1].mean()
    return out


def test_a_window_holds_only_what_its_range_allows():
    a = np.arange(1000.0)
    assert difference(autojit(trailing_means)(a), trailing_means(a)) is None
    with jax.enable_x64():
        program = str(jax.make_jaxpr(autojit(trailing_means))(a))
    assert "16]" in program and "1000,1000]" not in program
