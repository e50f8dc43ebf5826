"""The stand-ins for generators. A method that is not written here, or not for these arguments, is a library call."""

from __future__ import annotations

import functools
import operator
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autoloop import operators
from autoloop.library import any_function
from autoloop.library.random import bits, draws, states, ziggurats
from autoloop.library.random.states import Sort
from autoloop.library.table import binds, call, xp
from autoloop.staging.control import branches
from autoloop.staging.control.truth import truth
from autoloop.staging.state.objects import StandIn
from autoloop.staging.templates.choice import Choice
from autoloop.staging.templates.merging import choose
from autoloop.tracing import failures
from autoloop.tracing.context import current
from autoloop.tracing.origins import DATA
from autoloop.tracing.signals import need_constant, refuse
from autoloop.values import integers
from autoloop.values.array import Array
from autoloop.values.checks import raise_if_any, raise_when
from autoloop.values.scalar import Scalar, dtype_of, is_number
from autoloop.values.traced import origins_of

_LARGEST_MEAN = 2.0**63 - 10 * 2**31.5
_NOT_DRAWS = ("bit_generator", "spawn", "get_state", "set_state", "getstate", "setstate")


class Stream(StandIn):
    """Its public methods are `compiled_<name>`, which give `NotImplemented` for arguments that they do not take."""

    can_leave = False

    def __init__(self, sort: Sort, parts: Sequence[Any]) -> None:
        self.source = sort.bits
        self.has_spare, self.spare, *rest = map(_as_data, parts)
        self.bits = bits.of(sort.bits, rest)

    def saved(self) -> tuple[Any, ...]:
        return self.has_spare, self.spare, *self.bits.saved()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.python_type, name):
            raise AttributeError(f"'{self.python_type.__name__}' object has no attribute '{name}'")
        if name in _NOT_DRAWS:
            refuse(f"`{name}` of a random generator is not supported in compiled code.", "Use it outside the function.")
        return functools.partial(draw, self, name)

    def by_library(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        title = f"{self.python_type.__name__}.{name}"
        if not any_function.is_possible():
            cause = f"With these arguments, `{title}` is left to its library, which only a direct, native call can do."
            refuse(cause, "Use `random`, `normal`, `uniform`, `exponential` or integers, or draw outside the function.")
        real = functools.partial(states.drawn, Sort(self.python_type, self.source), name)
        drawn = any_function.call(title, real, (self.saved(), *args), kwargs)
        value, parts = (call(operator.getitem, drawn, k) for k in (0, 1))
        self.has_spare, self.spare, *rest = parts
        self.bits.load(rest)
        return value


def _as_data(part: object) -> Any:
    """Compiling for the value of a state would compile at every call."""
    return Scalar(part.raw, part.kind, DATA, part._form) if isinstance(part, Scalar) else part


def draw(stream: Stream, name: str, /, *args: Any, **kwargs: Any) -> Any:
    for k, each in enumerate(args):
        if isinstance(each, Choice):
            return branches.for_each_at(args, k, functools.partial(draw, stream, name, **kwargs))
    rule = getattr(type(stream), f"compiled_{name}", None)
    applies = (
        rule is not None and (stream.bits.is_compiled or name == "shuffle") and binds(rule, (stream, *args), kwargs)
    )
    value = rule(stream, *args, **kwargs) if rule and applies else NotImplemented
    return stream.by_library(name, *args, **kwargs) if value is NotImplemented else value


def method_of(stream: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return call(getattr(stream, name), *args, **kwargs) if isinstance(stream, Stream) else stream.constant("")


def _floats(*parameters: Any) -> list[Any]:
    arrays = [each if is_number(each) else xp.asarray(each, float) for each in parameters]
    return [each if isinstance(each, Array) and each.ndim else call(float, each) for each in arrays]


def _shaped(one: Callable[..., Any], size: Any, dtype: type, like: Sequence[Any] = (), takes: bool = False) -> Any:
    """One draw, or an array of `size` or of the shape of the parameters `like`, which `one` gets if it `takes` them."""
    arrays = [each for each in like if isinstance(each, Array)]
    if size is None and not arrays:
        return one(*like) if takes else one()
    out = xp.empty(xp.broadcast_arrays(*arrays)[0].shape if size is None else size, dtype)
    spread = [xp.broadcast_to(each, out.shape) for each in like]
    flat = xp.empty(out.size, dtype)
    draws.filled(flat, one, *(map(xp.ravel, spread) if takes else ()))
    return xp.reshape(flat, out.shape)


def _require(holds: object, message: str) -> None:
    if isinstance(holds, Array):
        raise_if_any(~holds, ValueError, message)
    else:
        raise_when(integers.negate(truth(holds)), ValueError, message)


def _not_negative(value: Any, name: str) -> None:
    _require(xp.logical_or(~xp.signbit(value), value != value), f"{name} < 0")


def _without_derivative(parameter: Any) -> None:
    if current().differentiable and origins_of(parameter):
        use = "as a parameter of a distribution that has no derivative with respect to it"
        need_constant(origins_of(parameter), use, "Under a transformation, give it a constant.")


def _is_int(value: Any) -> bool:
    if isinstance(value, Scalar) or not is_number(value):
        return is_number(value) and value.letter in "iu" and value.dtype != np.uint64
    return dtype_of(value).kind in "iu" and abs(int(value)) < 2**62


class _OfNumPy(Stream):
    one_normal: Callable[[], Any]
    one_exponential: Callable[[], Any]
    one_below: Callable[[Any], Any]

    def compiled_random(self, size: Any = None) -> Any:
        return _shaped(self.bits.double, size, float)

    def compiled_standard_normal(self, size: Any = None) -> Any:
        return _shaped(self.one_normal, size, float)

    def compiled_standard_exponential(self, size: Any = None) -> Any:
        return _shaped(self.one_exponential, size, float)

    def compiled_uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        low, high = _floats(low, high)
        raise_if_any(~xp.isfinite(span := high - low), OverflowError, "Range exceeds valid bounds")
        if self.python_type is np.random.Generator:
            _not_negative(span, "high - low")
        return low + span * _shaped(self.bits.double, size, float, (low, span))

    def compiled_normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        loc, scale = _floats(loc, scale)
        _not_negative(scale, "scale")
        return loc + scale * _shaped(self.one_normal, size, float, (loc, scale))

    def compiled_lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        _not_negative(_floats(sigma)[0], "sigma")
        return _floats(xp.exp(self.compiled_normal(mean, sigma, size)))[0]

    def compiled_exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        [scale] = _floats(scale)
        _not_negative(scale, "scale")
        return scale * _shaped(self.one_exponential, size, float, [scale])

    def compiled_gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        shape, scale = _floats(shape, scale)
        _without_derivative(shape)
        _not_negative(shape, "shape")
        _not_negative(scale, "scale")
        is_nan = integers.flag(truth(xp.any(shape != shape)))
        failures.refuse_when(is_nan, "A gamma's shape is NaN.", "Test for it first.", always=True)
        return scale * _shaped(lambda each, _: draws.gamma(self, call(float, each)), size, float, (shape, scale), True)

    def compiled_poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        [lam] = _floats(lam)
        _without_derivative(lam)
        _require(lam >= 0, "lam < 0 or lam is NaN")
        _require(lam <= _LARGEST_MEAN, "lam value too large")
        return _shaped(lambda mean: draws.poisson(self.bits, call(float, mean)), size, int, [lam], True)

    def _integers(self, low: Any, high: Any, size: Any, extra: int = 0) -> Any:
        low, high = (0, low) if high is None else (low, high)
        if not (_is_int(low) and _is_int(high)):
            return NotImplemented
        low = call(int, low)
        most = call(int, high) + extra - 1 - low
        is_wanted = size is None or integers.less(0, xp.empty(size, bool).size)
        raise_when(integers.both(is_wanted, integers.less(most, 0)), ValueError, "low >= high")
        most = integers.maximum(most, 0)
        return _shaped(lambda: low + integers.within(self.one_below(most), 0, integers.upper(most)), size, int)

    def compiled_shuffle(self, x: object) -> Any:
        if not (type(x) is list or (isinstance(x, Array) and x.ndim)):
            return NotImplemented
        if self.bits.is_compiled:
            return draws.shuffle(self.bits, x, isinstance(x, Array) and x.ndim > 1)
        order = self.by_library("permutation", call(len, x))  # The library would shuffle a copy.
        shuffled = (
            x[order] if isinstance(x, Array) else call(list, call(map, functools.partial(operator.getitem, x), order))
        )
        return call(operator.setitem, x, slice(None), shuffled)

    def compiled_permutation(self, x: Any) -> Any:
        self.compiled_shuffle(items := xp.arange(x) if _is_int(x) else xp.array(x))
        return items if items.ndim else NotImplemented

    def compiled_choice(self, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        items = None if _is_int(a) else xp.asarray(a)
        if replace is not True or (items is not None and items.ndim != 1):
            return NotImplemented
        count = call(int, a) if items is None else items.shape[0]
        places = self._integers(count, None, size) if p is None else self._weighted(count, p, size)
        if items is None:
            return call(int, places) if size is None else places
        return items[places]

    def _weighted(self, count: Any, p: Any, size: Any) -> Any:
        precision = max(
            np.finfo(each).eps for each in (float, getattr(p, "dtype", float)) if np.dtype(each).kind == "f"
        )
        p = xp.asarray(p, float)
        _require(p.ndim == 1 and integers.equal(p.size, count), "a and p must have same size")
        _require(p >= 0, "probabilities are not non-negative")
        totals = xp.cumsum(p)
        _require(abs(totals[-1] - 1) <= float(precision) ** 0.5, "probabilities do not sum to 1")
        return xp.searchsorted(totals / totals[-1], self.compiled_random(size), side="right")


class Generator(_OfNumPy):
    python_type = np.random.Generator

    def one_normal(self) -> Any:  # type: ignore[override]
        return draws.normal(self.bits, *ziggurats.normal())

    def one_exponential(self) -> Any:  # type: ignore[override]
        return draws.exponential(self.bits, *ziggurats.exponential())

    def one_below(self, most: Any) -> Any:  # type: ignore[override]
        return draws.scaled(self.bits, most)

    def compiled_integers(self, low: Any, high: Any = None, size: Any = None, *, endpoint: Any = False) -> Any:
        drawn = self._integers(low, high, size, int(bool(endpoint)))
        return call(np.int64, drawn) if is_number(drawn) else drawn


class RandomState(_OfNumPy):
    python_type = np.random.RandomState
    compiled_random_sample = _OfNumPy.compiled_random

    def one_normal(self) -> Any:  # type: ignore[override]
        return draws.polar_normal(self, self.bits)

    def one_exponential(self) -> Any:  # type: ignore[override]
        return call(float, -xp.log(1.0 - self.bits.double()))

    def one_below(self, most: Any) -> Any:  # type: ignore[override]
        return draws.masked(self.bits, most)

    def compiled_rand(self, *shape: Any) -> Any:
        return self.compiled_random(shape or None)

    def compiled_randn(self, *shape: Any) -> Any:
        return self.compiled_standard_normal(shape or None)

    def compiled_randint(self, low: Any, high: Any = None, size: Any = None) -> Any:
        return self._integers(low, high, size)

    def compiled_seed(self, seed: Any) -> Any:
        if not _is_int(seed) or self.source != "MT19937":
            return NotImplemented
        _require(xp.logical_and(seed >= 0, seed < 2**32), "Seed must be between 0 and 2**32 - 1")
        self.has_spare, self.spare = 0, 0.0
        return self.bits.seed(call(int, seed))


class Random(Stream):
    """Most methods of Python's generator are Python code over `random` and `getrandbits`, which is converted."""

    python_type = random.Random

    @property
    def gauss_next(self) -> Any:
        return choose(truth(self.has_spare), [None, self.spare])

    @gauss_next.setter
    def gauss_next(self, value: Any) -> None:
        self.has_spare, self.spare = (0, 0.0) if value is None else (1, value)

    def compiled_random(self) -> Any:
        return self.bits.double()

    def compiled_getrandbits(self, count: Any, /) -> Any:
        too_many = integers.flag(integers.less(63, count := integers.as_index(count)))
        failures.refuse_when(
            too_many, "So many random bits do not fit in a 64-bit integer.", "Draw fewer.", always=True
        )
        return draws.some_bits(self.bits, count)

    def _randbelow(self, count: Any) -> Any:
        return integers.within(draws.below(self, integers.maximum(count, 1)), 0, max(integers.upper(count) - 1, 0))

    def compiled_randrange(self, start: Any, stop: Any = None, step: Any = 1) -> Any:
        numbers = (start,) if stop is None else (start, stop, step)
        if not all(map(_is_int, numbers)) or (stop is None and step != 1):
            return NotImplemented
        values = call(range, *numbers)
        raise_when(integers.equal(count := call(len, values), 0), ValueError, "empty range for randrange()")
        return values.start + values.step * self._randbelow(count)

    def compiled_sample(self, population: Any, k: Any) -> Any:
        return self._picked(population, "sample", k)

    def compiled_choices(self, population: Any, weights: Any = None, **options: Any) -> Any:
        return self._picked(population, "choices", weights, **options)

    def _picked(self, population: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        """The library picks positions, so that the items themselves stay here."""
        if call(type, population) not in (list, tuple, str, range):
            return NotImplemented
        places = self.by_library(name, call(range, call(len, population)), *args, **kwargs)
        return call(list, call(map, functools.partial(operator.getitem, population), places))


def _converted(name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: operators.converted(getattr(random.Random, name))(*args, **kwargs)


for _name in ("choice", "expovariate", "gauss", "lognormvariate", "normalvariate", "randint", "shuffle", "uniform"):
    setattr(Random, f"compiled_{_name}", _converted(_name))

_CLASSES: dict[type, type[Stream]] = {cls.python_type: cls for cls in (Generator, RandomState, Random)}


def stand_in(sort: Sort, parts: Sequence[Any]) -> Stream:
    return _CLASSES[sort.cls](sort, parts)
