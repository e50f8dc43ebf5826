"""Compile plain Python and NumPy loops to JAX."""
