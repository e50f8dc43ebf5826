"""The one error that autoloop raises on its own account."""

from __future__ import annotations

import linecache
from typing import Any


class AutoloopError(Exception):
    """autoloop cannot give Python's answer: says where, why, and what to change."""

    def __init__(self, cause: str, fix: str, file: str | None = None, line: int | None = None) -> None:
        self.cause, self.fix, self.file, self.line = cause, fix, file, line
        text = linecache.getline(file, line).strip() if file and line else ""
        place = f"{file}:{line}: " if file else ""
        super().__init__("\n".join([place + cause, *([f"    {text}"] if text else []), fix]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cause, self.fix, self.file, self.line)
