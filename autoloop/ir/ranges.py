"""What is known about integer scalars: each as a sum of multiples of simpler ones, and its least and greatest value."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoloop.ir import Op, Value, scalar
from autoloop.ir.builder import Builder

MAX_STEPS = 1 << 60  # No loop lives to take more.
MAX_DEPTH = 40  # How far back to follow a computation, so that a long chain cannot exhaust Python's stack.


@dataclass
class Affine:
    """`offset + sum(factor * value)`. Machine integers wrap, so it equals its value only where it fits the type."""

    terms: dict[Value, int]
    offset: int = 0

    def __add__(self, other: Affine) -> Affine:
        terms = dict(self.terms)
        for value, factor in other.terms.items():
            terms[value] = terms.get(value, 0) + factor
        return Affine({value: factor for value, factor in terms.items() if factor}, self.offset + other.offset)

    def __mul__(self, scale: int) -> Affine:
        terms = {value: factor * scale for value, factor in self.terms.items() if scale}
        return Affine(terms, self.offset * scale)

    def __sub__(self, other: Affine) -> Affine:
        return self + other * -1

    def shifted(self, amount: int) -> Affine:
        return Affine(self.terms, self.offset + amount)

    def without(self, value: Value) -> Affine:
        return Affine({other: factor for other, factor in self.terms.items() if other is not value}, self.offset)

    def build(self, out: Builder, dtype: np.dtype) -> Value:
        def wrapped(number: int) -> Value:
            return scalar(np.uint64(number % 2**64).astype(dtype), dtype)

        total = None if self.terms and not self.offset else wrapped(self.offset)
        for value, factor in self.terms.items():
            term = out.convert(value, dtype)
            term = term if factor == 1 else out.apply("mul", term, wrapped(factor))
            total = term if total is None else out.apply("add", term, total)
        assert total is not None
        return total


@functools.cache
def limits(dtype: np.dtype) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def stride(loop: Op, position: int) -> Value | None:
    """What each step adds to an integer carry, if the step does nothing else to it. It may vary."""
    param, addition = loop.body.params[position], loop.body.results[position].made_by("add")
    if param.kind != "i" or param.shape or addition is None or param not in addition.inputs:
        return None
    return addition.inputs[1 - addition.inputs.index(param)]


def limits_if_positive(count: Value) -> list[Value]:
    """Values that `count` does not exceed. Inside its loop it is positive, so a case that is not was not taken."""
    if least := count.made_by("min"):
        return [limit for value in least.inputs for limit in limits_if_positive(value)]
    if choice := count.made_by("max", "select_n"):
        cases = choice.inputs[choice.name == "select_n" :]
        positive = [case for case in cases if case.constant is None or case.constant > 0]
        if len(positive) == 1:
            return limits_if_positive(positive[0])
    return [count]


class Ranges:
    """Answers hold wherever the value is in scope: a counter exists only while its loop runs."""

    def __init__(self) -> None:
        self._forms: dict[Value, Affine] = {}
        self._exact: dict[Value, Affine] = {}
        self._bounds: dict[Value, tuple[int, int]] = {}
        self._depth = 0

    def form(self, value: Value) -> Affine:
        if value.constant is not None:
            return Affine({}, int(value.constant))
        if value not in self._forms:
            self._depth += 1
            form = self._derive(value.op) if value.op and not value.shape and self._depth < MAX_DEPTH else None
            self._depth -= 1
            self._forms[value] = form or Affine({value: 1})
        return self._forms[value]

    def _derive(self, op: Op) -> Affine | None:
        if op.name not in ("add", "sub", "neg", "mul", "convert") or not {op.inputs[0].kind, op.output.kind} <= {
            "i",
            "u",
        }:
            return None
        forms = [self.form(value) for value in op.inputs]
        if op.name == "convert":
            return forms[0] if self._fits(forms[0], op.inputs[0]) and self._fits(forms[0], op.output) else None
        if op.inputs[0].dtype != op.output.dtype:
            return None
        match op.name:
            case "add":
                return forms[0] + forms[1]
            case "sub":
                return forms[0] - forms[1]
            case "neg":
                return forms[0] * -1
        if not forms[0].terms:
            return forms[1] * forms[0].offset
        return None if forms[1].terms else forms[0] * forms[1].offset

    def _fits(self, form: Affine, value: Value) -> bool:
        (low, high), (least, most) = self.span(form), limits(value.dtype)
        return least <= low and high <= most

    def exact(self, value: Value) -> Affine:
        """A form that equals the value, with no wrapping."""
        if value not in self._exact:
            form = self.form(value)
            self._exact[value] = form if self._fits(form, value) else Affine({value: 1})
        return self._exact[value]

    def bounds(self, value: Value) -> tuple[int, int]:
        return self.span(self.exact(value))

    def span(self, form: Affine) -> tuple[int, int]:
        return -self._greatest(form * -1), self._greatest(form)

    def _greatest(self, form: Affine) -> int:
        best = form.offset + sum(factor * self._interval(value)[factor > 0] for value, factor in form.terms.items())
        # A counter stays below its count, which may cancel other terms: in `range(i, n)` the index is `i + k`.
        for value, factor in form.terms.items():
            if factor > 0 and len(form.terms) > 1 and (lasts := [last for last in self._lasts(value) if last.terms]):
                return min(best, *(self._greatest(form.without(value) + last * factor) for last in lasts))
        return best

    def _lasts(self, counter: Value) -> list[Affine]:
        """Bounds on the counter of a `for` loop."""
        loop = counter.binder
        if loop is None or loop.name != "for" or counter is not loop.body.params[-1]:
            return []
        return [self.exact(limit).shifted(-1) for limit in limits_if_positive(loop.count)]

    def _interval(self, value: Value) -> tuple[int, int]:
        if value not in self._bounds:
            self._bounds[value] = least, most = limits(value.dtype)
            self._depth += 1
            found = self._derive_interval(value) if self._depth < MAX_DEPTH and not value.shape else None
            self._depth -= 1
            if found and least <= found[0] <= found[1] <= most:
                self._bounds[value] = found
        return self._bounds[value]

    def _derive_interval(self, value: Value) -> tuple[int, int] | None:
        if lasts := self._lasts(value):
            return 0, max(min(map(self._greatest, lasts)), 0)
        loop = value.binder
        if loop and loop.name == "scan" and (position := loop.body.params.index(value)) < loop.carries:
            first, step = loop.inputs[position].constant, stride(loop, position)
            if first is None or step is None or step.constant is None:
                return None
            ends = int(first), int(first) + int(step.constant) * max(loop.attrs["length"] - 1, 0)
            return min(ends), max(ends)
        if loop and loop.name == "while" and value in loop.body.params and value.dtype.itemsize == 8:
            step = stride(loop, position := loop.body.params.index(value))
            if step is None or step.constant not in (1, -1):
                return None
            low, high = self.bounds(loop.inputs[position])
            return (low, high + MAX_STEPS) if step.constant > 0 else (low - MAX_STEPS, high)
        op = value.made_by(
            "max", "min", "clamp", "select_n", "mul", "div", "rem", "convert", "and", "shift_right_arithmetic"
        )
        if op is None or any(operand.kind not in "iub" for operand in op.inputs):
            return None
        lows, highs = zip(*(self.bounds(each) if each.kind != "b" else (0, 1) for each in op.inputs))
        match op.name:
            case "max":
                return max(lows), max(highs)
            case "min":
                return min(lows), min(highs)
            case "clamp":
                return min(max(lows[:2]), lows[2]), min(max(highs[:2]), highs[2])
            case "select_n":
                return min(lows[1:]), max(highs[1:])
            case "convert":
                return lows[0], highs[0]
            case "mul":
                corners = [left * right for left in (lows[0], highs[0]) for right in (lows[1], highs[1])]
                return min(corners), max(corners)
            case "div" if lows[0] >= 0 and lows[1] > 0:
                return lows[0] // highs[1], highs[0] // lows[1]
            case "and" if max(lows) >= 0:
                return 0, min(high for low, high in zip(lows, highs) if low >= 0)
            case "shift_right_arithmetic" if 0 <= lows[1] == highs[1] < 64 and value.kind == "i":
                return lows[0] >> lows[1], highs[0] >> lows[1]
            case "rem" if lows[1] > 0:
                return (0 if lows[0] >= 0 else 1 - highs[1]), highs[1] - 1
        return None

    def difference(self, left: Value, right: Value) -> tuple[int, int]:
        return self.span(self.exact(left) - self.exact(right))

    def same(self, left: Sequence[Value], right: Sequence[Value]) -> bool:
        """Whether two lists of indices are certainly equal."""
        return all(
            one is other
            or self.exact(one) == self.exact(other)
            or (one.dtype == other.dtype and self.form(one) == self.form(other))
            for one, other in zip(left, right)
        )

    def within(self, start: Value, taken: int, size: int) -> bool:
        """Whether a slice certainly fits in its axis, so that its start is not clamped."""
        low, high = self.bounds(start)
        return low >= 0 and high + taken <= size
