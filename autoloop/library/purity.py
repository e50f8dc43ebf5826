"""Which library functions may run while tracing. They do not run again, so they must give the same at every call."""

from __future__ import annotations

import contextlib
import inspect
import pickle
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from autoloop.library.table import name_of
from autoloop.staging.control.steps import Lazy
from autoloop.staging.state import hidden_state
from autoloop.tracing.signals import refuse

_PURE_PACKAGES = frozenset({
    "abc", "array", "base64", "binascii", "bisect", "builtins", "cmath", "collections", "colorsys",
    "contextlib", "copy", "dataclasses", "datetime", "decimal", "enum", "fractions", "functools", "heapq", "itertools",
    "json", "math", "ml_dtypes", "numbers", "numpy", "operator", "re", "scipy", "statistics", "string", "struct",
    "textwrap", "types", "typing", "unicodedata",
})  # fmt: skip
_IMPURE_NAMES = frozenset({
    "DataSource", "NpzFile", "__import__", "astimezone", "breakpoint", "dump", "fromfile", "fromregex", "fromtimestamp",
    "genfromtxt", "id", "info", "input", "load", "load_library", "load_npz", "loadtxt", "memmap", "now", "open",
    "open_memmap", "printoptions", "save", "save_npz", "savetxt", "savez", "savez_compressed", "set_printoptions",
    "seterr", "show_config", "show_runtime", "timestamp", "today", "urandom", "utcnow",
})  # fmt: skip
"""The exceptions within those packages."""

_PURE_IN_SCIPY = frozenset({
    "_lib", "cluster", "constants", "differentiate", "fft", "fftpack", "integrate", "interpolate", "linalg", "ndimage",
    "odr", "optimize", "signal", "sparse", "spatial", "special", "stats",
})  # fmt: skip
_TAKE_A_SEED = frozenset({
    "default_rng", "Generator", "MT19937", "PCG64", "Philox", "Random", "RandomState", "SeedSequence", "SFC64",
})  # fmt: skip
_SEEDS = frozenset({"entropy", "random_state", "rng", "seed"})


DRAWS = (
    "draws from a random state that compiled code cannot advance.",
    "Use `np.random` or a `Generator`, or draw the numbers beforehand.",
)


def objection(module: str, name: str) -> tuple[str, str] | None:
    """Why a function without a rule cannot run just once, as the rest of a sentence about it, and a fix."""
    package, part = [*module.lstrip("_").split("."), ""][:2]
    if package == "queue":
        return "is made for threads, and holds a lock.", "Use `collections.deque` or `heapq`."
    if (
        package in _PURE_PACKAGES
        and name not in _IMPURE_NAMES
        and (package != "scipy" or part in ("", *_PURE_IN_SCIPY))
    ):
        return None
    return (
        "may read or change state outside the function, and would run only while compiling.",
        "Call it outside the function, and pass in what it gives.",
    )


def _lacks_its_seed(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """SciPy's random functions are known only by the parameter that they take."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return False
    given = {**dict(zip(signature.parameters, args)), **kwargs}
    return bool(_SEEDS & signature.parameters.keys()) and all(given.get(name) is None for name in _SEEDS)


@contextlib.contextmanager
def without_drawing(function: Any) -> Iterator[None]:
    """A function of SciPy's may draw from NumPy's global state without a parameter that says so."""
    before = pickle.dumps(np.random.get_state())
    yield
    if pickle.dumps(np.random.get_state()) != before:
        _refuse_drawing(function)


def _refuse_drawing(function: Any) -> NoReturn:
    refuse(f"`{name_of(function)}` {DRAWS[0]}", DRAWS[1])


def check_repeatable(function: object, package: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    is_unseeded = package in ("numpy", "scipy") and _lacks_its_seed(function, args, kwargs)
    args = (*args, *kwargs.values())
    name, module = getattr(function, "__name__", ""), str(getattr(function, "__module__", ""))
    owner = getattr(function, "__self__", None)
    made_here = hidden_state.has_hidden_state(owner) and id(owner) in hidden_state.births()
    modules = (module, type(owner).__module__)
    is_random = package.lstrip("_") == "random" or any(each.startswith("numpy.random") for each in modules)
    is_seeded = made_here or (name in _TAKE_A_SEED and any(value is not None for value in args))
    if name == "rvs" or (is_unseeded and not (made_here and is_random)) or (is_random and not is_seeded):
        _refuse_drawing(function)
    is_exception = isinstance(function, type) and issubclass(function, BaseException)
    found = objection(module if package == "scipy" and module.startswith("scipy") else package, name)
    if found and not (is_random or made_here or is_exception):
        refuse(f"`{name_of(function)}` {found[0]}", found[1])
    if function is np.datetime64 and args and isinstance(args[0], str) and args[0].lower() in ("now", "today"):
        refuse("This reads the clock, and would do so only while compiling.", "Read it outside, and pass it in.")
    if name == "errstate" and {"raise", "call"} & {value for value in args if isinstance(value, str)}:
        refuse("Compiled code does not trap floating-point errors.", "Test the result with `np.isfinite`.")
    for value in (owner, *args):
        if hidden_state.has_hidden_state(value) and not isinstance(value, Lazy):
            hidden_state.touch(value)
