"""Loop-heavy functions of packages on PyPI, and arguments for each. The list was fixed before any was tried."""

import importlib

import numpy as np
import scipy.sparse

REQUIREMENTS = (
    "antropy==0.2.3 librosa==0.11.0 particles==0.3 pymatting==1.1.16 pynndescent==0.8.2 pyts==0.14.1 "
    "quantecon==0.11.4 stumpy==1.14.1 tslearn==0.11.0"
)
F4, I4 = np.float32, np.int32


def loaded(name):
    module, _, function = name.rpartition(".")
    return vars(importlib.import_module(module))[function]


def _rows_of_one(r, *shape):
    table = r.random(shape)
    return table / table.sum(-1, keepdims=True)


def _definite(r, n):
    table = r.normal(size=(n, n))
    return table @ table.T + n * np.eye(n)


def _sparse_vector(r, n):
    return np.sort(r.choice(4 * n, n, replace=False)).astype(I4), r.random(n, F4)


def _intervals(r, n):
    starts = r.random(n) * 100
    return np.stack([starts, starts + 2 + r.random(n)], 1)


def _warping(r, n):
    total = np.full((n + 1, n + 1), np.inf)
    total[1, 1] = 0.0
    moves = np.array([[1, 1], [0, 1], [1, 0]])
    return r.random((n, n)), total, np.zeros(total.shape, I4), moves, np.ones(3), np.zeros(3), 1, 1


def _kernels(r, n):
    lengths, dilations = r.choice([7, 9, 11], n), r.integers(1, 9, n)
    return (
        r.normal(size=(n, 11)),
        lengths,
        r.normal(size=n),
        dilations,
        (lengths - 1) * dilations // 2 * (dilations % 2),
    )


def _grid_matrix(side):
    line = scipy.sparse.diags([-1.0, 2.1, -1.0], [-1, 0, 1], (side, side))
    matrix = scipy.sparse.kronsum(line, line).tocsc()
    n, most = side * side, 40 * side * side
    given = matrix.data, matrix.indices.astype(int), matrix.indptr.astype(int)
    return n, *given, np.zeros(most), np.zeros(most, int), np.zeros(n + 1, int), 1e-3, 0.0, most, 0.0, True


def _tree(r, n):
    nodes = n // 4
    parts = np.zeros((nodes, 2, 3), F4), np.zeros(nodes, F4), r.random((n, 3), F4), np.arange(n), 8
    return *(np.zeros(nodes, int) for _ in range(5)), *parts


