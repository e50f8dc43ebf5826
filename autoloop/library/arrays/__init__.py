"""NumPy's functions on traced arrays. Importing a module of rules enters them in the table."""

from autoloop.library.arrays import (
    bits,
    histograms,
    itemwise,
    mapping,
    polynomials,
    products,
    selection,
    signals,
    sorting,
    statistics,
)

__all__ = [
    "bits",
    "histograms",
    "itemwise",
    "mapping",
    "polynomials",
    "products",
    "selection",
    "signals",
    "sorting",
    "statistics",
]
