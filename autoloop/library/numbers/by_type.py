"""Operations on numbers whose type depends on the path. Each is traced for every type, and the tags pick one result.

Where the promoted numbers give the same value on every path, that value is used, and nothing depends on the tags.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autoloop.library.arrays import ufuncs
from autoloop.library.numbers.integer_ops import COMPARISONS
from autoloop.staging.control import branches
from autoloop.staging.templates.merging import choose
from autoloop.tracing import failures, guesses, places
from autoloop.values import integers, mixed, operands
from autoloop.values import raw as raws
from autoloop.values.buffers import is_case
from autoloop.values.mixed import Mixed
from autoloop.values.scalar import Scalar, dtype_of, is_number, kind_of
from autoloop.values.traced import Kind
from autoloop.values.wide import Wide

Action = Callable[..., Any]
Values = Sequence[Any]
_RING = ("add", "sub", "mul", "neg", "pos", "and", "or", "xor", "invert")
_RAISED: Any = object()


def has_mixed(values: Values) -> bool:
    return Mixed in map(type, values)


class _Paths:
    """`values` is `combinations[selector]`. Numbers that have one tag change type together."""

    def __init__(self, values: Values) -> None:
        numbers = [value for value in values if isinstance(value, Mixed)]
        self._tags = {id(number.tag.raw): (number.tag, len(number.cases)) for number in numbers}
        self._picks = list(itertools.product(*(range(count) for _, count in self._tags.values())))
        self.combinations = [self._combination(values, dict(zip(self._tags, picks))) for picks in self._picks]

    @staticmethod
    def _combination(values: Values, picks: dict[int, int]) -> list[Any]:
        return [_case(value, picks[id(value.tag.raw)]) if isinstance(value, Mixed) else value for value in values]

    def _is_at(self, k: int) -> Any:
        tags = (tag for tag, _ in self._tags.values())
        return integers.flag(integers.every(map(is_case, tags, self._picks[k])))

    @functools.cached_property
    def selector(self) -> Any:
        selector: Any
        (selector, _), *others = self._tags.values()
        for tag, count in others:
            selector = integers.add(integers.mul(integers.as_index(selector), count), integers.as_index(tag))
        return selector

    def results(self, action: Action) -> list[Any]:
        """An error counts only on its own path."""
        results, errors = [], {}
        for k, combination in enumerate(self.combinations):
            with failures.only_if(functools.partial(self._is_at, k)):
                try:
                    results.append(action(*combination))
                except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
                    results.append(_RAISED)
                    errors[k] = type(error), error.args
        if len(errors) == len(results) and len({kind for kind, _ in errors.values()}) == 1:
            raise errors[0][0](*errors[0][1])
        for k, (kind, args) in errors.items():
            if not failures.thrown(failed := self._is_at(k), kind, make := functools.partial(kind, *args)):
                failures.check_rarely(failed, make)
        return results

    def chosen(self, results: list[Any]) -> Any:
        some = next((result for result in results if result is not _RAISED), 0)
        results = [some if result is _RAISED else result for result in results]
        if _narrows_in_part(results):
            return choose(self.selector, results)
        return _chosen(list(self._tags.values()), results)


def _chosen(tags: list[tuple[Scalar, int]], results: list[Any]) -> Any:
    """One tag at a time, so that the new tag is a plain `and` or `or` of the old ones, which passes can follow.

    Joining some results may check that they fit one type, which counts only on their paths.
    """
    if not tags:
        return results[0]
    (tag, count), options = tags[0], []
    size = len(results) // count
    for k in range(count):
        with failures.only_if(functools.partial(_is_on, tag, k)):
            options.append(_chosen(tags[1:], results[k * size : (k + 1) * size]))
    return choose(tag, options)


def _is_on(tag: Scalar, k: int) -> Any:
    return integers.flag(is_case(tag, k))


def _narrows_in_part(results: Values) -> bool:
    """Whether some of them would put a Python int in a type that may not hold it, where all together need not."""
    types = {(kind_of(result), dtype_of(result)) for result in results if is_number(result)}
    python_ints = {(kind, dtype) for kind, dtype in types if (kind, dtype.kind) == (Kind.PYTHON, "i")}
    others = {dtype.name for _, dtype in types - python_ints}
    return bool(python_ints) and len(others) > 1 and not others.isdisjoint(("int32", "uint32", "uint64"))


def _case(number: Mixed, k: int) -> Any:
    """What is known about the promoted integer holds for a case too, on its path."""
    case = number.cases[k]
    if isinstance(case, Scalar) and (case.kind, case.letter) == (Kind.PYTHON, "i") and number.letter in "iu":
        lo, hi = integers.lower(number), integers.upper(number)
        if lo <= integers.upper(case) and integers.lower(case) <= hi:
            return integers.within(case, lo, hi)
    return case


def each(action: Action, *values: Any) -> Any:
    """`action(*values)`, which neither writes nor branches, with the types that they have on the path taken."""
    paths = _Paths(values)
    return paths.chosen(paths.results(action))


def apply(ufunc: np.ufunc, action: Action, values: Values, *, is_operator: bool) -> Any:
    """`action(*values)` is the ufunc of its first values, or the operator for it."""
    paths, inputs = _Paths(values), values[: ufunc.nin]
    loops = [_loop(ufunc, combination) for combination in paths.combinations]
    is_numpy = not is_operator or all(any(map(kind_of, combination)) for combination in paths.combinations)
    if is_numpy and len(set(loops)) == 1 and loops[0] and not _compares_exactly(ufunc, loops[0], inputs):
        return action(*map(_as_numpy, inputs, loops[0]), *values[ufunc.nin :])
    if not all(map(is_number, values)):
        usual = _loop(ufunc, list(map(mixed.promoted, values)))
        return of_arrays(action, values, [loop == usual for loop in loops])
    results, promoted = paths.results(action), list(map(mixed.promoted, values))
    exact, name = paths.chosen(results), ufuncs.OPERATOR_NAMES.get(ufunc, "")
    if not isinstance(exact, Scalar) or isinstance(exact, Wide) or (whole := _unchecked(action, promoted)) is None:
        return exact
    agreeing = (
        result is _RAISED or _agrees(ufunc, name, action, combination, result, promoted, whole)
        for combination, result in zip(paths.combinations, results)
    )
    if raws.canonical(dtype_of(whole)) != exact.dtype or not all(agreeing):
        return exact
    return _with_value(exact, whole)


def of_arrays(action: Action, values: Values, is_usual: Sequence[bool] | None = None) -> Any:
    """`action(*values)`, where the types of the numbers may decide the dtype of an array.

    An array of either dtype takes a branch at every use, so a direct call first guesses that the promoted types serve.
    """
    paths, promoted = _Paths(values), list(map(mixed.promoted, values))
    if is_usual is None:
        is_usual = [all(map(_is_like, combination, promoted)) for combination in paths.combinations]
    if guesses.is_disproved(site := places.stack()):
        arms = [functools.partial(action, *combination) for combination in paths.combinations]
        return branches.switch(paths.selector, arms)
    if not all(is_usual) and guesses.can_start_over():
        unusual = paths.chosen([not usual for usual in is_usual])
        guesses.start_over_when(integers.flag(unusual), site)
    return action(*promoted)


def _is_like(case: Any, promoted: Any) -> bool:
    return case is promoted or raws.letter(dtype_of(case)).replace("u", "i") == promoted.letter.replace("u", "i")


def _loop(ufunc: np.ufunc, values: Values) -> tuple[np.dtype, ...]:
    """The dtypes that NumPy computes in. Empty if it has no way."""
    try:
        return ufuncs.loop_for(ufunc, values[: ufunc.nin])[: ufunc.nin]
    except TypeError:
        return ()


def _compares_exactly(ufunc: np.ufunc, loop: Sequence[np.dtype], inputs: Values) -> bool:
    """Integers are compared as they are, so a case must not be converted."""
    is_comparison = ufuncs.OPERATOR_NAMES.get(ufunc) in COMPARISONS and loop[0].kind in "iu"
    return is_comparison and any(isinstance(x, Mixed) and x.dtype != dtype for x, dtype in zip(inputs, loop))


def _as_numpy(value: object, dtype: np.dtype) -> Any:
    if not isinstance(value, Mixed):
        return value
    data = operands.number_as(value, dtype)
    return (
        value.promoted if (value.kind, value.dtype) == (Kind.NUMPY, dtype) else Scalar(data, Kind.NUMPY, value.origins)
    )


def _unchecked(action: Action, values: Values) -> Any:
    """Each path has made its own checks."""
    with failures.only_if(lambda: False):
        try:
            return action(*values)
        except (ArithmeticError, TypeError, ValueError):
            return None


def _agrees(
    ufunc: np.ufunc, name: str, action: Action, values: Values, result: Any, promoted: Values, whole: Any
) -> bool:
    """Whether `whole`, from the promoted numbers, is `result` in its type on the path where they are `values`."""
    dtype = raws.canonical(dtype_of(whole))
    if not any(isinstance(value, Scalar) for value in values):
        return _agrees_on_constants(action, values, result, promoted, dtype)
    own, usual = _loop(ufunc, values), _loop(ufunc, promoted)
    if not (own and usual and name):
        return bool(own) and own == usual and all(map(_converts_alike, values, promoted, own))
    are_whole = all(raws.letter(dtype_of(value)) in "biu" for value in values)
    is_python = not any(map(kind_of, values))
    if name in COMPARISONS and are_whole:
        return usual[0].kind in "biu" or all(map(mixed.holds, usual, values))
    if name in COMPARISONS and is_python and not all(map(mixed.holds, usual, values)):
        return False  # Python compares an int with a float exactly.
    if own == usual and (not is_python or own[0].kind != "b"):
        return all(map(_converts_alike, values, promoted, own))
    if is_python and are_whole and dtype.kind in "iu":
        return name in _RING or all(map(mixed.holds, usual, values))
    is_exact = all(map(mixed.holds, usual, values)) and mixed.holds(dtype, result)
    if name in COMPARISONS:
        return is_exact and all(map(mixed.holds, own, values))
    # Other operations on integers lose the sign of a zero, or round in another way.
    return is_python and are_whole and is_exact and name in ("add", "sub", "abs", "pos")


def _converts_alike(value: Any, promoted: Any, dtype: np.dtype) -> bool:
    """Whether the number comes to the same in `dtype` if it is promoted on the way."""
    if value is promoted or promoted.dtype == dtype or mixed.holds(promoted.dtype, value):
        return True
    return promoted.letter in "iu"


def _agrees_on_constants(action: Action, values: Values, result: Any, promoted: Values, dtype: np.dtype) -> bool:
    try:
        with np.errstate(all="ignore"):
            converted = (
                like.python_type(value) if like is not value else value for value, like in zip(values, promoted)
            )
            return dtype.type(action(*converted)).tobytes() == dtype.type(result).tobytes()
    except (ArithmeticError, TypeError, ValueError):
        return False


def _with_value(exact: Scalar, whole: Any) -> Any:
    """A number with the types of `exact`, and the value of `whole` and all that is known about it."""
    if not isinstance(whole, Scalar):
        form = integers.form(whole) if exact.letter in "biu" else None
        whole = Scalar(exact.dtype.type(whole), exact.kind, exact.origins, form)
    value = Scalar(whole.raw, exact.kind, whole.origins, whole.form if whole.letter in "biu" else None)
    value.wrapped, value.implies = whole.wrapped, whole.implies
    return Mixed(value, exact.tag, exact.cases) if isinstance(exact, Mixed) else value
