"""Every form of subscript, read and assigned."""

import itertools

import numpy as np
import pytest

from tests.values.cases import INPUTS, assert_cases, lines

SUBSCRIPTS = """
    x[i] ## x[-i] ## x[n[0]] ## x[u[5]] ## x[...] ## x[None] ## x[::-2] ## x[9:] ## x[()] ## x[True] ## x[m[1]]
    x[i:j] ## x[:-i] ## x[-j:] ## x[j:i] ## x[j:i:-1] ## x[::i] ## x[j::-i] ## x[i:99:2] ## x[i:i + 3] ## x[j:j + 3]
    x[n] ## x[-n] ## x[[0, i]] ## x[[]] ## x[N] ## x[m] ## x[x > 9] ## x[n[i:j]]
    x[n[m]] ## x[i:j][::-1] ## x[i:][m[i:]]
    A[i] ## A[i, -1] ## A[:, i] ## A[:i, i:] ## A[i:, None, ::-i] ## A.T[i:j, 1] ## F[1:, :i] ## A[..., i]
    A[A > 0] ## F[F > 0] ## A[m[:4]] ## A[:, m[:5]] ## A[m[:4], i] ## A[m[:4], i:] ## A[N[0], N[1]] ## A[N[0], i:]
    A[N[:, :1], N[0]] ## A[:i, N[0]] ## A[m[:4], m[2:]] ## A[np.ix_(N[0], N[1])]
    A[np.where(A > 0)] ## A[:i][A[:i] > 0]
    T[i - 1, :, N[0]] ## T[:, N[0] % 3, N[1]] ## T[[0, 1], :, [i, 1]] ## T[T[..., 0] > 0]
    T[:, T[0] > 0] ## T[..., None, N[0]]
    T[[0, 1], None, [i, 1]] ## T[:, [0, 1], ..., [i, 1]] ## e[:i] ## e[e > 0] ## A[:0, N[0]] ## x[np.array(i)]
"""


@pytest.mark.parametrize("statement", ["v = {0}; v *= 2; v", "{0} = r; {0} += 1"], ids=["read", "assigned"])
def test_subscripts(statement):
    assert_cases([statement.format(subscript) for subscript in lines(SUBSCRIPTS)], INPUTS)


def test_assigned_values():
    assert_cases(
        """
        n[i] = r * 5 ## n[:] = x * 5 ## m[i] = r ## h[i] = n[0] ## x[:2] = r, i ## A[:] = x[:5] ## A[i] = [x[:5]]
        x[1:] = x[:-1] ## x[:] = x[::-1] ## Q[:] = Q.T ## x[n] = y ## x[m] = y[:4] ## x[m] = y[~m][:1] ## x[i:j] = y[:3]
        x[i:j] = y[:i - 1] ## A[m[:4]] = x[:5] ## x[:i] = [r, 1] ## x[[0, 1]] = x[[1, 0]] ## x[:] = range(7) ## x[:] = z
        x[i], x[j] = x[j], x[i] ## A[0], A[i] = A[i], A[0] ## z.real[i] = 1 ## z.imag = x ## x[i] = None ## x[i] = "1.5"
        h[i] = j * 100 ## u[i] = o - 1 ## n[i] = g[0] ## x[i] = y ## x[i] = r * 1j ## x[i:j] = y ## x[m] = y ## x[:] = A
        x[j + i] ## x[-j - j] = 1 ## x[n + i] ## x[n + i] = 0 ## x[r] ## x[x] ## x[i, i] ## x[m[1:]] ## x[::o] ## x[r:]
        x[i:j][3] ## x[m][4] ## A[N[0], N[:, 0]] ## e[o] ## x[i][0] ## x["a"] ## x[2**70] ## x[n.astype(np.uint64) - 1]
        x[:2**70 - 1][i], x[-2**70:i] ## A[A > 0] = A[:1, :1]
        """,
        INPUTS,
    )


def test_slices_wrap_and_clip():
    ends = [-9, -7, -2, 0, 3, 7, 9]
    bounds = np.array(list(itertools.product(ends, ends, [-3, -1, 1, 2])))
    loop = "out = np.zeros((len(B), 7)); [operator.setitem(out[k], {0}, x[{0}]) for k, (a, b, c) in enumerate(B)]; out"
    slices = ["a, b, c", "a, b", "a, b, -1", "a, b, 2", "a, None, c", "None, b, c", "a, a + 3", "a - 2, a + 1"]
    cases = [loop.format(f"slice({each})") for each in slices]
    cases += [f"[x[slice({each})] @ np.arange(len(x[slice({each})])) for a, b, c in B]" for each in slices]
    assert_cases(cases, {**INPUTS, "B": bounds})


def test_views_and_copies():
    made = """
        A.T ## A.reshape(-1) ## A.T.reshape(-1) ## F.reshape(-1) ## F.ravel("F")
        F.ravel("K") ## A.ravel() ## A.flatten()
        A[:, ::2].reshape(-1) ## A[::2].reshape(2, 5, 1) ## x[::2].ravel()
        x[::2].reshape(2, 2) ## A.reshape(5, 4, order="F")
        np.asarray(x) ## np.array(x) ## np.asarray(x, np.float32)
        x.astype(float, copy=False) ## x.view() ## x.real ## z.imag
        np.ascontiguousarray(F) ## np.asfortranarray(F) ## np.flip(A) ## np.squeeze(A[:1])
        np.atleast_2d(x) ## np.rot90(A)
        np.split(A, 2)[1] ## np.moveaxis(T, 0, 2) ## np.diag(Q) ## np.broadcast_to(x, (2, 7))
        +x ## np.take(A, i, 0) ## x.conj()
        x[i:j].reshape(-1, 1) ## x[i:j].ravel() ## np.diff(x, 0) ## np.round(n)
        np.clip(x, None, None) ## x.imag ## np.conj(x)
        A.reshape(2, 10)[:, i:j] ## np.array(x, copy=None, ndmin=3) ## np.copy(F).T.ravel()
        z[i:j].real ## np.unstack(A)[1]
    """
    assert_cases([f"v = {each}; v[...] = 7; v" for each in lines(made)], INPUTS)
