"""Random programs, as source text, with arguments to call them on.

In a template, `<int>` stands for an expression of that kind, `<Int>` for a variable or other target of that kind, and
`<body>` for a block. `$1` repeats what the first hole was filled with. `@` is a name that is new for each statement.
"""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

_HOLE = re.compile(r"<([A-Za-z]\w*)>|\$(\d)")
_RESULT = "RESULT"


@dataclass(frozen=True)
class Grammar:
    """`values(rng, seed, namespace)` gives each parameter's value, and `locals` each variable's first one.

    A program returns its variables, but for those that start with an underscore.
    """

    prelude: str
    parameters: Sequence[str]
    values: Callable
    locals: dict[str, str]
    expressions: dict[str, tuple[str, str]]
    """For each kind, the templates without holes of their own kind, and the rest."""
    statements: dict[str, list[str]]
    """A program draws on a few of these groups, so that their statements meet each other often."""
    branches: Sequence[str]
    loops: Sequence[str]
    changes: Sequence[str] = ()
    """What may happen between two calls."""
    state: str = "None"
    """An expression for all that a call may change outside its arguments."""
    most_loops: int = 3
    most_statements: int = 8
    keeps_every_rounding: bool = False
    varies: bool = False


@dataclass(frozen=True)
class Program:
    """`body` is the function without its first and last lines, which follow from the names that it uses."""

    body: tuple[str, ...]
    seed: int
    grammar: Grammar

    def _uses(self, names, text: str) -> list[str]:
        return [name for name in names if re.search(rf"(?<![\w.']){name}\b(?!')", text)]

    @property
    def source(self) -> str:
        used = self._uses(self.grammar.locals, "\n".join(self.body))
        given = [name for name in used if not name.startswith("_")]
        lines = [*(f"{name} = {self.grammar.locals[name]}" for name in used), *self.body, f"return {_RESULT}"]
        text = "".join(f"    {line}\n" for line in lines).replace(_RESULT, f"[{', '.join(given)}]")
        return f"def f({', '.join(self._uses(self.grammar.parameters, text))}):\n{text}"

    def arguments(self, call: int, namespace: dict) -> list:
        """Calls have the same shapes, and so the same compiled code, unless the grammar `varies` them."""
        seed = self.seed + 7 * call * (self.grammar.varies and self.seed // 4 % 2)
        values = self.grammar.values(np.random.default_rng([self.seed, call]), seed, namespace)
        return [values[name] for name in self._uses(self.grammar.parameters, self.source.partition("\n")[0])]

    def change_before(self, call: int) -> str:
        """Statements that change what lies outside the function, of which some concern what it uses."""
        words, rng = set(re.findall(r"\w+", self.source)), random.Random(self.seed * 10 + call)
        relevant = [change for change in self.grammar.changes if words & set(re.findall(r"[A-Za-z_]{3,}", change))]
        return "\n".join(rng.sample(relevant, min(len(relevant), 2))) if call else ""

    def __repr__(self) -> str:
        return f"# arguments from seed {self.seed}\n{self.source}"


class _Writer:
    def __init__(self, rng: random.Random, grammar: Grammar) -> None:
        self.rng, self.grammar, self.names, self.budget = rng, grammar, 0, rng.randint(3, grammar.most_statements)
        self.counters: list[str] = []
        self.loops = self.depth = 0
        groups = [rng.choice(list(grammar.statements)) for _ in range(rng.randint(1, 3))]
        self.statements = [statement for group in groups for statement in grammar.statements[group]]

    def chance(self, percent: int) -> bool:
        return self.rng.randrange(100) >= 100 - percent  # Hypothesis shrinks towards "no".

    def named(self, template: str) -> str:
        self.names += 1
        return template.replace("@", f"k{self.names}")

    def fill(self, template: str, size: int) -> str:
        filled: list[str] = []

        def hole(match: re.Match) -> str:
            if match[2]:
                return filled[int(match[2]) - 1]
            filled.append(match[0] if match[1] == "body" else self.expression(match[1], size))
            return filled[-1]

        return _HOLE.sub(hole, self.named(template))

    def expression(self, kind: str, size: int) -> str:
        if kind == "counter":
            return self.rng.choice(self.counters or ["n"])
        simple, compound = self.grammar.expressions[kind]
        templates = compound if compound and size > 0 and self.chance(30 * size) else simple
        return self.fill(self.rng.choice(templates.split(" | ")), size - 1)

    def expand(self, template: str) -> list[str]:
        lines = []
        for line in self.fill(template, 2).split("\n"):
            indent, is_block, _ = line.partition("<body>")
            lines += [indent + inner for inner in self.block()] if is_block else [line]
        return lines

    def block(self) -> list[str]:
        self.depth += 1
        lines = self.statement()
        while self.budget > 0 and self.chance(55):
            lines += self.statement()
        self.depth -= 1
        return lines

    def statement(self) -> list[str]:
        self.budget -= 1
        if self.budget > 0 and self.depth < 4 and self.chance(40):
            return (
                self.loop()
                if self.loops < self.grammar.most_loops and self.chance(45)
                else self.expand(self.rng.choice(self.grammar.branches))
            )
        if self.depth and self.chance(14):
            jump = self.rng.choice([f"return {_RESULT}", *["break", "continue"] * 2 * bool(self.loops)])
            return self.expand(f"if <test>:\n    {jump}")
        return self.expand(self.rng.choice(self.statements))

    def loop(self) -> list[str]:
        counter = f"k{self.names + 1}"
        lines = self.expand(self.rng.choice(self.grammar.loops))
        self.counters.append(counter)
        self.loops += 1
        lines += self.expand("    <body>")
        self.loops -= 1
        self.counters.pop()
        return lines + self.expand("else:\n    <body>") if self.chance(10) else lines

    def function(self) -> list[str]:
        lines = self.statement() if self.chance(30) else []
        lines += self.loop()
        while self.budget > 0:
            lines += self.statement()
        return lines


def write(rng: random.Random, grammar: Grammar) -> Program:
    return Program(tuple(_Writer(rng, grammar).function()), rng.randrange(1000), grammar)
