"""JAX's own references and checks, as ours."""

from __future__ import annotations

import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import checkify

from autoloop.internals import is_under_checkify
from autoloop.library import border
from autoloop.library.python import text
from autoloop.library.table import call, enter, implements, lacking
from autoloop.staging.control import branches
from autoloop.staging.control.truth import truth
from autoloop.staging.state.objects import StandIn
from autoloop.values import operands, subscripts
from autoloop.values.array import Array, result
from autoloop.values.traced import Kind, origins_of


class Ref(StandIn):
    """A `jax.Ref` is an array that is assigned into, and whose items are read as copies."""

    python_type, can_leave = jax.Ref, False

    def __init__(self, value: Any) -> None:
        self.array = Array.of(operands.load(call(jnp.asarray, value)), Kind.JAX, origins_of(value))

    def __getitem__(self, index: Any) -> Any:
        found = subscripts.get(self.array, index)
        return result(found.load(), Kind.JAX, found.origins) if isinstance(found, Array) else found

    def __setitem__(self, index: Any, value: Any) -> None:
        call(operator.setitem, self.array, index, value)

    def __len__(self) -> Any:
        return call(len, self.array)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "dtype", "ndim", "size"):
            return getattr(self.array, name)
        if name.startswith("_") or not hasattr(jax.Ref, name):
            raise AttributeError(name)
        lacking(f"jax.Ref.{name}")


def _index(index: Any) -> Any:
    return ... if index is None else index


def _swap(ref: Ref, idx: Any, value: Any) -> Any:
    old, ref[_index(idx)] = ref[_index(idx)], value
    return old


def _add(ref: Ref, idx: Any, x: Any) -> None:
    if subscripts.parse(ref.array, _index(idx)).arrays:
        subscripts.put(ref.array, idx, x, "add")
    else:
        _swap(ref, idx, ref[_index(idx)] + x)


enter(
    {
        jax.new_ref: Ref,
        jax.freeze: lambda ref: ref[...],
        jax.ref.get: lambda ref, idx=None: ref[_index(idx)],
        jax.ref.set: lambda ref, idx, value: ref.__setitem__(_index(idx), value),
        jax.ref.swap: _swap,
        jax.ref.addupdate: _add,
    },
    always=True,
)


@implements(checkify.check, always=True)
def _check(pred: Any, msg: str, *args: Any, debug: bool = False, **kwargs: Any) -> None:
    """Outside `checkify` it raises, as it does in plain JAX."""
    if is_under_checkify():
        border.call(checkify.check, (pred, msg, *args), {"debug": debug, **kwargs})
    elif not debug:

        def fail() -> None:
            raise checkify.JaxRuntimeError(text.deferred(_message, msg, *args, **kwargs))

        branches.cond(truth(pred), lambda: None, fail)


def _message(pattern: str, /, *args: Any, **kwargs: Any) -> str:
    return pattern.format(*args, **kwargs) + " (`check` failed)"
