"""Compile plain Python and NumPy loops to JAX."""

from autoloop import operators
from autoloop.errors import AutoloopError
from autoloop.jit.conversion import convert, to_code
from autoloop.jit.function import autojit

__all__ = ["AutoloopError", "autojit", "convert", "operators", "to_code"]
