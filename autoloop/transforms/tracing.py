"""Traces programs from programs, once each, and always under the same settings."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxprs_in_params

from autoloop.backends.xla.devices import NO_MESH

Mask = tuple[bool, ...]
F = TypeVar("F", bound=Callable[..., Any])

_WIDE = frozenset(map(np.dtype, ["float64", "int64", "uint64", "complex128"]))


def cached(function: F) -> F:
    """Remember `function(program, *key)` for as long as the program lives. The result must not refer to it."""
    results: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()

    @functools.wraps(function)
    def lookup(program: ClosedJaxpr, *key: Any) -> Any:
        known = results.setdefault(program, {})
        if key not in known:
            known[key] = function(program, *key)
        return known[key]

    return cast(F, lookup)


def derivation(function: F) -> F:
    """Like `cached`, for a function that traces."""

    @functools.wraps(function)
    def derive(program: ClosedJaxpr, *key: Any) -> Any:
        with settings(program):
            return function(program, *key)

    return cached(cast(F, derive))


@cached
def is_wide(jaxpr: Jaxpr) -> bool:
    atoms = [*jaxpr.constvars, *jaxpr.invars, *(atom for eqn in jaxpr.eqns for atom in (*eqn.invars, *eqn.outvars))]
    if any(getattr(atom.aval, "dtype", None) in _WIDE for atom in [*atoms, *jaxpr.outvars]):
        return True
    return any(is_wide(inner) for eqn in jaxpr.eqns for inner in jaxprs_in_params(eqn.params))


def precision(program: ClosedJaxpr | Jaxpr) -> contextlib.AbstractContextManager[Any]:
    """JAX may run a rule after the scope in which a 64-bit program was traced has ended."""
    jaxpr = program.jaxpr if isinstance(program, ClosedJaxpr) else program
    return jax.enable_x64(True) if is_wide(jaxpr) else contextlib.nullcontext()


@contextlib.contextmanager
def settings(program: ClosedJaxpr) -> Iterator[None]:
    """A program's types name no mesh, which leaves XLA free to shard it, unless it holds a collective over one."""
    mesh = jax.sharding.get_abstract_mesh()
    if not any(getattr(effect, "name", None) in mesh.manual_axes for effect in program.effects):
        mesh = NO_MESH
    with precision(program), jax.sharding.use_abstract_mesh(mesh), jax.disable_jit(False):
        yield


def plain(aval: Any, *rows: int) -> jax.ShapeDtypeStruct:
    """The type without its sharding, with further leading axes."""
    return jax.ShapeDtypeStruct((*rows, *aval.shape), aval.dtype, weak_type=getattr(aval, "weak_type", False))


def trace(function: Callable[..., Any], avals: Sequence[Any], like: Sequence[Any] = ()) -> ClosedJaxpr:
    """The leading results are as weakly typed as `like`, so that a transformation changes no later promotion."""

    def typed(*args: Any) -> list[Any]:
        results = list(function(*args))
        return [*map(_as_weak_as, results, like), *results[len(like) :]]

    return jax.make_jaxpr(typed)(*map(plain, avals))


def _as_weak_as(array: Any, aval: Any) -> Any:
    if jax.typeof(array).weak_type == aval.weak_type:
        return array
    return lax.convert_element_type_p.bind(array, new_dtype=aval.dtype, weak_type=aval.weak_type, sharding=None)
