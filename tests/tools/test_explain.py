import html
import inspect
import os

import jax
import numpy as np
import pytest

from autoloop import AutoloopError, autojit
from autoloop.tools import explain


def verdicts(function, *args, **kwargs):
    """By the text of the line."""
    found = {}
    for each in explain(function, *args, **kwargs).verdicts:
        with open(each.file) as file:
            found.setdefault(file.readlines()[each.line - 1].strip(), []).append(each)
    return found


def kinds(function, *args, **kwargs):
    return {line: [each.verdict for each in found] for line, found in verdicts(function, *args, **kwargs).items()}


def halve(x):
    while x > 1:
        x /= 2
    return x


def everything(xs, n, verbose=False):
    out = np.zeros(n)
    total = 0.0
    for x in xs:
        total = total * 0.5 + halve(x)
    for i in range(n):
        if total > i:
            break
        out[i] = total
    for item in (1, "a"):
        total += len(str(item))
    if verbose:
        for k in range(3):
            print(k)
    return out, total


def test_each_loop_and_branch_gets_its_verdict_and_generated_branches_get_none():
    assert kinds(everything, np.arange(100.0), 50) == {
        "for x in xs:": ["scan"],
        "for i in range(n):": ["compiled loop"],
        "if total > i:": ["compiled branch"],
        'for item in (1, "a"):': ["unrolled"],
        "if verbose:": ["plain Python"],
        "for k in range(3):": ["not reached"],
        "while x > 1:": ["compiled loop"],
    }


def test_it_says_why_and_what_a_loop_carries():
    found = verdicts(everything, np.arange(100.0), 50)
    assert found["for x in xs:"][0].carries == ("total",)
    assert found["for i in range(n):"][0].carries == ("out",)
    assert all(each.why for line in found.values() for each in line)


def test_it_names_the_line_that_made_an_argument_static():
    static = explain(everything, np.arange(100.0), 50).static
    assert list(static) == ["n"]
    assert f":{everything.__code__.co_firstlineno + 1}:" in static["n"]


def test_it_says_how_each_loop_runs(monkeypatch):
    def waves(x):
        for i in range(len(x)):
            x[i] = np.sin(x[i])
        for i in range(1, len(x)):
            x[i] += x[i - 1]
        return x

    def remarks(function, x):
        return [each.why.rpartition("It runs ")[2] for each in explain(function, x).verdicts]

    monkeypatch.setenv("AUTOLOOP_NUM_THREADS", "2")
    x, native = (
        np.ones(100_000),
        ["as native code, on vectors and threads.", "as native code, on one thread, without vectors."],
    )
    assert remarks(waves, x) == remarks(waves, jax.numpy.asarray(x)) == native
    assert remarks(autojit(waves, backend="xla"), x) == ["on XLA."] * 2
    assert remarks(waves, x.astype(np.float16)) == ["on XLA, because it has values of type float16."] * 2


def test_independent_steps_are_reported_as_vectorised_and_nothing_runs(capsys):
    def double(x, y):
        for i in range(len(x)):
            y[i] = 2 * x[i]
        print("done")

    y = np.zeros(100_000)
    assert kinds(double, np.ones(100_000), y) == {"for i in range(len(x)):": ["vectorised"]}
    assert not y.any() and not capsys.readouterr().out


def test_a_decorated_method_keeps_its_options():
    class Model:
        @autojit(static_argnames="n")
        def run(self, x, n):
            for _ in range(n):
                x = np.sin(x)
            return x

    explanation = explain(Model().run, 1.0, n=100)
    assert [each.verdict for each in explanation.verdicts] == ["scan"]
    assert explanation.static == {"n": "You asked for that."}


def test_the_text_is_the_numbered_source():
    lines, first = inspect.getsourcelines(halve)
    text = str(explain(halve, 9.0))
    for number, line in enumerate(lines, first):
        assert f"{number}  {line.rstrip()}" in text
    assert "<- compiled loop, carries x" in text


def test_the_html_escapes_the_users_text():
    def marked(x):
        state = {"<i>": x}
        while state["<i>"] < 10:  # <script>&
            state["<i>"] += 1
        return state

    page = explain(marked, 1)._repr_html_()
    assert "<script>" not in page and "<i>" not in page
    assert html.escape("# <script>&") in page


def test_a_lambda_and_a_comprehension():
    explanation = explain(lambda xs: [x if x > 0 else 0 for x in xs], np.arange(5000.0))
    assert {each.verdict for each in explanation.verdicts} == {"vectorised", "compiled branch"}


def test_a_refusal_is_raised():
    with pytest.raises(AutoloopError, match="outside"):
        explain(lambda x: x + os.getpid(), 1.0)
