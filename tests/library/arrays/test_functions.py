"""NumPy's and SciPy's functions, and the methods of arrays."""

import pytest

from tests.values.cases import INPUTS, assert_cases, assert_refused

CASES = {
    "reductions": """
        A.sum(), A.sum(0), A.sum((0, 1), keepdims=True), h.sum(), u.sum(), m.sum()
        h.sum(dtype=np.int8), e.sum(), z.sum()
        np.sum(x, where=m, initial=2), np.sum([r, i]), np.sum(r), h.prod(), np.prod(A, -1), e.prod(), A.sum(axis=())
        A.max(1), g.max(), m.max(), u.min(), np.max(x, where=m, initial=-9), e.max(initial=r), A[:0].max(1), z.max()
        np.nanmax(g), np.nanmin(h), np.nanmax(g[:1]), np.nansum(g[2:5]), np.nansum(h), np.nanprod(m), np.nancumsum(f)
        np.any(A > 1, 0), x.all(), e.all(), np.all(m, where=m)
        np.count_nonzero(N, axis=1), np.count_nonzero(s), np.ptp(h)
        h.mean(), f.mean(), m.mean(), z.mean(), e.mean(), A.mean(1, keepdims=True)
        np.mean(x, where=m), n.mean(dtype=int)
        h.var(), f.std(ddof=1), z.var(), A.std(0), x.var(ddof=9), np.var(x, dtype=np.float32), np.var(x, correction=1)
        np.nanmean(g[[0, 2, 3]]), np.nanstd(g[[0, 2, 3]]), np.nanvar(n), np.nanmedian(g)
        np.nanpercentile(g[[0, 2, 3]], 30)
        np.average(x, weights=n), np.average(A, 1, x[:5]), np.average(h, weights=u)
        np.average(x, weights=n, returned=True)
        x.argmax(), g.argmin(), A.argmax(0), F.argmin(), m.argmin(), A.argmax(1, keepdims=True), np.nanargmax(g)
        h.cumsum(), m.cumsum(), A.cumsum(), F.cumprod(1), e.cumsum(), np.cumsum(r)
        np.cumulative_sum(x, include_initial=True)
        np.maximum.accumulate(g[::-1][1:]), np.logical_or.accumulate(m), np.add.reduce(A), np.bitwise_xor.reduce(u)
        np.logaddexp.reduce(x), np.subtract.outer(x, n), np.gcd.reduce(n * 6)
        np.hypot.reduce(x), np.add.reduceat(x, [0, 3, 3, 1])
        np.sum(A, 0, out=x[:5]) ## np.cumsum(x, out=x) ## np.mean(A, 1, out=f[:4])
        np.sum(A, out=x) ## np.sum(h, out=np.zeros(()))
        np.add.at(x, n, y) ## np.add.at(A, (N[0], N[1]), 1) ## np.maximum.at(h, n, h[::-1]) ## np.multiply.at(x, m, 2)
        np.add.at(h, n, 1) ## np.maximum.at(x, n, g) ## np.add.at(m, n, True)
        np.logical_or.at(m, n, m) ## np.subtract.at(u, n, u)
        [np.linalg.norm(x, p) for p in (None, 1, 2, 3, 0, np.inf, -np.inf)], np.linalg.norm(h)
        np.linalg.norm(z), np.linalg.norm(f, 3)
        [np.linalg.norm(A, p) for p in (None, "fro", 1, 2, np.inf, "nuc")], np.linalg.norm(A, axis=1, keepdims=True)
        e.max() ## e.argmax() ## A.sum(2) ## np.average(x, weights=s * 0)
        np.nanargmax(g[:1]) ## np.linalg.norm(x, "fro")
        np.average(x, weights=y[:1]) ## np.linalg.norm(T, 2)
    """,
    "sorting": """
        np.sort(g), np.sort(A, 0), np.sort(A, None), np.sort(z), np.sort(m), np.argsort(n, kind="stable"), np.sort(e)
        x.sort() ## A[:, 1].sort() ## np.partition(x, 3)[3]
        np.sort(np.partition(x, i)[:i]), x[np.argpartition(x, -2)[-2]]
        x.partition(2); v = x[2]; x[:] = 0; v ## np.partition(x, 9) ## np.lexsort((x, n)) ## np.sort(x[0])
        np.median(x), np.median(A, 0), np.median(h), np.median(f), np.median(g)
        np.median(e), np.median(T, (0, 2)), np.median(m)
        np.median(g[1:6]), np.median(g[1:2]), np.median(A, 1, keepdims=True)
        np.median(A, keepdims=True), np.median(A, -1)
        np.quantile(x, r), np.quantile(f, 0.3), np.quantile(A, [0.1, 1], 1)
        np.percentile(n, [25, 50]), np.quantile(f, [0.5])
        [np.quantile(n, 0.3, method=k) for k in ("lower", "higher", "nearest", "midpoint")]
        np.quantile(T, [0.2], (0, 1), keepdims=True)
        np.unique(n), np.unique(g), np.unique(N, True, True, True), np.unique(e)
        np.unique(m), np.unique(g, return_counts=True)
        np.searchsorted(s, x), s.searchsorted(0.25, "right"), np.searchsorted(s, g)
        np.searchsorted(x, y, sorter=x.argsort())
        np.searchsorted(e, x), np.digitize(x, s), np.digitize(s, s[::-1], True)
        np.digitize(r, [0, 1]), np.isin(n, [1, i, 3])
        np.quantile(x, r * 2) ## np.digitize(s, x) ## np.intersect1d(n, N), np.union1d(n, N), np.setdiff1d(n, N)
    """,
    "counting": """
        np.bincount(n, minlength=8), np.bincount(n, x, 7), np.bincount(m, minlength=2), np.bincount(u), np.bincount(n)
        np.histogram(x), np.histogram(s, 4, (-2, 2)), np.histogram(n, [0, 1, 3, 6]), np.histogram(f, 3, density=True)
        np.histogram(x, 3, weights=y), np.histogram(h, 4), np.histogram(e, 2)
        np.histogram(g, 2, (0, 2)), np.histogram(x[:1], 2)
        np.histogram2d(x, y, 3), np.histogram2d(x, y, (2, 3), [[-1, 1], [-2, 2]], weights=s)
        np.histogram2d(x, y, [s, s], density=True)
        np.histogramdd(A[:, :3], 2), np.histogram_bin_edges(x, 3) ## np.bincount(h, minlength=200) ## np.histogram(g)
    """,
    "selection": """
        np.where(m, x, 0), np.where(m, f, r), np.where(m, h, 1), np.where(x, i, r)
        np.where(r > 0, 1, 2), np.where(A > 0)
        np.nonzero(n), np.flatnonzero(N), np.argwhere(N), np.extract(m, x), np.compress(m[:4], A, 0), x.compress(m)
        np.select([x > 0, y > 0], [f, 2], r), np.choose(n % 2, [x, y])
        np.piecewise(x, [x < 0, x > 1], [-1, lambda v: v * 2, 5])
        np.clip(x, -r, r), h.clip(0, 300), np.clip(n, 1.5, 4), np.clip(r, 0, 1)
        np.clip(x, y, None), x.clip(min=0), np.clip(g, 0, 1)
        np.clip(x, 0, 1, out=x) ## np.round(x, 2), np.round(n * 5, -1), f.round(1)
        np.round(z, 1), np.round(r), np.fix(x * 3)
        np.isclose(g, g), np.isclose(g, g, equal_nan=True), np.isclose(r, 0.75)
        np.allclose(x, y), np.isclose(n, n + 1, atol=1)
        np.array_equal(x, x), np.array_equal(x, A), np.array_equal(g, g, equal_nan=True), np.array_equal(x[:i], x[:j])
        np.take(x, n), A.take(N[0], 1), np.take(x, n * 3, mode="wrap")
        np.take(x, -n, mode="clip"), np.take_along_axis(A, N, 1)
        np.put(A, n, x) ## A.put([0, -1, 3], [r, 2]) ## np.putmask(x, m, y)
        np.place(x, m, [1, r]) ## np.copyto(x, y, where=m)
        np.put_along_axis(A, N[:, :1], r, 1) ## np.fill_diagonal(Q, r) ## np.fill_diagonal(A, [1, r]) ## np.copyto(n, r)
        np.unravel_index(n, (2, 4)), np.unravel_index(A.argmax(), A.shape), np.ravel_multi_index((N[0], N[1]), (4, 5))
        np.ravel_multi_index((i, j), (3, 3), mode="wrap")
        np.ravel_multi_index((i, j), (3, 3)) ## np.choose(n, [x, y])
        np.nan_to_num(g), np.nan_to_num(g, nan=r, posinf=9), np.nan_to_num(n)
        np.isposinf(g), np.isreal(z), np.angle(z, True)
        np.nonzero(x[0]) ## np.take(x, y) ## np.where(m, x)
    """,
    "creation": """
        np.array([r, i]), np.array([[i, 1], n[:2]]), np.array([m[0], True])
        np.array([f[0], r]), np.array(r), np.array([i], "f4")
        np.zeros((3, 2), order="F").strides, np.zeros_like(h), np.ones_like(F, int)
        np.full(3, r), np.full((2, 7), x), np.full_like(n, r)
        np.zeros(len(x[m])), np.zeros_like(r), np.full_like(x, i, shape=(2,))
        np.zeros(x.shape, x.dtype), np.full(2, h[0])
        np.arange(len(x[m])), np.arange(len(x[m]), 0, -1), np.arange(i, i + 3), np.arange(len(x[m]), dtype=float)
        np.linspace(0, r, 5), np.linspace(x[:2], 1, 3, False), np.linspace(f[0], f[1], 3)
        np.linspace(i, j, 4, dtype=int)
        np.linspace(o, j, 1, retstep=True), np.logspace(o, r, 3), np.geomspace(r, 8, 3)
        np.linspace(0, 1, len(x[m])), np.linspace(r, 1, 0)
        np.r_[x, r, 0:3], np.r_[i, n], np.c_[x, y], np.r_[f, 1.0], np.r_[A, A], np.fromiter((v * 2 for v in x), float)
        x.astype(int), z.astype(bool), (x * 200).astype(np.int8), x[0].astype("f4")
        np.astype(n, float), h.astype(np.uint8)
        x.view(np.int64), f.view(np.uint32), x[0].view(np.int64), x.item(i), A.item(1, i)
        N.tolist(), x[:1].item(), x.fill(r)
        A.shape, A.size, A.nbytes, A.itemsize, A.strides, np.shape([x, y]), np.ndim(r)
        np.size(A, 1), np.result_type(f, r), np.isscalar(r)
        A.flat[j], F.flat[n], list(F.flat), A.T.flat[1:4], len(A.flat), np.array(F.flat)
        F.flags.f_contiguous, A.flags["C_CONTIGUOUS"]
        F.flat[j] = 1 ## Q.flat[::5] += r ## A.T.flat = x ## A.flat[:3] = [1, r] ## v = A * 1; v.shape = (2, 10); v
        [(k, v) for k, v in np.ndenumerate(A[:2, :2])]
        np.apply_along_axis(lambda v: v @ v, 1, A), np.apply_along_axis(np.sort, 1, T)
        np.array([x, A]) ## np.array([i * 100], np.int8) ## np.zeros(r) ## x.item()
        float(x) ## bool(x) ## np.array([x[0], n[:1]])
        np.asarray(x, np.float32, copy=False) ## x.nothing ## np.array([g[0].item()], int)
    """,
    "joining": """
        np.concatenate([x, n]), np.concatenate((A, F), 1), np.concatenate([A, x], None)
        np.concatenate(T), np.concatenate([h, [r]])
        np.stack([x, y], 1), np.stack([r, i]), np.vstack([A, x[:5]]), np.hstack([x, r])
        np.dstack([A, F]), np.column_stack([x, n])
        np.append(x, r), np.append(A, A, 0), np.block([[Q, A], [Q, F]]), np.array_split(x, 3)
        np.hsplit(A, [1, i]), np.dsplit(T, 2)
        np.roll(x, i), np.roll(A, -1, 1), np.roll(A, (1, i), (0, 1)), np.roll(F, 3)
        np.roll(e, 1), np.roll(A, [1, 2], [0, 0])
        np.tile(x, 2), np.tile(h, (2, 1)), np.tile(A, 2), np.repeat(x, 2)
        A.repeat([1, 0, 2, 1], 0), np.repeat(r, 3), np.resize(x, (3, 3))
        np.repeat(x, m), np.delete(x, i), np.delete(A, [0, 2], 1), np.delete(x, m)
        np.delete(x, n), np.delete(x, slice(1, 3))
        np.insert(x, i, r), np.insert(A, 1, 0, 1), np.insert(n, [1, 1, 4], [7, 8, r])
        np.insert(x, -1, y), np.insert(A, i, x[:5], 0)
        np.pad(x, 2), np.pad(A, ((1, 0), (0, 2)), constant_values=r)
        [np.pad(n, 2, k) for k in ("edge", "wrap", "reflect", "symmetric")]
        np.tril(A), np.triu(N, 1), np.diag(x, 1), A.diagonal(1), np.diagflat(x)
        np.meshgrid(x, n), np.meshgrid(h, f, indexing="ij")
        np.broadcast_arrays(x, A[:, :1]), np.lib.stride_tricks.sliding_window_view(x, 3)
        np.atleast_1d(r, x), np.trim_zeros(n[1:])
        np.expand_dims(x, (0, 2)), T.transpose(1, 0, 2), T.swapaxes(0, 2), T.mT, np.fliplr(A)
        np.flip(x[0]), np.squeeze(x[0]), x[0].reshape(1)
        np.concatenate([x, y], out=np.zeros(14)) ## np.concatenate([x, A]) ## np.stack([x, x[1:]])
        x.reshape(2, 4) ## np.delete(x, j + j)
        np.split(x, 2) ## np.diag(T) ## np.concatenate([x, y], dtype=int) ## np.insert(x, j + j, 0)
    """,
    "products": """
        x @ y, A @ x[:5], x[:4] @ A, T @ A, h @ h, m @ m, z @ z, f @ n, e @ e, np.dot(T, A)
        np.dot(r, x), np.dot(f, 2.0), x.dot(y)
        np.vdot(z, z), np.inner(A, F), np.outer(x, h), np.vecdot(z, x), np.matvec(A, x[:5])
        np.vecmat(z[:4], A), np.kron(h, N)
        np.cross(x[:3], y[:3]), np.cross(A[:, :3], n[:3]), np.trace(A), N.trace(1)
        np.trace(T, 0, 1, 2), np.tensordot(T, A, 1)
        np.einsum("ij,kj->ik", A, F), np.einsum("ii", Q), np.einsum("i,i", h, h)
        np.einsum("...j,j", A, n[:5], optimize=True)
        np.einsum("i,i,i->", x, f, n), np.tensordot(A, F, ([0], [0]))
        np.linalg.multi_dot([Q, A, x[:5]]), np.einsum("i->", m)
        np.dot(Q, P, out=np.zeros((4, 4))) ## np.matmul(Q, x[:4], out=y[:4]) ## A @ A
        np.einsum("ij,j", A, x) ## np.cross(x, y)
    """,
    "signals": """
        np.diff(x), np.diff(A, 2, 0), np.diff(m), np.diff(u), np.diff(x, prepend=0)
        np.ediff1d(A), np.gradient(x), np.gradient(A, r)
        np.gradient(n, s), np.gradient(f, 0.5), np.gradient(x, edge_order=2), np.gradient(A, axis=1)
        np.gradient(u), np.trapezoid(x, s), np.trapezoid(A, dx=r)
        [(np.convolve(x, y[:4], k), np.correlate(z[:2], z, k)) for k in ("full", "same", "valid")]
        np.convolve(h[:3], h), np.convolve(A.ravel(), F.ravel(), "same")
        np.interp(x, s, y), np.interp(r, s, n), np.interp(g, s, y, -1, 9)
        np.interp(f, f[:1], f[:1]), np.interp(x, s, z), np.interp(s, s, g)
        np.interp(x * 9, s, y, period=7), np.polyval(x, y), np.polyval([1, i], n), np.polyval(f, r)
        np.polyfit(s, y, 2), np.polyder(x), np.polyint(n)
        np.polyadd(x, n[:2]), np.polymul(x, y), np.vander(n, 3), np.unwrap(x * 5), np.sinc(s), np.sinc(f)
        np.i0(x), np.cov(A), np.cov(x, n), np.corrcoef(f, f * f)
        np.fft.fft(x), np.fft.ifft(z, 4), np.fft.rfft(f), np.fft.irfft(z), np.fft.fft2(N)
        np.fft.fftshift(n), np.fft.fftfreq(4, r)
        np.fft.rfftn(T, norm="ortho"), np.fft.irfft2(A), np.fft.hfft(z), np.fft.ihfft(x)
        np.fft.ifftn(T, axes=(0, 2)), np.fft.fft(h)
        scipy.special.logsumexp(A, 1), scipy.special.softmax(x)
        scipy.special.log_softmax(A, axis=0), scipy.special.logsumexp(x, b=n)
        scipy.special.factorial(n), scipy.special.factorial(h[1:4])
        scipy.special.polygamma(1, s[3:]), scipy.special.multigammaln(r + 2, 2)
        scipy.special.erf(n), scipy.special.expit(f), scipy.special.gammaln(i), scipy.special.xlogy(o, s)
        np.convolve(e, x) ## np.interp(x, s, y[1:]) ## np.gradient(x[:1])
    """,
    "linear algebra": """
        np.linalg.solve(Q, x[:4]), np.linalg.solve(Q, A), np.linalg.inv(Q)
        np.linalg.det(N[:, :4]), np.linalg.slogdet(Q), np.linalg.pinv(A)
        np.linalg.cholesky(P), np.linalg.cholesky(P, upper=True), np.linalg.eigvalsh(Q)
        np.linalg.eigvalsh(Q, "U"), abs(np.linalg.eigh(Q).eigenvectors)
        np.linalg.qr(A), np.linalg.svd(A).S, np.linalg.svd(A, compute_uv=False), np.linalg.svdvals(A)
        np.linalg.cond(Q), np.linalg.matrix_rank(A)
        np.linalg.matrix_power(N[:, :4], 3), np.linalg.matrix_power(Q, -1)
        np.linalg.lstsq(A.T, x[:5]), np.linalg.lstsq(A, x[:4], rcond=None)
        np.sort(abs(np.linalg.eigvalsh(P))), np.linalg.det(Q * 0), np.linalg.inv(Q.astype(np.float32))
        np.linalg.vector_norm(A), np.linalg.trace(Q)
        scipy.linalg.solve(Q, A), scipy.linalg.solve_triangular(Q, A, lower=True)
        scipy.linalg.cholesky(P), scipy.linalg.expm(Q), scipy.linalg.det(Q)
        scipy.linalg.cho_solve(scipy.linalg.cho_factor(P), A)
        scipy.linalg.lu_solve(scipy.linalg.lu_factor(Q), A), scipy.linalg.lu(Q), scipy.linalg.inv(Q)
        scipy.linalg.block_diag(A, N), scipy.linalg.toeplitz(x), scipy.linalg.eigh(Q)[0]
        scipy.linalg.qr(A), scipy.linalg.svd(A)[1], scipy.linalg.norm(x)
        scipy.linalg.cholesky(np.triu(P)), scipy.linalg.solve(np.triu(P), A, assume_a="pos")
        scipy.linalg.eigh(Q, lower=False, eigvals_only=True)
        scipy.linalg.lu_factor(Q), np.linalg.cholesky(np.triu(P), upper=True)
        scipy.linalg.solve_triangular(Q, A, "T", unit_diagonal=True)
        np.linalg.inv(Q * 0) ## np.linalg.solve(Q * 0, A) ## np.linalg.cholesky(-P)
        np.linalg.inv(A) ## scipy.linalg.solve(Q, g[:4])
    """,
}


