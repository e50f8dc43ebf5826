"""`cache=True`: another process finds the program, unless anything that it depends on has changed."""

import dataclasses
import enum
import os
import subprocess
import sys
import textwrap
import types

import numpy as np
import pytest
import scipy.special

from autoloop import autojit, explain
from autoloop.jit import disk, storing
from tests.jit import test_containers
from tests.oracle import disagreement, observe, run_cell

X = np.linspace(0.1, 2.0, 50)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOLOOP_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "programs"


def compiles(f, *args):
    """How often a newly decorated `f` compiles for a call, which must be right."""
    compiled = autojit(f, cache=True)
    expected, actual = observe(f, args), observe(compiled, args)
    assert not disagreement(expected, actual, (args, {})), actual.error
    assert not compiled._cache.unstored
    return compiled._cache.compiles


def smooth(x, rate):
    for i in range(1, len(x)):
        x[i] += rate * np.exp(-x[i - 1])
    return {"last": x[-1], "part": x[3:]}


def test_a_second_process_compiles_nothing(tmp_path):
    (tmp_path / "helpers.py").write_text("SCALE = 2.0\ndef step(x):\n    return SCALE * x\n")
    script = """
        import numpy as np, helpers
        from autoloop import autojit

        @autojit(cache=True)
        def total(x, a):
            s = 0.0
            for i in range(len(x)):
                s += helpers.step(x[i])
            waves = np.sin(x * 0.0) + np.abs(np.sqrt(x * 0j))
            return s + np.linalg.solve(a, a)[0, 0] + waves.sum()

        print(total(np.ones(200_000), np.eye(3)), total._cache.compiles, total._cache.unstored)
    """
    (tmp_path / "main.py").write_text(textwrap.dedent(script))

    def run():
        done = subprocess.run([sys.executable, "-B", "main.py"], cwd=tmp_path, capture_output=True, text=True)
        return done.stdout.split() or done.stderr

    assert [run(), run()] == [["400001.0", "1"], ["400001.0", "0"]]
    (tmp_path / "helpers.py").write_text("SCALE = 2.0\ndef step(x):\n    return SCALE + x\n")
    assert run() == ["600001.0", "1"]


SOURCE = """
RATE, TABLE, LIMITS = 0.5, np.arange(4.0), {"top": 3.0}

class Kind(enum.Enum):
    LOW = 1

@dataclasses.dataclass
class Pair:
    a: float
    b: float = 7.0
    bias = 0.25

    @property
    def gap(self):
        return self.a - self.b

def scaled(k):
    return lambda v, shift=11: k * v + shift

double = scaled(2)

def f(x):
    total = TABLE[1] + other.offset
    for v in x:
        total += min(RATE * double(v), LIMITS["top"] * 9) + Pair(v).gap + Pair.bias + Kind.LOW.value
    return Pair(total)
"""


def defined(source, offset=1.0):
    """As a new process would have it: the same text under the same name, and no object in common."""
    other = types.ModuleType("other_module")
    other.offset = offset
    namespace = {"np": np, "enum": enum, "dataclasses": dataclasses, "other": other, "__name__": __name__}
    run_cell(source, namespace, "<a stored cell>")
    return namespace["f"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.5, np", "0.75, np"),
        ("3.0}", "0.1}"),
        ("LOW = 1", "LOW = 2"),
        ("7.0", "8.0"),
        ("0.25", "0.35"),
        ("a - self.b", "a + self.b"),
        ("shift=11", "shift=12"),
        ("scaled(2)", "scaled(3)"),
        ("k * v", "k / v"),
        ("total +=", "total -="),
    ],
)
def test_a_change_to_anything_that_was_read_is_a_miss(old, new):
    assert [compiles(defined(each), X) for each in (SOURCE, SOURCE, SOURCE.replace(old, new), SOURCE)] == [1, 0, 1, 0]


