"""Calls of every numerical function in the library's own table, with each dtype and each keyword, on edge values.

The real function decides which arguments it takes.
`python -m tests.library.sweep [pattern [backend]]` compares them all.
"""

import functools
import importlib
import inspect
import itertools
import re
import sys
import warnings

import numpy as np

from autoloop import AutoloopError, autojit
from autoloop.library.arrays import array_methods
from autoloop.tools import support
from tests.values import cases

MODULES = ("numpy", "numpy.linalg", "numpy.fft", "numpy.lib.stride_tricks", "scipy.special", "scipy.linalg", "math",
           "cmath")  # fmt: skip
DTYPES = ("f8", "i8", "f4", "i1", "u1", "u8", "b1", "c16")

# A capital is an input in each dtype: vectors, a definite and a wide matrix, and a number.
ARGUMENTS = """
    V ## R ## P ## S ## V, W ## P, P ## P, V[:4] ## R, R.T ## V, 2 ## R, 1 ## S, T ## S, 2 ## 2, V ## V, n ## V, r
    [V, W] ## V, s, W ## s, V ## V, W, W ## V, S, T ## m, V ## m, V, W ## V, m, W ## V, n, W ## R, 0, 1
    V, 2, S ## V, W, 2
    S, T, 5 ## S, T, S ## 3 ## 3, S ## V[:3], W[:3] ## R, (5, 4) ## V, (2, 7) ## V, np.float32 ## "ij,j", P, V[:4]
    (P, False), V[:4] ## V, 1, 2 ## R, n[:4, None] % 5, 1 ## R, n[:4, None] % 5, S, 1 ## np.sum, 0, R ## np.sum, R, 0
    n, (3, 3) ## (n % 3, n % 2), (3, 3) ## [m, ~m], [V, W] ## n % 2, [V, W] ## V, [m], [S, T] ## V, W, V, W
    V, S, 2, W ## np.add, (2, 3) ## (P, n[:4] % 4), V[:4] ## [P, P, P] ## n.astype(np.uint8) ## R[None, :, :4], 2
    P, 2 ## V, (3,), (0,) ## 1, 2
"""
KEYWORDS = {
    "axis": "0 -1 None", "axes": "(1,0)", "keepdims": "True", "dtype": "np.float32 np.int16", "ddof": "1", "k": "1 -1",
    "correction": "1", "where": "m", "initial": "2", "offset": "1", "side": "'right'", "right": "True", "n": "3",
    "mode": "'same' 'wrap' 'clip' 'edge' 'r'", "ord": "1 np.inf", "weights": "s", "density": "True", "bins": "3",
    "decimals": "1 -1", "order": "'F'", "equal_nan": "True", "rtol": "0.5", "atol": "0.5", "rcond": "0.5", "num": "3",
    "endpoint": "False", "lower": "True", "upper": "True", "UPLO": "'U'", "norm": "'ortho'", "return_index": "True",
    "return_inverse": "True", "return_counts": "True", "invert": "True", "rowvar": "False", "bias": "True", "dx": "0.5",
    "prepend": "1", "append": "1", "left": "5", "nan": "2", "posinf": "3", "neginf": "3", "deg": "True", "N": "3",
    "increasing": "True", "full_matrices": "False", "compute_uv": "False", "hermitian": "True", "trans": "1",
    "unit_diagonal": "True", "assume_a": "'sym' 'pos'", "method": "'lower'", "minlength": "9", "period": "3",
    "indexing": "'ij'", "include_initial": "True", "edge_order": "2", "returned": "True", "range": "(0,2)", "b": "2",
    "rel_tol": "0.5", "abs_tol": "0.5", "trim": "'f'", "to_begin": "1", "to_end": "1", "shape": "(2,2)", "tol": "0.5",
    "ndmin": "3",
}  # fmt: skip
UNSPECIFIED = {
    "empty": "its contents", "empty_like": "its contents", "partition": "the order", "argpartition": "the order",
    "argsort": "the order of ties", "ndarray": "its contents", "iinfo": "equality", "finfo": "equality",
    "cho_factor": "the other triangle",
}  # fmt: skip
UNDEFINED = re.compile(r"np\.u(int|long)\w*\(._[fc]\d+_edge|np\.interp\(\w+, [VW]|(np\.|V.*)searchsorted\([^s]")
"""NaN as an unsigned integer, and a search among points that are not in order."""
LEFT_OUT = re.compile(
    r"np\.(roll|tile)\(\w+, [VW]_[fb]|np\.lexsort\([VS]|.*lu_factor\([VS]|.*fftfreq\(S_(u|i._edge)"
    r"|np\.copyto\(P_f8, P_f8, where|np\.interp\(.*period"
)
"""Arguments outside what the function is for, which it takes by accident. With a period, the points repeat."""
ROUNDED = re.compile(
    r".*(factorial|multigammaln|scipy\.linalg\.norm)\(._f4|.*special.factorial\(._[iu]._edge"
    r"|scipy\.linalg\.det\(._(f4|[iu]1)|.*polygamma\(._[iu]1"
)
"""SciPy works in the narrow type, and gives 64 bits."""


def _is_fair(case):
    return not (UNDEFINED.match(case) or LEFT_OUT.match(case) or ROUNDED.match(case))


