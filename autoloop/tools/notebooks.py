"""The code cells of a Jupyter notebook, as one file."""

from __future__ import annotations

import ast
import bisect
import json
import re
from pathlib import Path

_MAGIC = re.compile(r"^(\s*)(?:[\w, ]+=\s*)?[%!?].*|^(\s*)[\w.]+\?\??\s*$")
_PYTHON_CELL_MAGICS = ("%%time", "%%timeit", "%%capture", "%%prun")


class Notebook:
    """Raises `ValueError` for a file that is not one."""

    def __init__(self, path: Path) -> None:
        try:
            cells = json.loads(path.read_bytes())["cells"]
            sources = ["".join(cell["source"]) if cell["cell_type"] == "code" else "" for cell in cells]
        except (KeyError, TypeError) as error:
            raise ValueError("it has no list of cells") from error
        self._starts: list[int] = []
        self.lines: list[str] = []
        for source in sources:
            self._starts.append(len(self.lines))
            self.lines += [f"{line}\n" for line in _as_python(re.split(r"\r\n|\r|\n", source))]

    def place(self, line: int) -> str:
        cell = max(bisect.bisect_left(self._starts, line), 1)
        return f"cell {cell}:{line - self._starts[cell - 1]}"


def _as_python(lines: list[str]) -> list[str]:
    """With IPython's own commands left out, line for line."""
    if lines[0].startswith("%%") and lines[0].split()[0] not in _PYTHON_CELL_MAGICS:
        return [""] * len(lines)
    try:
        ast.parse("\n".join(lines))
    except SyntaxError:
        return [_MAGIC.sub(r"\1\2pass", line) for line in lines]
    return lines
