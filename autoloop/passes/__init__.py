"""Optimisation passes, jaxpr to jaxpr. They change no answer, except that sums of floats may be reordered.

`pipeline` gives their names and order, and `ir` the form that they work on.
"""

from autoloop.passes.notes import Note
from autoloop.passes.pipeline import PASSES, optimise, prune, simplify
from autoloop.passes.switches import disabled, skipped

__all__ = ["PASSES", "Note", "disabled", "optimise", "prune", "simplify", "skipped"]