def _edges(dtype):
    if dtype.kind == "b":
        return [False] * 7
    if dtype.kind in "iu":
        return [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 2, 1, 100]
    edges = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, -1.0, 2.5])
    return edges if dtype.kind != "c" else list(map(complex, np.roll(edges, 3), edges))


def _inputs():
    made, rng = {name: cases.INPUTS[name] for name in "nmr"} | {"s": np.arange(1.0, 8)}, np.random.default_rng(1)
    for code in DTYPES:
        dtype = np.dtype(code)

        def plain(*shape, dtype=dtype):
            if dtype.kind in "iub":
                return rng.integers(dtype.kind != "b", 2 if dtype.kind == "b" else 6, shape).astype(dtype)
            real, imag = rng.uniform(0.1, 0.9, (2, *shape))
            return (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)

        edges, square = np.array(_edges(dtype), dtype), plain(4, 4)
        definite = (np.eye(4) if dtype.kind == "b" else 1 * square + square.T.conj() + 40 * np.eye(4)).astype(dtype)
        usual = {"V": plain(7), "W": plain(7), "P": definite, "R": plain(4, 5), "S": plain(1)[0], "T": plain(1)[0]}
        edgy = {"V": edges, "W": np.roll(edges, 2), "R": np.resize(edges, (4, 5)), "S": edges[0], "T": edges[1]}
        made |= {f"{name}_{code}": value for name, value in usual.items()}
        made |= {f"{name}_{code}_edge": value for name, value in (usual | edgy).items()}
    return made


INPUTS = _inputs()


@functools.cache
def names():
    """As a case would write them. A method's first argument goes before the dot."""
    support._load_scipy()
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in sorted(getattr(module, "__all__", None) or dir(module)):
            if not name.startswith("_") and support.has_rule(function := vars(module).get(name)):
                found.setdefault(id(function), f"{module.__name__.replace('numpy', 'np')}.{name}")
    methods = sorted({*array_methods.AS_FUNCTIONS, *array_methods.METHODS})
    return [*sorted(found.values()), *(f".{name}" for name in methods)]


def _written(name, arguments, suffix, keyword=""):
    for letter in "VWPRST":
        arguments = arguments.replace(".T", ".t").replace(letter, f"{letter}_{suffix}").replace(".t", ".T")
    first, _, rest = arguments.partition(", ")
    start, arguments = (first + name, rest) if name[0] == "." else (name, arguments)
    return f"{start}({', '.join(filter(None, (arguments, keyword)))})"


def _works(case):
    scope = cases.MODULES | {name: np.copy(value)[()] for name, value in INPUTS.items() if name in case}
    with warnings.catch_warnings(action="ignore"):
        try:
            eval(case, scope)
        except Exception:
            return False
    return True


def _parameters(name):
    try:
        function = eval(f"np.ndarray{name}" if name[0] == "." else name, cases.MODULES)
        return ("dtype",) if isinstance(function, np.ufunc) else inspect.signature(function).parameters
    except (TypeError, ValueError):
        return ("axis", "dtype", "keepdims")


def calls_of(name):
    """The first is the plainest."""
    fitting = (
        (arguments, code)
        for arguments in cases.lines(ARGUMENTS)
        for code in [next((code for code in DTYPES[:2] if _works(_written(name, arguments, code))), None)]
        if code and (name[0] != "." or arguments[0] in "VRPs") and _is_fair(_written(name, arguments, code))
    )
    found = []
    for arguments, code in itertools.islice(fitting, 2):
        suffixes = dict.fromkeys([code, *DTYPES, *(f"{each}_edge" for each in DTYPES)])
        found += [_written(name, arguments, suffix) for suffix in suffixes]
        keywords = (f"{key}={value}" for key in _parameters(name) for value in KEYWORDS.get(key, "").split())
        found += [_written(name, arguments, code, keyword) for keyword in keywords]
    found = [case for case in dict.fromkeys(found) if _works(case) and _is_fair(case)]
    if name == ".partition":
        return [f"{case}, {case.partition('.')[0]}.sort()" for case in found]
    shaped = "np.shape({}[0])" if name.endswith("cho_factor") else "np.shape({})"
    return list(map(shaped.format, found)) if name.rpartition(".")[2] in UNSPECIFIED else found


def faults(calls, backend="native"):
    """A refusal is no fault."""
    found, together = cases.programs(calls, INPUTS)
    found = [(text, function, make, cases.outcome(function, make())) for text, function, make in found]
    # A program with a `float16` in it runs on XLA, so the narrow dtypes, which may lead to one, go apart.
    groups = {True: [], False: []}
    for case in found:
        if not isinstance(case[3], Exception):
            groups[bool(re.search("_[iub]1", case[0]))].append(case)
    compile = functools.partial(autojit, backend=backend)
    every = (fault for group in groups.values() if group for fault in cases.faults_in(group, together, compile))
    return [fault for fault in every if f"->  {AutoloopError.__name__}" not in fault]


def main(text="", backend="native"):
    count = wrong = 0
    for name in filter(lambda name: re.search(text, name), names()):
        found = faults(calls := calls_of(name), backend)
        count, wrong = count + len(calls), wrong + len(found)
        print(*found, sep="\n", end="\n" * bool(found), flush=True)
    print(f"{count} calls, {wrong} of them wrong")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
