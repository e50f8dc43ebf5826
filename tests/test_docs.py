"""Runs the manual. A page's Python blocks share a namespace, and a `text` block right after one is what it prints."""

import doctest
import re
import sys
import types
from pathlib import Path

import jax
import pytest

import autoloop
from autoloop.source import limits as source_limits
from autoloop.tools import support
from autoloop.tools.cli import main
from autoloop.tracing import limits as tracing_limits

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
PAGES = [page for page in [ROOT / "README.md", *sorted(DOCS.glob("*.md"))] if BLOCK.search(page.read_text("utf-8"))]


def page(name):
    return (DOCS / name).read_text("utf-8")


def assert_matches(printed, shown):
    assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), f"It prints:\n{printed}"


@pytest.fixture
def restored_precision():
    before = jax.config.jax_enable_x64
    yield
    jax.config.update("jax_enable_x64", before)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_code_runs_and_prints_what_is_shown(path, tmp_path, capsys, monkeypatch, restored_precision):
    monkeypatch.setitem(sys.modules, "manual", module := types.ModuleType("manual"))
    for number, (code, shown) in enumerate(BLOCK.findall(path.read_text("utf-8"))):
        file = tmp_path / f"block{number}.py"
        file.write_text(code, "utf-8")
        exec(compile(code, str(file), "exec"), vars(module))
        printed = re.sub(re.escape(str(tmp_path)) + r".block\d+\.py", "walk.py", capsys.readouterr().out)
        assert_matches(printed, shown)


def test_check_prints_what_is_shown(tmp_path, monkeypatch, capsys):
    text = page("migrating.md")
    monkeypatch.chdir(tmp_path)
    Path("walk.py").write_text(BLOCK.search(text)[1])
    command, shown = re.search(r"```console\n\$ autoloop (.*?)\n(.*?)```", text, re.DOTALL).groups()
    assert main(command.split()) == 1
    assert_matches(capsys.readouterr().out, shown)


def test_the_list_of_functions_is_current():
    assert page("functions.md") == support.as_markdown() + "\n", (
        "Run `python -m autoloop functions > docs/functions.md`."
    )


def test_the_limits_are_current():
    listed = re.findall(r"\| ([\d,]+) \| `(\w+)` \|", page("differences.md"))
    actual = {
        name: value for name, value in {**vars(source_limits), **vars(tracing_limits)}.items() if name[0].isupper()
    }
    assert {name: int(value.replace(",", "")) for value, name in listed} == {
        name: value for name, value in actual.items() if isinstance(value, int) and name != "PROGRAM_FRAMES"
    }


@pytest.mark.parametrize("name", autoloop.__all__)
def test_the_api_page_has_each_public_name(name):
    assert f"`{name}" in page("api.md")


def test_the_readme_links_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text("utf-8")))
    assert linked == {path.name for path in DOCS.glob("*.md")}
