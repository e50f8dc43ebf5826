"""Counted loops, which look out for Ctrl-C, and which threads may share."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from autoloop.backends.native.emit.scalars import Scalars, literal, type_of
from autoloop.backends.native.emit.text import Int, Text
from autoloop.backends.native.runtime import MAX_CHUNKS
from autoloop.ir.builder import identity

# All costs are rough numbers of cycles.
FREE_COST = 1024  # A loop that costs less than this in all burns no fuel.
OUTER_STEP_COST = 256
STRIP_COST = 1 << 24  # The most that an innermost loop does before it burns fuel.
MIN_SHARED_COST = 60_000
MIN_CHUNK_COST = 15_000
MIN_VECTOR_COST = 2_000  # Over the whole call. Vector code takes three times as long to compile.
UNBOUNDED = 1 << 62


class Span(NamedTuple):
    """`range(low, high)`, which has at most `most` items."""

    low: Int
    high: Int
    most: int


class Total(NamedTuple):
    combine: str
    dtype: np.dtype
    first: str


def _known(number: Int, otherwise: int) -> int:
    return number if isinstance(number, int) else otherwise


class Loops:
    def __init__(self, text: Text, scalars: Scalars, threads: int) -> None:
        self.text, self.scalars, self.threads = text, scalars, threads
        self.is_shared = False
        self.repeats = 1.0
        """About how often the code now being written runs."""

    def burn(self, cost: Int) -> None:
        """Every few milliseconds the fuel runs out, and the runtime is asked whether to go on."""
        text = self.text
        left = text.value("i64", f"sub i64 {text.get('%fuel', 'i64')}, {cost}")
        text.set("%fuel", "i64", left)
        with text.when(text.compare("slt", left, 0), rarely=True):
            text.set("%fuel", "i64", STRIP_COST)
            text.call_or_leave("@autoloop.poll(ptr %context, i32 %worker)")

    def length(self, span: Span) -> Int:
        return self.text.sub(self.text.greatest(span.high, span.low), span.low)

    @contextlib.contextmanager
    def repeated(self, times: float) -> Iterator[None]:
        before, self.repeats = self.repeats, min(self.repeats * times, UNBOUNDED)
        yield
        self.repeats = before

    def outer(self, span: Span, body: Callable[[Int], None], cost: float = 0) -> None:
        """A loop with loops in it. `cost` is that of the rest of a step."""
        with (
            self.repeated(span.most),
            self.text.counting(span.low, span.high, ['!"llvm.loop.unroll.disable"']) as counter,
        ):
            body(counter)
            self.burn(OUTER_STEP_COST + min(int(cost), STRIP_COST))

    def inner(
        self,
        span: Span,
        body: Callable[[Int], None],
        cost: float,
        hints: Sequence[str] = (),
        after: Callable[[], None] = lambda: None,
    ) -> None:
        """A loop with none in it, whose steps burn no fuel, so that it vectorises. `after` follows each strip."""
        text, cost = self.text, min(int(cost) + 1, STRIP_COST)
        if self.repeats * span.most * cost < MIN_VECTOR_COST:
            hints = ['!"llvm.loop.vectorize.enable", i1 false', '!"llvm.loop.unroll.disable"']
        else:
            hints = [*hints, '!"llvm.loop.unroll.runtime.disable"']

        def strip(part: Span) -> None:
            with text.counting(part.low, part.high, hints) as counter:
                body(counter)
            after()
            if span.most * cost > FREE_COST:
                self.burn(text.mul(self.length(part), cost))

        size = STRIP_COST // cost
        if span.most <= 16 * size:
            return strip(span)
        start, again, done = text.variable("i64", span.low), text.label(), text.label()
        text.enter(again)
        with text.scope():
            low = text.get(start, "i64")
            high = text.add(low, text.least(self.length(Span(low, span.high, 0)), size))
            strip(Span(low, high, size))
            text.set(start, "i64", high)
            text.do(f"br i1 {text.compare('slt', high, span.high)}, label %{again}, label %{done}\n{done}:")

    def may_share(self, span: Span, cost: float) -> bool:
        return not self.is_shared and span.most > 1 and span.most * cost >= MIN_SHARED_COST

    def share(
        self,
        span: Span,
        cost: float,
        part: Callable[[Span, list[str]], Sequence[str] | None],
        totals: Sequence[Total] = (),
        *,
        least: Int = 1,
        inner: Sequence[Span] = (),
        cancels: bool = True,
    ) -> list[str]:
        """Run `part` on chunks of at least `least` steps, and combine the totals.

        `cost` is that of a step, for each index of the `inner` loops. The chunks follow from the counts alone,
        so no result depends on the number of threads. With `cancels`, the
        first chunk to leave stops the others.
        """
        most_cost, is_short = cost * math.prod(each.most for each in inner), span.most < 2 * _known(least, 64)
        if not self.may_share(span, most_cost) or is_short or (self.threads == 1 and not totals):
            return list(part(span, [total.first for total in totals]) or ())
        text, count = self.text, self.text.least(self.length(span), UNBOUNDED)
        items = text.product([text.clamp(self.length(each), 1, MIN_CHUNK_COST) for each in inner[:4]])
        steps = text.greatest(text.quotient(int(MIN_CHUNK_COST / cost), items), least)
        chunks = text.clamp(text.quotient(count, steps), 1, MAX_CHUNKS)
        size = text.quotient(text.add(count, text.sub(chunks, 1)), chunks)
        if most_cost * 64 < MIN_CHUNK_COST:
            size = text.mul(text.quotient(text.add(size, 63), 64), 64)  # Whole vectors, and whole cache lines.
        types = [type_of(total.dtype) for total in totals]
        partials = [text.variable(f"[{MAX_CHUNKS} x {type}]") for type in types]
        self.is_shared = True
        with text.outlined() as (symbol, captures):
            skipped = text.least(text.mul("%chunk", size), count)
            low = text.add(span.low, skipped)
            own = Span(low, text.add(low, text.least(size, text.sub(count, skipped))), span.most)
            is_first = text.compare("eq", "%chunk", 0)
            firsts = [
                text.select(is_first, type, first, literal(identity(combine, dtype).constant, dtype))
                for type, (combine, dtype, first) in zip(types, totals)
            ]
            for partial, type, value in zip(partials, types, part(own, firsts) or ()):
                text.set(text.item(partial, type, "%chunk"), type, value)
        self.is_shared = False
        arguments = f"ptr {symbol}, ptr {captures}, ptr %context, i64 {chunks}, i64 {self.threads}, i32 {int(cancels)}"
        text.call_or_leave(f"@autoloop.share({arguments})")
        step_cost = text.least(text.mul(text.least(items, STRIP_COST), min(int(cost) + 1, STRIP_COST)), STRIP_COST)
        self.burn(text.mul(text.least(count, STRIP_COST), step_cost))
        return list(map(functools.partial(self._combined, chunks), totals, partials))

    def _combined(self, chunks: Int, total: Total, partials: str) -> str:
        text, type = self.text, type_of(total.dtype)
        result = text.variable(type, text.get(partials, type))
        with text.counting(1, chunks, ['!"llvm.loop.vectorize.enable", i1 false', '!"llvm.loop.unroll.disable"']) as k:
            partial = text.get(text.item(partials, type, k), type)
            text.set(result, type, self.scalars.apply(total.combine, total.dtype, text.get(result, type), partial))
        return text.get(result, type)