def test_another_module_s_global_is_a_miss_and_an_array_s_contents_are_data():
    assert [compiles(defined(SOURCE, offset), X) for offset in (1.0, 2.0)] == [1, 1]
    assert compiles(defined(SOURCE.replace("arange(4.0)", "arange(4.0) * 5")), X) == 0


def test_a_loaded_program_notices_later_changes():
    compiles(defined(SOURCE), X)
    compiled = autojit(f := defined(SOURCE), cache=True)
    assert type(compiled(X)) is f.__globals__["Pair"] and compiled._cache.compiles == 0
    f.__globals__["Pair"].gap, f.__globals__["RATE"] = 5.0, 0.1
    assert compiled(X).a == pytest.approx(f(X).a)


def test_another_installation_is_a_miss(monkeypatch):
    compiles(smooth, X, 0.5)
    monkeypatch.setattr(np, "__version__", "2.99")
    monkeypatch.setattr(storing, "_installation", storing._installation.__wrapped__)
    assert compiles(smooth, X, 0.5) == 1


def test_a_program_for_any_size_serves_new_sizes():
    compiled = autojit(smooth, cache=True)
    for n in (10, 11):
        compiled(np.ones(n), 0.5)
    assert [compiles(smooth, np.ones(n), 0.25) for n in (10, 700, 1)] == [0, 0, 0]


def test_constants_are_kept_by_value():
    def cube(n):
        return np.ones((2,) * n)

    assert [compiles(cube, n) for n in (1, 2, 1, 2)] == [1, 1, 0, 0]


def test_errors_prints_and_library_calls_come_back(capsys):
    def checked(x, k):
        print("at", x[k])
        if x[k] > 1:
            raise ValueError(f"{x[k]:.2f} is too large")
        return np.linalg.pinv(x[:4].reshape(2, 2)), scipy.special.gamma(x[k])

    assert [compiles(checked, X, k) for k in (0, 1, 49, 50)] == [1, 0, 0, 0]


@pytest.mark.parametrize(("f", "makers"), test_containers.PACKED[::3])
def test_packed_containers_come_back(f, makers):
    compiles(f, *(make(41) for make in makers))
    assert compiles(f, *(make(41) for make in makers)) == 0


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: data[::-1]])
def test_a_damaged_entry_is_replaced(folder, damage):
    compiles(smooth, X, 0.5)
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert [compiles(smooth, X, 0.5) for _ in range(2)] == [1, 0]


def test_a_folder_that_cannot_be_made_only_costs_time(folder):
    folder.parent.write_text("a file")
    assert autojit(smooth, cache=True)(X.copy(), 0.5)["last"] == pytest.approx(smooth(X.copy(), 0.5)["last"])
    assert "not kept on disk" in str(explain(autojit(smooth, cache=True), X, 0.5))


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="modes are POSIX's")
def test_the_folder_is_private_and_one_that_is_not_is_ignored(folder):
    compiles(smooth, X, 0.5)
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}
    folder.chmod(0o777)
    compiled = autojit(smooth, cache=True)
    compiled(X.copy(), 0.5)
    assert compiled._cache.compiles == 1 and "others can write" in compiled._cache.unstored


def test_the_oldest_entries_go_when_it_is_full(folder, monkeypatch):
    compiles(smooth, X, 0.5)
    [first] = folder.iterdir()
    os.utime(first, (0, 0))
    monkeypatch.setattr(disk, "MOST_BYTES", first.stat().st_size * 3 // 2)
    compiles(smooth, X, 1)
    assert len(list(folder.iterdir())) == 1 and not first.exists()


def test_explain_says_what_is_not_stored_and_why(folder):
    def by_names(x):
        for name in {"a", "bc"}:
            x = x * 2 + len(name)
        return x

    assert "the order of a set" in str(explain(autojit(by_names, cache=True), X))
    assert "runs on XLA" in str(explain(autojit(smooth, cache=True, backend="xla"), X, 0.5))
    assert "It is kept on disk" in str(explain(autojit(smooth, cache=True), X, 0.5))
    assert not list(folder.iterdir())
