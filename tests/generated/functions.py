"""Library functions feeding one another, on whole arrays and on stretches whose length the loop decides."""

import numpy as np

from tests.generated.programs import Grammar

PRELUDE = """\
import bisect, cmath, functools, itertools, math, operator, statistics
import numpy as np
import scipy.linalg, scipy.special, scipy.stats
"""
LOCALS = {"x": "0.0", "k": "0", "out": "np.zeros(6)", "grid": "np.zeros((3, 3))", "kept": "[]"}
EXPRESSIONS = {
    "six": (
        "a | b | a[::-1] | np.concatenate([m[0], m[:, 1]]) | rec['mass'] | out",
        "np.roll(<six>, <int>) | np.sort(<six>) | np.cumsum(<six>) | np.clip(<six>, -1, <float>) | np.flip(<six>)"
        " | np.where(<six> > t, <six>, <float>) | np.take(<six>, c) | np.tile(<three>, 2) | np.repeat(<three>, 2)"
        " | np.convolve(<six>, <three>, 'same') | np.interp(<six>, edges, <three>) | np.gradient(<six>)"
        " | np.diff(<six>, prepend=t) | np.pad(<three>, (1, 2), <mode>) | np.hstack((<three>, <three>))"
        " | np.polyval(<three>, <six>) | np.maximum.accumulate(<six>) | np.select([b > 1, b < -1], [<six>, b], t)"
        " | np.bincount(c, <six>, 6) | np.insert(<six>[1:], <counter>, t) | np.delete(np.append(<six>, t), <counter>)"
        " | np.linspace(t, <float>, 6) | np.round(<six> / 4) | np.r_[<three>, <three>] | np.nan_to_num(<six>)"
        " | np.take_along_axis(<six>, np.argsort(b, kind='stable'), 0) | np.choose(c % 2, [<six>, b])"
        " | np.full(6, <float>) | np.array([max(v, t) for v in <six>]) | np.stack([<three>, m[2]], 1).ravel()",
    ),
    "three": (
        "m[<counter> % 3] | m[:, 0] | a[3:] | b[::2]",
        "<square>.dot(<three>) | np.cross(<three>, <three>) | np.diag(<square>) | <square>.sum(axis=0)"
        " | <six>.reshape(2, 3).max(0) | np.einsum('ij,i->j', <square>, <three>) | np.median(<square>, axis=1)"
        " | np.split(<six>, 2)[1] | np.add.reduceat(<six>, [0, 2, 3]) | np.histogram(<six>, 3, (-4, 4))[0] * 1.0"
        " | np.apply_along_axis(np.ptp, 1, <square>) | np.lib.stride_tricks.sliding_window_view(<six>, 4).sum(1)",
    ),
    "square": (
        "m | m.T | grid",
        "np.outer(<three>, <three>) | np.triu(<square>) | np.rot90(<square>) | np.diag(<three>) | <square>.dot(m)"
        " | np.vstack([<six>.reshape(2, 3), <three>]) | np.sort(<square>, axis=0) | np.subtract.outer(<three>, m[0])"
        " | np.meshgrid(<three>, m[0])[0] | <square>[np.ix_(c[:3] % 3, c[3:] % 3)] | scipy.linalg.toeplitz(<three>)",
    ),
    "some": (
        "a[:<counter> + 1] | b[<counter>:] | <six> | b[b >= b[<counter>]]",
        "np.unique(<some>) | np.append(<some>, <float>) | np.concatenate([<some>, <some>]) | np.cumsum(<some>)"
        " | np.sort(<some>)[::-1] | np.convolve(<some>, <three>) | (<some> * <float>) | np.repeat(<some>, 2)"
        " | np.union1d(<some>, b) | np.arange(<counter> + 1.0) | np.roll(<some>, 1) | np.outer(<some>, m[0]).ravel()",
    ),
    "float": (
        "t | a[<counter>] | rec[<counter>]['mass'] | <some>.sum() | <some>[-1]",
        "<some>.max() | np.median(<some>) | np.dot(<six>, <six>) | np.trace(<square>) | np.ptp(<some>)"
        " | np.quantile(<some>, 0.25) | np.nanmin(<some>) | np.trapezoid(<some>) | math.fsum(<some>)"
        " | sorted(<some>)[0] | np.linalg.norm(<some>, 1) | statistics.median(xs) | math.copysign(<float>, <float>)"
        " | functools.reduce(operator.sub, xs) | max(itertools.accumulate(xs)) | (complex(<float>, t) * 1j).real"
        " | math.fmod(<float>, 3) | sum(u * v for u, v in itertools.pairwise(xs)) | float(<int>)",
    ),
    "rounded": (
        "<some>.mean() | <some>.std() | np.var(<some>) | np.average(<six>, weights=c + 1) | math.hypot(<float>, t)"
        " | np.linalg.solve(definite, <three>)[0] | np.linalg.cholesky(definite + <counter>)[1, 1]"
        " | np.linalg.det(definite * <counter>) | np.linalg.eigvalsh(definite + np.diag(<three>))[-1]"
        " | scipy.special.logsumexp(<six>) | scipy.stats.norm.cdf(<float>, t) | abs(np.fft.rfft(<six>)[0])"
        " | np.cov(<six>, b)[0, 0] | cmath.sqrt(<float>).imag | np.linalg.inv(definite)[<counter> % 3, 0]"
        " | scipy.special.erf(<float>) | np.logaddexp(<float>, t) | np.polynomial.chebyshev.chebval(t, <three>)"
        " | np.linalg.solve(definite[:<counter>, :$1], <three>[:$1]).sum()"
        " | np.linalg.inv(definite[<counter>:, $1:]).sum()"
        " | np.linalg.cholesky(definite[:n, :<counter>]).sum() | np.linalg.slogdet(definite[:<counter>, :$1])[1]",
        "",
    ),
    "int": (
        "<counter> | n | c[<counter>] | rec['age'][<counter>]",
        "np.argmax(<some>) | np.count_nonzero(<some> > t) | np.searchsorted(edges, <float>) | len(<some>)"
        " | np.digitize(<float>, edges) | bisect.bisect(sorted(xs), <float>) | math.gcd(<int>, 12) | int(<int> ** 2)"
        " | math.comb(<counter> + 3, 2) | np.flatnonzero(<six> >= $1.max())[0] | int(<int>).bit_length()"
        " | math.isqrt(abs(<int>)) | np.isin(<six>, b).sum() | round(<float>) % 9 | xs.count(<float>)"
        " | (days[<counter>] - days[0]).astype(int) | np.unravel_index(<counter>, (2, 3))[1]",
    ),
    "test": (
        "a[<counter>] > t | <counter> % 2 == 0 | days[<counter>] > days[2]",
        "<float> < <float> | np.any(<some> > 2) | np.array_equal(<six>, <six>) | np.allclose(<three>, <three>)"
        " | all(v > -3 for v in <some>) | <float> in xs | math.isclose(<float>, t)",
    ),
    "mode": ("'edge' | 'wrap' | 'reflect' | 'constant'", ""),
}
STATEMENTS = {
    "numbers": ["x += <float>", "k = (k + int(<int>)) % 1000", "kept.append(<rounded>)"],
    "arrays": [
        "out[:] = <six> % 8", "grid[:] = <square> % 8", "grid[<counter> % 3] = <three> % 8",
        "kept.append(<some>.copy())",
    ],
    "writes": [
        "np.add.at(out, c, <six> % 4)", "np.fill_diagonal(grid, <float> % 8)", "a[c[:2]] = <float> % 8", "a.sort()",
        "np.minimum(a, <six>, out=a)", "rec[<counter>]['age'] = <int> % 99", "np.put(out, <counter>, <float> % 8)",
        "np.copyto(out, <six> % 8, where=b > t)", "kept.append(<rounded>)",
    ],
}  # fmt: skip
BRANCHES = ["if <test>:\n    <body>", "if <test>:\n    <body>\nelse:\n    <body>"]
LOOPS = ["for @ in range(6):", "for @ in range(n):"]


def values(rng, seed, namespace):
    def quarters(*shape):
        """No order of a sum of these rounds, so a comparison of two results cannot go either way."""
        return rng.integers(-16, 17, shape) / 4

    root = quarters(3, 3)
    return {
        "a": quarters(6), "b": quarters(6), "m": quarters(3, 3), "c": rng.integers(0, 6, 6), "t": float(quarters()),
        "n": int(rng.integers(6)), "xs": quarters(5).tolist(), "edges": np.array([-2.0, 0.0, 4.0]),
        "definite": root @ root.T + np.eye(3), "days": np.datetime64("2020-02-27") + rng.integers(0, 9, 6),
        "rec": np.array(list(zip(quarters(6), rng.integers(0, 9, 6))), [("mass", "f8"), ("age", "i4")]),
    }  # fmt: skip


GRAMMAR = Grammar(
    PRELUDE, ("a", "b", "m", "c", "t", "n", "xs", "edges", "definite", "days", "rec"), values, LOCALS, EXPRESSIONS,
    STATEMENTS, BRANCHES, LOOPS, most_loops=1, most_statements=3,
)  # fmt: skip
