import sys

import pytest

from autoloop.converters import to_code
from autoloop.errors import AutoloopError
from autoloop.operators import converted
from autoloop.source import MAX_NESTING, MAX_TREE_DEPTH


def nested_ifs(depth):
    return "def f(x):\n" + "".join(" " * level + "if x:\n" for level in range(1, depth + 1)) + " " * 99 + "return 1"


@pytest.mark.parametrize(
    "line", ["locals()", "vars()", "dir()", "eval('x')", "exec('x = 1')", "lambda: locals()", "async def g(): pass"]
)
def test_refusal_names_the_line(define, line):
    fn = define(f"def f(x):\n    x += 1\n    {line}")
    with pytest.raises(AutoloopError) as caught:
        converted(fn)
    assert (caught.value.file, caught.value.line) == (fn.__code__.co_filename, 3)


def test_async_function_is_refused(define):
    with pytest.raises(AutoloopError, match="async"):
        converted(define("async def f(): pass"))


def test_the_users_own_eval_is_not_refused(agrees, define):
    agrees(define("def f(x): return eval(x)", eval=abs), -1)


def test_nesting_up_to_the_limit_converts(agrees, define):
    agrees(define(nested_ifs(MAX_NESTING)), 1)


@pytest.mark.parametrize(
    "text",
    [
        nested_ifs(MAX_NESTING + 1),
        "def f(x): return x" + " + x" * (MAX_TREE_DEPTH + 1),
        "def f(x):\n"
        + "".join(" " * level + "try:\n" for level in range(1, 16))
        + " " * 16
        + "x()\n"
        + "".join(" " * level + "except KeyError: pass\n" for level in range(15, 0, -1)),
    ],
    ids=["ifs", "sum", "tries"],
)
def test_past_a_limit_is_refused(define, text):
    limit = sys.getrecursionlimit()
    with pytest.raises(AutoloopError):
        converted(define(text))
    assert sys.getrecursionlimit() == limit


LONG = {
    "elif": "def f(x):\n if x < 0: y = 0\n" + "".join(f" elif x == {i}: y = {i}\n" for i in range(400)) + " return y",
    "returns": "def f(x):\n" + "".join(f" if x == {i}: return {i}\n" for i in range(400)),
    "match": "def f(x):\n match x:\n" + "".join(f"  case {i}: return {i}\n" for i in range(400)),
    "or": "def f(x): return " + " or ".join(f"x == {i}" for i in range(400)),
    "sum": "def f(x): return x" + " + x" * 400,
}


@pytest.mark.parametrize("shape", LONG)
def test_long_chains_convert_and_run_on_a_shallow_stack(agrees, define, shape):
    fn = define(LONG[shape])
    for x in (0, 19, 20, 21, 399, 400):
        agrees(fn, x)
    compile(to_code(fn), "generated", "exec")


def test_work_grows_linearly(define):
    def calls_to_convert(steps):
        step = " v{0} = x + {0}\n for i in range(v{0}):\n  if i > x: return v{0}\n"
        fn, count = define("def f(x):\n" + "".join(map(step.format, range(steps)))), 0

        def count_calls(frame, event, arg):
            nonlocal count
            count += 1

        previous = sys.getprofile()
        sys.setprofile(count_calls)
        try:
            converted(fn)
        finally:
            sys.setprofile(previous)
        return count

    assert calls_to_convert(200) < 5.5 * calls_to_convert(40)
