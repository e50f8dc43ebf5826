import contextlib
import copy
import io
import itertools
import linecache
import textwrap

import pytest

from autoloop.operators import converted

_numbers = itertools.count()


def observe(fn, args):
    args, printed = copy.deepcopy(args), io.StringIO()
    with contextlib.redirect_stdout(printed):
        try:
            outcome = fn(*args)
        except Exception as error:
            outcome = type(error)
    return repr(outcome), repr(args), printed.getvalue()


@pytest.fixture
def agrees():
    """Checks each variant against the plain function: value or exception type, arguments, and printed text."""

    def check(fn, *args):
        expected = observe(fn, args)
        for variant in ("staged", "overloaded", "native"):
            assert observe(converted(fn, variant=variant), args) == expected, variant

    return check


@pytest.fixture
def define():
    """Runs source text as a notebook would, and returns its function `f`."""

    def run(text, **namespace):
        text, name = textwrap.dedent(text), f"<cell {next(_numbers)}>"
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
        exec(compile(text, name, "exec"), namespace)
        return namespace["f"]

    return run
