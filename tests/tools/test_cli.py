import importlib.util
import json
import subprocess
import sys
import textwrap

import pytest

from autoloop import to_code
from autoloop.tools.cli import main

GOOD = """
import math
import numpy as np
from numpy.linalg import solve
from scipy import special

SIZE = 8

class Model:
    def step(self, x, time=None):
        for i in range(len(x)):
            if x[i] > np.pi:
                break
            x[i] = math.sin(x[i]) + special.erf(np.float32(x[i]))
        time.sleep(0)
        return solve(np.eye(len(x)), x) + np.add.reduce(x)

def grid(x):
    n = x.shape[0] + SIZE
    if n < 0:
        raise np.linalg.LinAlgError(x)
    return np.polynomial.legendre.leggauss(n)
"""

BAD = """
import random
import time as clock
import numpy
import scipy, secrets
import numpy as np
from numpy.random import rand
from autoloop import autojit

rng = np.random.default_rng(0)
start = clock.time()

def helper(x):
    return scipy.optimize.minimize(abs, x)  # found: is not supported

@autojit
def noisy(x):
    x = x + np.random.normal() + rand() + rng.normal() + random.random() + numpy.roots(x)
    x = x + secrets.randbelow(3)  # found: random
    return helper(x) + scipy.stats.norm.rvs()  # found: random

def timed(x):
    import os
    os.remove(x)  # found: outside
    np.save("x", x)  # found: outside
    open(x)  # found: outside
    np.no_such_thing(x)  # found: does not exist
    clock.localtime()  # found: outside
    return [clock.perf_counter() for _ in x]

async def fetch(x):  # found: async
    return x

def evaluate(x):
    return eval(x)  # found: eval
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.py").write_text(GOOD)
    (tmp_path / "bad.py").write_text(BAD)

    def run(*arguments):
        status = main(arguments)
        out, err = capsys.readouterr()
        return status, out.splitlines(), err.splitlines()

    return run


def test_check_passes_what_converts(run):
    assert run("check", "good.py") == (0, [], [])


def test_check_lists_each_obstacle_with_its_line(run):
    marked = [(n, line.partition("# found: ")[2]) for n, line in enumerate(BAD.splitlines(), 1) if "# found" in line]
    status, out, _ = run("check", ".")
    assert status == 1 and len(out) == len(marked)
    for line, (number, word) in zip(out, marked):
        assert line.startswith(f"bad.py:{number}: ") and word in line


@pytest.mark.parametrize("arguments", [("bad.py:noisy",), ("--decorated", "bad.py")])
def test_check_can_keep_to_some_functions_and_their_helpers(run, arguments):
    _, out, _ = run("check", *arguments)
    assert {line.split("`")[1] for line in out} == {"noisy", "helper"}


def test_check_reads_notebooks(run, tmp_path):
    sources = ["%matplotlib inline\nimport os\n", "# Notes", ["def f():\n", "    !ls\n", "    return os.getpid()"]]
    cells = [{"cell_type": "markdown" if k == 1 else "code", "source": each} for k, each in enumerate(sources)]
    (tmp_path / "work.ipynb").write_text(json.dumps({"cells": cells}))
    status, (line,), _ = run("check", "work.ipynb")
    assert status == 1 and line.startswith("work.ipynb:cell 3:3: in `f`, `os.getpid`")
    (tmp_path / "work.ipynb").write_text("[]")
    assert run("check", "work.ipynb") == (2, [], ["work.ipynb:1: not a valid notebook: it has no list of cells"])


def test_check_goes_on_after_a_broken_file(run, tmp_path):
    (tmp_path / "a.py").write_text("def f(:\n")
    status, out, err = run("check", ".")
    assert status == 2 and out and len(err) == 1 and err[0].startswith("a.py:1: ")


def test_show_prints_what_to_code_gives(run, tmp_path):
    spec = importlib.util.spec_from_file_location("good", tmp_path / "good.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert run("show", "good.py:Model.step") == (0, to_code(module.Model.step).splitlines(), [])


def test_show_reports_a_refusal(run):
    status, out, err = run("show", "bad.py:fetch")
    assert status == 1 and not out and "async" in err[0]


@pytest.mark.parametrize(
    "arguments",
    [
        ("show", "missing.py:f"),
        ("show", "good.py:missing"),
        ("show", "good.py"),
        ("show", ".:f"),
        ("check", "missing.py"),
        ("check", "good.py:missing"),
        ("check", "empty"),
        ("check", "binary.py"),
    ],
)
def test_a_bad_target_is_one_line(run, tmp_path, arguments):
    (tmp_path / "empty").mkdir()
    (tmp_path / "binary.py").write_bytes(b"\xff\x00\xfe")
    status, out, err = run(*arguments)
    assert status == 2 and not out and len(err) == 1


def test_neither_command_runs_the_file(run, tmp_path):
    source = """
        import not_installed
        open("ran", "w")

        def outer(k):
            @not_installed.decorator
            def inner(x):
                return x if x > k else k
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(source))
    assert run("check", "script.py")[0] == 0
    command = [sys.executable, "-m", "autoloop", "show", "script.py:outer.inner"]
    assert "ops.if_exp" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert not (tmp_path / "ran").exists()