def _windows(r, n, size):
    starts = r.integers(0, size // 2, n)
    return np.stack([starts, starts + r.integers(3, size // 2, n)], 1)


def _laplacian_room(side):
    n = side * side
    return np.zeros((n, 5, 5)), np.zeros(25 * n, int), np.zeros(n + 1, int), np.zeros((side, side), bool)


def _trimap(r, side):
    known = r.choice([0, 0.5, 1], (side, side)).astype(F4)
    return known.copy(), known, r.random((side, side, 3), F4), 4, F4(0.3)


def _series(r, n):
    return r.normal(size=n).cumsum()


def _flags(n):
    return np.ones(n, bool)


CASES = {
    "antropy.entropy._numba_sampen": lambda r: (r.normal(size=700), 2, 0.2),
    "antropy.entropy._lz_complexity": lambda r: (r.integers(0, 2, 2000, np.uint32),),
    "antropy.fractal._higuchi_fd": lambda r: (_series(r, 30_000), 10),
    "antropy.fractal._dfa": lambda r: (r.normal(size=6000),),
    "librosa.core.audio.__lpc": lambda r: (
        r.normal(size=20_000), 16, np.eye(17)[0], np.eye(17)[0], np.zeros(1), np.zeros(1), 1e-30
    ),
    "librosa.core.spectrum.__overlap_add": lambda r: (np.zeros(128 * 1003), r.random((512, 1000)), 128),
    "librosa.sequence.__dtw_calc_accu_cost": lambda r: _warping(r, 250),
    "librosa.sequence.__dtw_backtracking": lambda r: (
        r.integers(0, 3, (3000, 3000), I4), np.array([[1, 1], [0, 1], [1, 0]]), False
    ),
    "librosa.sequence.__rqa_dp": lambda r: (r.random((150, 150)) * (r.random((150, 150)) < 0.3), 1.0, 1.0, True),
    "librosa.sequence._viterbi": lambda r: tuple(
        np.log(_rows_of_one(r, *shape)) for shape in [(2000, 24), (24, 24), (24,)]
    ),
    "librosa.util.matching.__match_intervals": lambda r: (_intervals(r, 300), _intervals(r, 300), False),
    "librosa.util.matching.__match_events_helper": lambda r: (
        np.zeros(20_000, I4), r.random(20_000), r.random(5000), True, True
    ),
    "particles.binary_smc.jitted_chol_and_fr": lambda r: (
        r.random((500, 20)) < 0.4, _definite(r, 20), r.random(20), 0.1
    ),
    "particles.hilbert.hilbert_array": lambda r: (r.integers(1, 1000, (1000, 3)),),
    "particles.resampling.inverse_cdf": lambda r: (np.sort(r.random(200_000)) * 0.99, _rows_of_one(r, 200_000)),
    "particles.resampling.ssp": lambda r: (_rows_of_one(r, 50_000), 50_000),
    "pymatting.alpha.estimate_alpha_sm.expand_trimap": lambda r: _trimap(r, 80),
    "pymatting.foreground.estimate_foreground_ml._estimate_fb_ml": lambda r: (
        r.random((48, 48, 3), F4), r.random((48, 48), F4), F4(1e-2), 10, 2, 32, F4(1)
    ),
    "pymatting.laplacian.cf_laplacian._cf_laplacian": lambda r: (r.random((50, 50, 3)), 1e-7, 1, *_laplacian_room(50)),
    "pymatting.laplacian.lbdm_laplacian._lbdm_laplacian": lambda r: (r.random((30, 30, 3)), 1e-3, 1),
    "pymatting.laplacian.rw_laplacian._rw_laplacian": lambda r: (r.random((60, 60, 3)), 0.1, 1),
    "pymatting.preconditioner.ichol._ichol": lambda r: _grid_matrix(50),
    "pymatting.util.boxfilter.boxfilter_rows_same": lambda r: (r.random((700, 700)), 5),
    "pymatting.util.distance._propagate_distance": lambda r: (np.where(r.random((250, 250)) < 0.02, 0, 1e20),),
    "pymatting.util.kdtree._make_tree": lambda r: _tree(r, 8000),
    "pynndescent.distances.circular_kantorovich": lambda r: (r.random(50_000), r.random(50_000), 1),
    "pynndescent.distances.correlation": lambda r: (r.random(200_000), r.random(200_000)),
    "pynndescent.distances.jensen_shannon_divergence": lambda r: (r.random(100_000), r.random(100_000)),
    "pynndescent.distances.mahalanobis": lambda r: (r.random(500), r.random(500), _definite(r, 500)),
    "pynndescent.optimal_transport.sinkhorn_distance": lambda r: (
        _rows_of_one(r, 100), _rows_of_one(r, 100), r.random((100, 100)), 0.1
    ),
    "pynndescent.search_graph._forward_csr": lambda r: (r.integers(-1, 9000, (9000, 15), I4), r.random((9000, 15), F4)),
    "pynndescent.sparse.sparse_sum": lambda r: (*_sparse_vector(r, 100_000), *_sparse_vector(r, 100_000)),
    "pynndescent.sparse.sparse_correlation": lambda r: (*_sparse_vector(r, 5000), *_sparse_vector(r, 5000), 20_000),
    "pynndescent.utils.deheap_sort": lambda r: (
        r.integers(0, 999, (2000, 20), I4), -np.sort(-r.random((2000, 20), F4))
    ),
    "pynndescent.utils.rejection_sample": lambda r: (1000, 5000, r.integers(2, 2**31, 3)),
    "pyts.approximation._paa._paa": lambda r: (r.random((500, 400)), 500, 400, *np.arange(0, 400, 8) + [[0], [8]], 50),
    "pyts.classification._time_series_forest.extract_features": lambda r: (
        r.random((100, 300)), 100, 60, _windows(r, 60, 300)
    ),
    "pyts.image._mtf._markov_transition_field": lambda r: (
        r.integers(0, 8, (20, 150)), r.random((20, 8, 8)), 20, 150, 8
    ),
    "pyts.image._recurrence._recurrence_plot_dimn": lambda r: (r.random((10, 150, 3)), 10, 150, 3),
    "pyts.metrics._dtw._accumulated_cost_matrix_no_region": lambda r: (r.random((450, 450)),),
    "pyts.metrics._dtw._return_path": lambda r: (r.random((2500, 2500)).cumsum(0).cumsum(1),),
    "pyts.transformation._rocket.generate_kernels": lambda r: (10_000, 500, np.array([7, 9, 11]), 3),
    "pyts.transformation._rocket.apply_all_kernels": lambda r: (r.normal(size=(8, 200)), *_kernels(r, 50)),
    "quantecon._gridtools.simplex_grid": lambda r: (5, 30),
    "quantecon._inequality.gini_coefficient": lambda r: (r.random(800),),
    "quantecon._lss.simulate_linear_model": lambda r: (
        _rows_of_one(r, 6, 6) * 0.9, r.random(6), r.normal(size=(6, 9999)), 10_000
    ),
    "quantecon.game_theory.game_generators.bimatrix_generators._populate_blotto_payoff_arrays": lambda r: (
        (np.zeros((200, 200)), np.zeros((200, 200))), r.integers(0, 9, (200, 4)), r.random((4, 2))
    ),
    "quantecon.markov.core._generate_sample_paths": lambda r: (
        _rows_of_one(r, 30, 30).cumsum(1), r.integers(0, 30, 20), r.random((20, 4999)), np.zeros((20, 5000), int)
    ),
    "quantecon.markov.gth_solve._gth_solve_jit": lambda r: (_rows_of_one(r, 120, 120), np.zeros(120)),
    "quantecon.optimize.lcp_lemke.lcp_lemke": lambda r: (_definite(r, 70), r.normal(size=70)),
    "quantecon.optimize.linprog_simplex.linprog_simplex": lambda r: (
        r.random(90), r.random((70, 90)), 1 + r.random(70)
    ),
    "quantecon.optimize.minmax.minmax": lambda r: (r.normal(size=(50, 50)),),
    "quantecon.quad._qnwnorm1": lambda r: (150,),
    "quantecon.quad._qnwbeta1": lambda r: (150, 2.0, 3.0),
    "stumpy.aamp._aamp": lambda r: (
        _series(r, 400), _series(r, 400), 20, _flags(381), _flags(381), 2.0, np.arange(-380, 381), False, 1
    ),
    "stumpy.core._merge_topk_PI": lambda r: (
        *np.sort(r.random((2, 3000, 5))), *r.integers(0, 50, (2, 3000, 5))
    ),
    "stumpy.core._p_norm_distance_profile": lambda r: (_series(r, 50), _series(r, 10_000), 3.0),
    "stumpy.core._rolling_isconstant": lambda r: (_series(r, 20_000), 30),
    "stumpy.core._welford_nanvar": lambda r: (_series(r, 100_000), 50, _flags(99_951)),
    "tslearn.metrics._dtw._njit_accumulated_matrix": lambda r: (
        r.random((300, 2)), r.random((300, 2)), np.ones((300, 300), bool)
    ),
    "tslearn.metrics.cycc.cdist_normalized_cc": lambda r: (
        r.random((25, 60, 1)), r.random((25, 60, 1)), -np.ones(25), -np.ones(25), False
    ),
    "tslearn.metrics.cysax.cydist_sax": lambda r: (
        *r.integers(0, 8, (2, 50_000, 2)), np.sort(r.normal(size=7)), 400_000
    ),
    "tslearn.metrics.dtw_variants._njit_lb_envelope": lambda r: (r.random((10_000, 2)), 10),
    "tslearn.metrics.dtw_variants._njit_subsequence_cost_matrix": lambda r: (r.random((80, 2)), r.random((1000, 2))),
    "tslearn.metrics.soft_dtw_fast._njit_soft_dtw": lambda r: (r.random((200, 200)), np.zeros((202, 202)), 1.0),
}  # fmt: skip
