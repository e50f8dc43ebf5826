"""Small triangular systems as loops, which take less time than a call of the library through Python."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

MAX_ROWS = 64


def solve_triangular(a: jax.Array, b: jax.Array, **params: Any) -> jax.Array:
    """What JAX's `triangular_solve` gives for one matrix."""
    flips = params["transpose_a"] == params["left_side"]
    a = jnp.conj(a) if params["conjugate_a"] else a
    a, rest, is_lower = a.T if flips else a, b if params["left_side"] else b.T, params["lower"] != flips
    rows = jnp.arange(len(a))[:, None]

    def eliminate(step: jax.Array, rest: jax.Array) -> jax.Array:
        k = step if is_lower else len(a) - 1 - step
        solved = rest[k] if params["unit_diagonal"] else rest[k] / a[k, k]
        is_unsolved = rows > k if is_lower else rows < k
        return jnp.where(rows == k, solved, jnp.where(is_unsolved, rest - a[:, k, None] * solved, rest))

    solution = lax.fori_loop(0, len(a), eliminate, rest)
    return solution if params["left_side"] else solution.T
