"""Arithmetic on single numbers, and the `math` module."""
