import doctest
import functools
import importlib.util
import linecache
import traceback
import zipfile
import zipimport

import pytest

from autoloop import autojit
from autoloop.errors import AutoloopError
from autoloop.operators import converted

TEXT = '''\
import math

def f(größe):
    note = """é
flush left"""
# A comment left of the indent.
    if größe > 0 and \\
größe < 10:
        return math.floor(größe) + len(note)
    return 1 / größe
'''


@pytest.fixture
def load(tmp_path):
    def run(content):
        path = tmp_path / "saved file.py"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        spec = importlib.util.spec_from_file_location("saved", path)
        module = importlib.util.module_from_spec(spec)
        exec(spec.loader.source_to_code(path.read_bytes(), str(path)), vars(module))  # No stale bytecode.
        return module.f, path

    return run


SAVED = {
    "plain": TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "bom": TEXT.encode("utf-8-sig"),
    "coding line": ("# -*- coding: cp1252 -*-\n" + TEXT).encode("cp1252"),
    "tabs": TEXT.replace("    ", "\t"),
    "no final newline": TEXT.rstrip(),
    "form feed and line separator": "\f\n# \u2028\n" + TEXT,
    "decomposed accents": TEXT.replace("ö", "o\u0308"),
    "future": "from __future__ import annotations\n" + TEXT.replace("    note", "    def g(x: Later): pass\n    note"),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(load, form):
    fn, _ = load(SAVED[form])
    assert [converted(fn)(x) for x in (2.5, 20)] == [fn(x) for x in (2.5, 20)]


@pytest.mark.parametrize(
    "old, new",
    [("< 10", "< 11"), ("< 10", "< 10.0"), (" and ", " or "), ("def f", "def ("), ("+", "-")],
)
def test_an_edited_file_is_refused(load, old, new):
    fn, path = load(TEXT)
    path.write_text(TEXT.replace(old, new), encoding="utf-8")
    with pytest.raises(AutoloopError, match="edited"):
        converted(fn)


def test_lines_added_above_a_function_do_not_matter(load):
    fn, path = load(TEXT)
    path.write_text(TEXT.replace("def f", "# Why.\n\ndef f"), encoding="utf-8")
    assert converted(fn)(2.5) == fn(2.5)


def test_a_module_in_a_zip_keeps_its_encoding(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "modules.zip", "w") as archive:
        archive.writestr("saved.py", SAVED["coding line"])
    spec = zipimport.zipimporter(str(path)).find_spec("saved")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert autojit(module.f)(2.5) == module.f(2.5)


def test_a_reloaded_file_is_read_again(load):
    converted(load(TEXT)[0])
    assert converted(load("def f(x): return -x")[0])(1) == -1


def test_an_edit_is_noticed_under_pytests_rewriting(monkeypatch):
    def fn(x):
        assert x != -1, "message"
        return x + 12345

    lines = [line.replace("12345", "54321") for line in linecache.getlines(__file__)]
    with monkeypatch.context() as patch:
        patch.setattr(linecache, "getlines", lambda *args: lines)
        with pytest.raises(AutoloopError, match="edited"):
            converted(fn)
    assert converted(fn)(1) == 12346


def test_missing_source_is_refused():
    with pytest.raises(AutoloopError, match="cannot be found"):
        converted(eval("lambda: 0"))


def test_doctest():
    text = ">>> import math\n>>> def f(x):\n...     return math.floor(x) if x else 0\n>>> converted(f)(2.5)\n2"
    test = doctest.DocTestParser().get_doctest(text, {"converted": converted}, "example", None, 0)
    assert doctest.DocTestRunner(verbose=False).run(test).failed == 0


def test_lambdas_that_share_a_line():
    first, second, curried = (lambda v: v or 1), (lambda v: v or 1.0), (lambda v: lambda v: v or 2)
    assert [repr(converted(fn)(0)) for fn in (first, second, curried(0))] == ["1", "1.0", "2"]


def test_decorators_and_defaults_are_not_evaluated_again():
    seen = []

    def noted(fn):
        seen.append("decorator")
        return functools.wraps(fn)(lambda *args: -fn(*args))

    @noted
    @noted
    @noted
    def fn(x=seen.append("default") or 3):
        return x

    assert converted(fn)() == -3
    assert converted(fn.__wrapped__.__wrapped__.__wrapped__)() == 3
    assert len(seen) == 4


def test_tracebacks_show_the_users_lines(load):
    fn, path = load(TEXT)
    with pytest.raises(ZeroDivisionError) as caught:
        converted(fn)(0)
    frames = [frame for frame in traceback.extract_tb(caught.tb) if frame.filename == str(path)]
    assert [frame.lineno for frame in frames] == [7, 10]
