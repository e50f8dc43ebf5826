"""Each example asserts its own answer. They run as a user would run them, since some configure JAX."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(path.name for path in (ROOT / "examples").glob("*.py"))


def run(folder, name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    environment = {key: value for key, value in os.environ.items() if key != "XLA_FLAGS"}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "UserWarning" not in result.stderr
    return result.stdout


@pytest.mark.parametrize("name", EXAMPLES)
def test_it_runs_and_is_in_the_manual(name, tmp_path):
    assert run(tmp_path, name)
    assert f"`{name}`" in (ROOT / "docs" / "examples.md").read_text("utf-8")


def test_the_sweep_runs_as_two_processes(tmp_path):
    output = run(tmp_path, "sweep.py", "--processes", "2")
    assert output.count("process 0, device") == output.count("process 1, device") == 2
