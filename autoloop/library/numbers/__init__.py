"""Arithmetic on single numbers, `math` and `cmath`. Importing a module of rules enters them in the table."""

from autoloop.library.numbers import cmath_module, math_integers, math_module

__all__ = ["cmath_module", "math_integers", "math_module"]
