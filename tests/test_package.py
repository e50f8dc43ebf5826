import importlib
import importlib.resources
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import autoloop

ROOT = Path(__file__).parents[1]

TYPED = """
from autoloop import autojit

@autojit
def bare(x: float, *, n: int = 3) -> str: return ""

@autojit(checks=False)
def with_options(x: float) -> int: return 0

class Model:
    @autojit
    def step(self, x: float) -> bytes: return b""

a: str = bare(1.0, n=2)
b: int = with_options(1.0)
c: bytes = Model().step(1.0)
bare.lower(1.0)
bare("text")  # wrong
bare(1.0, m=2)  # wrong
d: str = with_options(1.0)  # wrong
Model().step()  # wrong
"""


def test_the_decorator_keeps_the_signature_for_mypy(tmp_path):
    pytest.importorskip("mypy")
    assert (importlib.resources.files(autoloop) / "py.typed").is_file()
    (tmp_path / "user.py").write_text(TYPED)
    # JAX and NumPy have no part in the signature, and reading them is most of mypy's time.
    options = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent", "--config-file="]
    command = [sys.executable, "-m", "mypy", *options, f"--cache-dir={tmp_path / 'cache'}", tmp_path / "user.py"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    wrong = {number for number, line in enumerate(TYPED.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"user\.py:(\d+): error", output))) == wrong, output


def test_the_command_that_is_installed_exists(capsys):
    module, name = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["autoloop"].split(":")
    with pytest.raises(SystemExit, match="0"):
        getattr(importlib.import_module(module), name)(["--help"])
    assert "check" in capsys.readouterr().out


def test_only_public_jax_is_used():
    private = re.compile(r"(import|from) jax\._src|from jax import _src")
    assert not [file for file in (ROOT / "autoloop").rglob("*.py") if private.search(file.read_text())]
