"""NumPy's and SciPy's functions, and the methods of arrays."""
