"""Writing LLVM's text: instructions, branches, loops and outlined functions."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from autoloop.backends.native.runtime import DECLARATIONS, Status

Int = int | str
"""A 64-bit integer: a constant, or a register's name."""

_NAME = re.compile(r"%[vb]\d+")


@dataclass(eq=False)
class Function:
    """Each has a `%context`, the number of the `%worker` that runs it, and `%scratch` memory.

    An outlined function also knows the kernel's scratch memory, as `%shared`.
    """

    header: str
    prologue: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    epilogue: list[str] = field(default_factory=list)
    cleanup: list[str] = field(default_factory=list)
    """Runs however the function ends. A `$` in a name becomes one letter in each of its two places."""
    names: set[str] = field(default_factory=set)

    def __str__(self) -> str:
        start = ["%fuel = alloca i64", "store i64 16777216, ptr %fuel", "%status = alloca i32"]
        first, second = ("\n".join(self.cleanup).replace("$", letter) for letter in "ab")
        end = [first, f"ret i32 {Status.DONE}", "leave:", *self.epilogue, second]
        end += ["%why = load i32, ptr %status", "ret i32 %why"]
        return "\n".join([f"define {self.header} nounwind {{", *start, *self.prologue, *self.lines, *end, "}"])


class Text:
    """One module. An instruction without effects is written once for all the code that it dominates."""

    def __init__(self) -> None:
        self.current = Function("i32 @kernel(ptr %table, ptr %context, i32 %worker)")
        self.functions = [self.current]
        self.definitions: dict[str, None] = dict.fromkeys(DECLARATIONS)
        self.types = {"%scratch": "ptr"}
        self._known: dict[str, str] = {}
        self._metadata: dict[str, str] = {}
        self._numbers = itertools.count()

    def __str__(self) -> str:
        metadata = [f"{name} = {node}" for node, name in self._metadata.items()]
        return "\n".join([*self.definitions, *map(str, self.functions), *metadata])

    def name(self, type: str, letter: str = "v") -> str:
        name = f"%{letter}{next(self._numbers)}"
        self.types[name] = type
        self.current.names.add(name)
        return name

    def do(self, instruction: str) -> None:
        self.current.lines.append(instruction)

    def value(self, type: str, instruction: str) -> str:
        name = self.name(type)
        self.current.lines.append(f"{name} = {instruction}")
        return name

    def pure(self, type: str, instruction: str) -> str:
        if instruction not in self._known:
            self._known[instruction] = self.value(type, instruction)
        return self._known[instruction]

    def intrinsic(self, name: str, type: str, *arguments: Int) -> str:
        return self.pure(type, f"call {type} @llvm.{name}({', '.join(f'{type} {each}' for each in arguments)})")

    def variable(self, type: str, first: Int | None = None) -> str:
        name = self.name("ptr")
        self.current.prologue.append(f"{name} = alloca {type}")
        if first is not None:
            self.set(name, type, first)
        return name

    def get(self, variable: str, type: str) -> str:
        return self.value(type, f"load {type}, ptr {variable}")

    def set(self, variable: str, type: str, value: Int) -> None:
        self.do(f"store {type} {value}, ptr {variable}")

    def item(self, array: str, type: str, index: Int) -> str:
        return self.pure("ptr", f"getelementptr {type}, ptr {array}, i64 {index}")

    def array(self, type: str, items: Sequence[Int]) -> str:
        array = self.variable(f"[{len(items)} x {type}]")
        for index, item in enumerate(items):
            self.set(self.item(array, type, index), type, item)
        return array

    def node(self, *items: str) -> str:
        return self._metadata.setdefault(f"!{{{', '.join(items)}}}", f"!{len(self._metadata)}")

    # Arithmetic on offsets, which stay in their buffers and so never wrap round.

    def add(self, left: Int, right: Int) -> Int:
        if isinstance(left, int) and isinstance(right, int):
            return left + right
        return left if right == 0 else right if left == 0 else self.pure("i64", f"add nsw i64 {left}, {right}")

    def mul(self, left: Int, right: Int) -> Int:
        if isinstance(left, int) and isinstance(right, int):
            return left * right
        if 0 in (left, right):
            return 0
        return left if right == 1 else right if left == 1 else self.pure("i64", f"mul nsw i64 {left}, {right}")

    def sub(self, left: Int, right: Int) -> Int:
        return self.add(left, self.mul(right, -1))

    def product(self, factors: Sequence[Int]) -> Int:
        return functools.reduce(self.mul, [1, *factors])

    def exact_product(self, factors: Sequence[Int]) -> Int:
        """Of numbers that are not negative. It stops at the greatest unsigned one, and does not wrap round."""

        def times(left: Int, right: Int) -> Int:
            if 1 in (left, right) or (isinstance(left, int) and isinstance(right, int)):
                return self.mul(left, right)
            return self.pure("i64", f"call i64 @llvm.umul.fix.sat(i64 {left}, i64 {right}, i32 0)")

        return functools.reduce(times, [1, *factors])

    def least(self, left: Int, right: Int) -> Int:
        known = left == right or (isinstance(left, int) and isinstance(right, int))
        return min(left, right) if known else self.intrinsic("smin", "i64", left, right)

    def greatest(self, left: Int, right: Int) -> Int:
        known = isinstance(left, int) and isinstance(right, int)
        return max(left, right) if known else self.intrinsic("smax", "i64", left, right)

    def clamp(self, value: Int, low: Int, high: Int) -> Int:
        return low if low == high else self.least(self.greatest(value, low), high)

    def rarely(self, condition: str, type: str, usual: Int, instead: Callable[[], Int]) -> str:
        """A choice by a branch, which what follows does not have to wait for."""
        result = self.variable(type, usual)
        with self.when(condition, rarely=True):
            self.set(result, type, instead())
        return self.get(result, type)

    def rarely_clamp(self, value: Int, most: Int) -> Int:
        if isinstance(value, int):
            return self.clamp(value, 0, most)
        if (key := f"{value} up to {most}") not in self._known:
            is_outside = self.compare("ugt", value, most)
            self._known[key] = self.rarely(is_outside, "i64", value, lambda: self.clamp(value, 0, most))
        return self._known[key]

    def quotient(self, left: Int, right: Int) -> Int:
        """Of positive numbers."""
        if isinstance(left, int) and isinstance(right, int):
            return left // right
        return self.pure("i64", f"udiv i64 {left}, {right}")

    def compare(self, predicate: str, left: Int, right: Int, type: str = "i64") -> str:
        return self.pure("i1", f"icmp {predicate} {type} {left}, {right}")

    def select(self, which: str, type: str, yes: Int, no: Int) -> str:
        return self.pure(type, f"select i1 {which}, {type} {yes}, {type} {no}")

    def all(self, conditions: Sequence[str]) -> str:
        result, *others = conditions or ["true"]
        for other in others:
            result = self.pure("i1", f"and i1 {result}, {other}")
        return result

    # Control flow

    def label(self) -> str:
        return f"l{next(self._numbers)}"

    def enter(self, label: str) -> None:
        """Go on at a new label."""
        self.do(f"br label %{label}\n{label}:")

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Code that what follows it cannot rely on having run."""
        count = len(self._known)
        yield
        while len(self._known) > count:
            self._known.popitem()

    @contextlib.contextmanager
    def when(self, condition: str, *, rarely: bool = False) -> Iterator[None]:
        yes, after = self.label(), self.label()
        weights = ", !prof " + self.node('!"branch_weights"', "i32 1", "i32 100000") if rarely else ""
        self.do(f"br i1 {condition}, label %{yes}, label %{after}{weights}\n{yes}:")
        with self.scope():
            yield
        self.enter(after)

    def leave_when(self, condition: str, status: Int) -> None:
        with self.when(condition, rarely=True):
            self.set("%status", "i32", f"{status}")
            self.do(f"br label %leave\n{self.label()}:")

    def call_or_leave(self, call: str) -> None:
        status = self.value("i32", f"call i32 {call}")
        self.leave_when(self.compare("ne", status, f"{Status.DONE}", "i32"), status)

    @contextlib.contextmanager
    def counting(self, low: Int, high: Int, hints: Sequence[str] = ()) -> Iterator[str]:
        before, body, latch, after = (self.label() for _ in range(4))
        counter, following = self.name("i64"), self.name("i64")
        self.enter(before)
        self.do(f"br i1 {self.compare('slt', low, high)}, label %{body}, label %{after}\n{body}:")
        self.do(f"{counter} = phi i64 [{low}, %{before}], [{following}, %{latch}]")
        with self.scope():
            yield counter
            self.enter(latch)
            self.do(f"{following} = add nsw i64 {counter}, 1")
            more = self.compare("slt", following, high)
        self.do(f"br i1 {more}, label %{body}, label %{after}, !llvm.loop {self.loop_hints(hints)}\n{after}:")

    def loop_hints(self, hints: Sequence[str]) -> str:
        nodes = [self.node(hint) for hint in hints]
        name = f"!{len(self._metadata)}"
        self._metadata[f"distinct !{{{', '.join([name, *nodes])}}}"] = name
        return name

    @contextlib.contextmanager
    def outlined(self) -> Iterator[tuple[str, str]]:
        """The code inside becomes a function of a `%chunk`. Gives its symbol, and where the values that it uses are."""
        symbol, captures, outer = f"@part{next(self._numbers)}", self.name("ptr"), self.current
        inner = Function(f"internal i32 {symbol}(ptr %captures, ptr %context, i32 %worker, i64 %chunk)")
        self.functions.append(inner)
        self.current = inner
        with self.scope():
            yield symbol, captures
        self.current = outer
        used = [name for name in dict.fromkeys(_NAME.findall("\n".join(inner.lines))) if name not in inner.names]
        used.append("%scratch")
        outer.prologue.append(f"{captures} = alloca [{len(used)} x i128]")
        for index, name in enumerate(used):
            self.set(self.item(captures, "i128", index), self.types[name], name)
            inner.prologue.append(f"%capture{index} = getelementptr i128, ptr %captures, i64 {index}")
            own = "%shared" if name == "%scratch" else name
            inner.prologue.append(f"{own} = load {self.types[name]}, ptr %capture{index}")
