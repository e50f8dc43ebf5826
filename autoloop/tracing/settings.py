"""JAX's settings. A trace runs under ours, and the JAX code that it calls under the caller's."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

_WITHOUT_64_BITS = ("tpu", "metal")
_OTHERS = (
    "jax_default_matmul_precision", "jax_default_prng_impl", "jax_random_seed_offset", "jax_softmax_custom_jvp",
    "jax_threefry_partitionable", "jax_numpy_dtype_promotion", "jax_numpy_rank_promotion",
)  # fmt: skip
_all_values = functools.partial(operator.attrgetter(*_OTHERS), jax.config)
_contexts = itertools.count()


class Settings(NamedTuple):
    x64: bool
    dtype_promotion: Any = "standard"
    rank_promotion: Any = "allow"

    @staticmethod
    def now() -> Settings:
        return Settings(jax.enable_x64.value, jax.numpy_dtype_promotion.value, jax.numpy_rank_promotion.value)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        if self == self.now():
            yield
            return
        with (
            jax.enable_x64(self.x64),
            jax.numpy_dtype_promotion(self.dtype_promotion),
            jax.numpy_rank_promotion(self.rank_promotion),
        ):
            yield

    def canonical(self, dtype: object) -> Any:
        if self.x64 or not isinstance(dtype, np.dtype) or dtype.itemsize < 8 or dtype == np.complex64:
            return dtype
        return np.dtype(f"{dtype.kind}{dtype.itemsize // 2}")


def of_a_direct_call() -> tuple[Any, ...]:
    """Those that change what JAX's functions trace to."""
    return _all_values(), jax.sharding.get_abstract_mesh()


@jax.jit
def _numbered() -> jax.Array:
    return jax.numpy.zeros(next(_contexts))


def of_a_transformation() -> int:
    """A number for all that `jax.jit` would trace again for, such as the sizes of named axes."""
    return _numbered.eval_shape().shape[0]


def has_64_bits() -> bool:
    return jax.default_backend().lower() not in _WITHOUT_64_BITS
