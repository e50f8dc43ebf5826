import ast
import difflib
import importlib
import inspect
import textwrap

import pytest

from autoloop.converters import to_code
from autoloop.errors import AutoloopError
from autoloop.operators import converted


def functions_of(module):
    owners = [module, *(value for value in vars(module).values() if inspect.isclass(value))]
    found = {value for owner in owners for value in vars(owner).values() if inspect.isfunction(value)}
    return [fn for fn in found if fn.__code__.co_filename == module.__file__]


@pytest.mark.parametrize("name", ["contextlib", "dataclasses", "difflib", "fractions", "heapq", "shlex", "textwrap"])
def test_every_function_converts_or_is_refused(name):
    functions = functions_of(importlib.import_module(name))
    assert functions
    for fn in functions:
        try:
            converted(fn)
        except AutoloopError as error:
            assert "source" not in error.cause
        else:
            ast.parse(to_code(fn))


def test_converted_library_code_gives_the_same_answers():
    old, new = inspect.getsource(textwrap.dedent), inspect.getsource(textwrap.indent)
    matcher = difflib.SequenceMatcher(None, old, new)
    assert converted(difflib.SequenceMatcher.find_longest_match)(matcher) == matcher.find_longest_match()
    assert list(converted(difflib.unified_diff)(old.split(), new.split())) == list(
        difflib.unified_diff(old.split(), new.split())
    )