@pytest.mark.parametrize("subject", CASES)
def test_as_numpy_does(subject):
    assert_cases(CASES[subject], INPUTS)


@pytest.mark.parametrize(
    ("case", "naming"),
    [
        ("np.linalg.eig(Q)", "numpy.linalg.eig"),
        ("scipy.special.jv(1, x)", "jv"),
        ("np.unpackbits(u, count=3)", "numpy.unpackbits"),
        ("np.quantile(x, r, method='hazen')", "numpy.quantile"),
        ("np.pad(x, 1, lambda *args: None)", "numpy.pad"),
        ("np.subtract.reduceat(x, [0, 2])", "subtract.reduceat"),
        ("scipy.linalg.eigh(P, P)", "eigh"),
        ("scipy.special.erf(z)", "complex"),
        ("x.view('i1')", "view"),
        ("np.linspace(x, y, 3, axis=1)", "numpy.linspace"),
        ("np.nanmedian(x, out=np.zeros(()))", "numpy.nanmedian"),
        ("x.tobytes()", "tobytes"),
        ("x.astype(str)", "dtype"),
        ("x.astype(object)", "dtype"),
        ("x.astype(np.longdouble)", "dtype"),
    ],
)
def test_what_is_lacking_is_named(case, naming):
    assert_refused(case, INPUTS, naming, backend="xla")
