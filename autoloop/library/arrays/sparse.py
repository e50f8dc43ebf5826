"""A SciPy matrix in compressed sparse rows times a dense array."""

from __future__ import annotations

from typing import Any

import numpy as np

from autoloop.library.python.rewritten import rewritten
from autoloop.library.table import call, xp
from autoloop.staging.state.hidden_state import Opaque
from autoloop.values import integers
from autoloop.values.checks import raise_when


def is_csr(value: object) -> bool:
    cls = value.python_type if isinstance(value, Opaque) else type(None)
    return cls.__name__ in ("csr_matrix", "csr_array") and cls.__module__.startswith("scipy.sparse")


def product(matrix: Any, other: Any) -> Any:
    data, columns, starts, shape = (call(getattr, matrix, name) for name in ("data", "indices", "indptr", "shape"))
    dense = xp.asarray(other)
    if len(shape) != 2 or dense.ndim not in (1, 2):
        matrix.constant("")
    raise_when(integers.negate(integers.equal(dense.shape[0], shape[1])), ValueError, "dimension mismatch")
    out = xp.zeros((shape[0], *dense.shape[1:]), np.result_type(data.dtype, dense.dtype))
    _multiply(data, columns, starts, dense, out)
    return out


@rewritten
def _multiply(data: Any, columns: Any, starts: Any, dense: Any, out: Any) -> None:
    for row in range(len(out)):
        total = out[row]
        for k in range(starts[row], starts[row + 1]):
            total = total + data[k] * dense[columns[k]]
        out[row] = total
