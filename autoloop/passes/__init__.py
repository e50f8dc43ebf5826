"""Optimisation passes that serve every back end. They change no answer, except that sums of floats may be reordered."""

import importlib
from typing import Any

from autoloop.passes.notes import Note
from autoloop.passes.pipeline import prune, simplify
from autoloop.passes.switches import disabled, skipped

__all__ = ["PASSES", "Note", "disabled", "optimise", "prune", "simplify", "skipped"]


def __getattr__(name: str) -> Any:
    """The manual offers these two here, though they belong to a back end, which imports this package."""
    if name in ("PASSES", "optimise"):
        return getattr(importlib.import_module("autoloop.backends.xla.pipeline"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
