"""Functions written for Numba in published packages, as installed: are they right, and how fast beside Numba?

`pip install $(python benchmarks/published.py --requirements)` installs the packages. The right answer is that of the
plain Python source.
"""

import argparse
import contextlib
import inspect
import re
import statistics
import warnings
from collections import Counter
from unittest import mock

import numpy as np
from numba.core.dispatcher import Dispatcher
from published_cases import CASES, REQUIREMENTS, loaded
from timing import agree, measure, timed_call

from autoloop import AutoloopError, autojit


def _case(name):
    np.random.seed(0)
    function = inspect.unwrap(loaded(name), stop=lambda each: hasattr(each, "py_func"))
    return function, CASES[name](np.random.default_rng(0))


def plain_answer(name):
    """Numba cannot be switched off before the import, since some packages build ufuncs from compiled helpers."""
    function, args = _case(name)
    from_source = mock.patch.object(Dispatcher, "__call__", lambda self, *args, **named: self.py_func(*args, **named))
    with contextlib.suppress(TypeError), from_source, warnings.catch_warnings(action="ignore"):
        return timed_call(function, args)[1]
    return timed_call(function, args)[1]  # NumPy does not take Numba's types as dtypes.


def compared(name, answer, repeats):
    """The verdict, the speed over Numba's, and a remark."""
    function, args = _case(name)
    try:
        ours = measure(autojit(function), args, repeats or 1)
    except AutoloopError as error:
        return "refused", None, str(error)
    except Exception as error:
        return "crashed", None, repr(error)
    if not agree(ours.arrays, answer):
        return "wrong", None, ""
    remark = f"{ours.best * 1e3:.3f} ms; first call {ours.first:.1f} s"
    return "right", measure(function, args, repeats).best / ours.best if repeats else None, remark


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--repeats", type=int, default=15, help="0 leaves Numba out")
    parser.add_argument("--requirements", action="store_true")
    options = parser.parse_args()
    if options.requirements:
        return print(REQUIREMENTS)
    names, verdicts, speeds = [name for name in CASES if re.search(options.pattern, name)], Counter(), []
    for name in names:
        verdict, speed, remark = compared(name, plain_answer(name), options.repeats)
        verdicts[verdict] += 1
        speeds += [speed] * bool(speed)
        print(f"{name}: {verdict}", *[f"{speed:.2f}x Numba"] if speed else [], remark, sep=", ", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    if speeds:
        print(f"{statistics.geometric_mean(speeds):.2f}x Numba, the worst {min(speeds):.2f}x")


if __name__ == "__main__":
    main()
