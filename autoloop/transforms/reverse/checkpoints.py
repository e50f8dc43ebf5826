"""Which states of a loop to keep, in a fixed number of slots, when its length is not known beforehand.

This is the dynamic checkpointing of Wang, Moin and Iaccarino. With k slots, about C(k + t, t) positions can be
revisited in reverse order while none is computed more than t times, and there is no limit on t.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autoloop.ir.slicing import put, take

_FREE = np.int32(-1)
_PINNED = np.iinfo(np.int32).max


class Checkpoints(NamedTuple):
    positions: Any  # int32[slots]
    levels: Any  # int32[slots]: how costly the stretch before each is to do again
    states: Any  # a pytree of arrays, each with one row a slot

    def store(self, position: Any, state: Any) -> Checkpoints:
        """Keep the state at `position`, which follows the latest one kept, in place of the least useful one."""
        positions, levels = self.positions, self.levels
        free = positions == _FREE
        # First a free slot, then the latest that a later one outranks, and else the latest of all.
        spares = lax.cond(jnp.any(free), lambda: free, self._outranked)
        spare = jnp.any(spares)
        slot = _argmax(jnp.where(spares | ~spare, positions, _FREE - 1))
        level = jnp.where(position == 0, _PINNED, jnp.where(spare, np.int32(0), take(levels, slot) + 1))
        states = jax.tree.map(lambda rows, row: put(rows, row, slot), self.states, state)
        chosen = lax.iota(np.int32, len(positions)) == slot
        return Checkpoints(jnp.where(chosen, position, positions), jnp.where(chosen, level, levels), states)

    def _outranked(self) -> jax.Array:
        later = self.positions[None, :] > self.positions[:, None]
        return jnp.any(later & (self.levels[None, :] > self.levels[:, None]), axis=1)

    def rewind(self, position: Any) -> tuple[Checkpoints, Any, Any]:
        """Forget what lies after `position`. Also returns the latest position left, and its state."""
        positions = jnp.where(self.positions > position, _FREE, self.positions)
        slot = _argmax(positions)
        state = jax.tree.map(lambda rows: take(rows, slot), self.states)
        return self._replace(positions=positions), take(positions, slot), state


def empty(slots: int, states: Any) -> Checkpoints:
    return Checkpoints(jnp.full(slots, _FREE), jnp.zeros(slots, np.int32), states)


def _argmax(scores: Any) -> jax.Array:
    return lax.argmax(scores, 0, np.int32)
