"""A string made from traced values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autoloop.tracing.origins import Origins
from autoloop.tracing.signals import NeedsConstant
from autoloop.values.raw import Raw
from autoloop.values.traced import Traced


class Text(Traced):
    """The host formats it, as `render(values)`, when it is printed, raised or returned."""

    python_type = str

    def __init__(self, render: Callable[[Sequence[Any]], str], values: Sequence[Raw], origins: Origins) -> None:
        self.render, self.values, self._origins = render, tuple(values), origins

    @property
    def origins(self) -> Origins:
        return self._origins

    def constant(self, use: str, fix: str = "") -> Any:
        cause = f"Text that is put together only when it is printed or returned is used {use}."
        raise NeedsConstant(self.origins, cause, "Work on the numbers or letters that it is made from.")
