"""How far apart two results are, and where."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from autoloop.staging.state import anatomy, objects

_FLOAT = re.compile(r"(-?\d+\.\d*(?:e[-+]?\d+)?|-?\d+e[-+]?\d+)")
_NUMBERS = (numbers.Number, np.generic, np.ndarray, jax.Array)


class Difference(NamedTuple):
    """`size` is infinite if the two cannot be subtracted. It is `tolerable` if rounding explains it."""

    where: str
    size: float
    expected: Any
    got: Any
    tolerable: bool = False


class Printed(str):
    """Output, whose floats may differ by rounding."""


def largest_difference(expected: dict[str, Any], got: dict[str, Any]) -> Difference | None:
    """The worst of those that rounding does not explain, or else the worst of all. The keys name the parts."""
    pairs = [pair for name in {**expected, **got} for pair in _pairs(name, expected.get(name), got.get(name), set())]
    scale = min(1.0, max((_largest(a) for _, a, _ in pairs if _is_inexact(a)), default=0.0))
    found = filter(None, (_difference(*pair, scale) for pair in pairs))
    return max(found, key=lambda each: (not each.tolerable, each.size), default=None)


def _pairs(where: str, a: Any, b: Any, seen: set[tuple[int, int]]) -> Iterator[tuple[str, Any, Any]]:
    """The leaves side by side, or the containers themselves where they do not match."""
    if (a is b and not isinstance(a, _NUMBERS)) or (id(a), id(b)) in seen:
        return
    if isinstance(a, Printed):
        ours, theirs = _FLOAT.split(a), _FLOAT.split(b)
        if [text.split() for text in ours[::2]] == [text.split() for text in theirs[::2]]:
            yield from ((where, np.array(float(x)), np.array(float(y))) for x, y in zip(ours[1::2], theirs[1::2]))
        else:
            yield where, str(a), str(b)
    elif isinstance(a, _NUMBERS) and isinstance(b, _NUMBERS):
        yield where, _as_array(a), _as_array(b)
    elif type(a) is type(b) and (ours_by_name := _parts(a)) is not None:
        theirs_by_name = _parts(b) or {}
        if ours_by_name.keys() != theirs_by_name.keys():
            yield (f"len({where})", len(a), len(b)) if isinstance(a, Sequence) else (where, a, b)
            return
        for name, part in ours_by_name.items():
            yield from _pairs(where + name, part, theirs_by_name[name], seen | {(id(a), id(b))})
    else:
        yield where, a, b


def _parts(value: Any) -> dict[str, Any] | None:
    if isinstance(value, Mapping):
        return {f"[{key.item() if isinstance(key, np.generic) else key!r}]": part for key, part in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, (str, bytes, range)):
        return {f"[{k}]": part for k, part in enumerate(value)}
    if objects.is_value(value) or (parts := anatomy.split(value)) is None:
        return None
    if getattr(value, "__dict__", None):
        return {f".{name}": part for name, part in vars(value).items()}
    return {f".<field {k}>": part for k, part in enumerate(parts[1])}


def _as_array(value: Any) -> np.ndarray:
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    return np.asarray(value)


def _is_inexact(value: Any) -> bool:
    return isinstance(value, np.ndarray) and bool(jnp.issubdtype(value.dtype, jnp.inexact))


def _largest(array: np.ndarray) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def _difference(where: str, a: Any, b: Any, scale: float) -> Difference | None:
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        # The copies of an object that has only its identity to compare by cannot be told apart.
        alike = type(a) is type(b) and type(a).__eq__ is object.__eq__ and not objects.is_value(a) and not _parts(a)
        return None if alike or (type(a) is type(b) and np.all(a == b)) else Difference(where, math.inf, a, b)
    if a.shape != b.shape:
        return Difference(f"{where}.shape", math.inf, a.shape, b.shape)
    unequal = (a != b) & ((a == a) | (b == b))
    if not unequal.any():
        return None
    ours, theirs = a[unequal], b[unequal]
    if epsilons := [float(jnp.finfo(each.dtype).eps) for each in (a, b) if _is_inexact(each)]:
        with np.errstate(all="ignore"):
            sizes = np.abs(ours.astype(complex) - theirs.astype(complex))
            # Half of the digits must agree, unless the value is what cancellation left of much larger ones.
            allowed = max(epsilons) ** 0.5 * np.abs(ours) + max(epsilons) ** 0.75 * max(_largest(a), scale)
        sizes[np.isnan(sizes)] = np.inf
        wrong = (sizes > allowed) | np.isinf(sizes)
    else:
        is_whole = a.dtype.kind in "biu" and b.dtype.kind in "biu"
        sizes = np.abs(ours.astype(object) - theirs.astype(object)) if is_whole else np.full(len(ours), np.inf)
        wrong = np.ones(len(ours), bool)
    worst = int(np.argmax(np.where(wrong, sizes, -1) if wrong.any() else sizes))
    index = f"[{', '.join(map(str, np.argwhere(unequal)[worst]))}]" if a.ndim else ""
    return Difference(where + index, float(sizes[worst]), ours.item(worst), theirs.item(worst), not wrong.any())
