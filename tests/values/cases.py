"""Many one-line programs, compiled together and compared with the undecorated run.

A case is a line of statements that ends in an expression. It gets its own copy of each input that it names, and its
changes to them are compared too. Python numbers go in as data, so that the compiler cannot take them for constants.
"""

import ast
import cmath
import copy
import functools
import importlib.util
import itertools
import math
import operator
import tempfile
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.special

from autoloop import AutoloopError, autojit

MODULES = {"np": np, "math": math, "cmath": cmath, "operator": operator, "scipy": scipy, "jax": jax, "jnp": jnp}
_folder = tempfile.TemporaryDirectory()
_serial = itertools.count()


def lines(cases):
    cases = cases.splitlines() if isinstance(cases, str) else cases
    return [case.strip() for line in cases for case in line.split(" ## ") if case.strip()]


def _source(k, case, inputs):
    *statements, last = ast.parse(case).body
    used = sorted({node.id for node in ast.walk(ast.parse(case)) if isinstance(node, ast.Name)} & set(inputs))
    body = [f"{name} = given['{name}']" + (".item()" if _is_python_number(inputs[name]) else "") for name in used]
    body += map(ast.unparse, statements)
    body.append(f"return {ast.unparse(last)}" if isinstance(last, ast.Expr) else ast.unparse(last))
    return used, f"def case_{k}(given):\n" + "".join(f"    {line}\n" for line in "\n".join(body).splitlines())


def _is_python_number(value):
    return type(value) in (bool, int, float, complex)


def programs(cases, inputs):
    """For each case its text, its function and a maker of fresh arguments; and a function that runs several."""
    sources = [_source(k, case, inputs) for k, case in enumerate(cases)]
    path = Path(_folder.name, f"cases_{next(_serial)}.py")
    together = "def together(chosen):\n    return lambda givens: [f(given) for f, given in zip(chosen, givens)]\n"
    path.write_text("\n".join([together, *(text for _, text in sources)]))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    vars(module).update({name: value for name, value in MODULES.items() if f"{name}." in "".join(cases)})
    spec.loader.exec_module(module)

    def maker(used):
        return lambda: {n: np.array(inputs[n]) if _is_python_number(inputs[n]) else copy.copy(inputs[n]) for n in used}

    found = [(case, getattr(module, f"case_{k}"), maker(sources[k][0])) for k, case in enumerate(cases)]
    return found, module.together


def outcome(function, given):
    with warnings.catch_warnings(action="ignore"):
        try:
            return function(given), given
        except Exception as error:
            return error


def difference(got, wanted):
    """What tells two results apart, or `None`."""
    if isinstance(wanted, Exception) and isinstance(got, Exception):
        public = next(cls for cls in type(wanted).__mro__ if not cls.__name__.startswith(("_", "UFunc")))
        return None if isinstance(got, public) else f"{got!r:.300} for {wanted!r:.200}"
    if type(got) is not type(wanted):
        return f"{type(got).__name__} {got!r:.300} for {type(wanted).__name__} {wanted!r:.200}"
    if isinstance(wanted, dict):
        return difference(list(got.values()), list(wanted.values()))
    if isinstance(wanted, (list, tuple)):
        if len(got) != len(wanted):
            return f"{len(got)} items for {len(wanted)}"
        return next(filter(None, map(difference, got, wanted)), None)
    if not isinstance(wanted, (np.ndarray, np.generic, jax.Array, float, complex)):
        return None if got == wanted else f"{got!r} for {wanted!r}"
    return _array_difference(np.asarray(got), np.asarray(wanted))


def _array_difference(got, wanted):
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"{got.dtype}{got.shape} for {wanted.dtype}{wanted.shape}"
    if wanted.dtype.kind in "fc":
        tolerance = {2: 4e-3, 4: 2e-5, 8: 1e-10}[wanted.real.dtype.itemsize]
        with np.errstate(all="ignore"):
            close = functools.partial(np.isclose, rtol=tolerance, atol=tolerance, equal_nan=True)
            wrong = ~(close(got, wanted) | (close(got.real, wanted.real) & close(got.imag, wanted.imag)))
    else:
        wrong = got != wanted
    return f"{got[wrong][:4]} for {wanted[wrong][:4]} at {np.argwhere(wrong)[:4].tolist()}" if wrong.any() else None


def faults_in(group, together, compile):
    """Halves the group until the cases that raise stand alone."""
    got = outcome(compile(together([case[1] for case in group])), [case[2]() for case in group])
    if isinstance(got, Exception) and len(group) > 1:
        return [fault for k in (0, 1) for fault in faults_in(group[k::2], together, compile)]
    gots = [got] if isinstance(got, Exception) else zip(*got)
    found = [(text, difference(each, wanted)) for (text, _, _, wanted), each in zip(group, gots)]
    return [f"{text}  ->  {fault}" for text, fault in found if fault]


def assert_cases(cases, inputs, compile=autojit):
    found, together = programs(lines(cases), inputs)
    found = [(text, function, make, outcome(function, make())) for text, function, make in found]
    returning = [case for case in found if not isinstance(case[3], Exception)]
    groups = [returning[k : k + 40] for k in range(0, len(returning), 40)]
    groups += [[case] for case in found if isinstance(case[3], Exception)]
    faults = [fault for group in groups for fault in faults_in(group, together, compile)]
    assert not faults, "\n" + "\n".join(faults)


def assert_refused(case, inputs, naming, **options):
    [(_, function, make)], _ = programs([case], inputs)
    assert not isinstance(outcome(function, make()), Exception)
    error = outcome(autojit(function, **options), make())
    assert isinstance(error, AutoloopError), repr(error)
    assert naming in error.cause and error.line


def _inputs():
    random = np.random.default_rng(0)
    square = random.normal(size=(4, 4))
    return {
        "x": random.normal(size=7),
        "y": random.normal(size=7),
        "s": np.array([-2.0, -0.5, 0.0, 0.25, 1.0, 1.5, 4.0]),
        "g": np.array([np.nan, np.inf, 1.5, -2.0, 0.75, -np.inf, np.nan]),
        "f": random.normal(size=7).astype(np.float32),
        "z": random.normal(size=7) + 1j * random.normal(size=7),
        "n": np.array([3, 0, 5, 1, 3, 6, 2]),
        "h": np.array([100, -100, 7, 0, -128, 127, 7], np.int8),
        "u": np.array([200, 100, 7, 0, 255, 1, 7], np.uint8),
        "m": np.array([True, False, True, True, False, False, True]),
        "e": np.zeros(0),
        "A": random.normal(size=(4, 5)),
        "F": np.asfortranarray(random.normal(size=(4, 5))),
        "N": random.integers(0, 4, (4, 5)).astype(np.int32),
        "Q": square,
        "P": square @ square.T + np.eye(4),
        "T": random.normal(size=(2, 3, 4)),
        "i": 2,
        "j": 5,
        "o": 0,
        "r": 0.75,
    }


INPUTS = _inputs()
"""`g[i:j]` is finite, and all around it is not."""
