"""Each refusal as two programs: one that meets it, and the same after following its fix.

In the `.diff` files here, a case starts with `@@` and words from its message. Lines with `-` are only in the program
that is refused, and lines with `+` only in the mended one. `#!` marks the line that the refusal names. The last line is
the call, in which `F` is `autojit`.
"""

import ast
import re
from pathlib import Path
from typing import NamedTuple

PRELUDE = """\
import array, collections, contextlib, dataclasses, functools, heapq, itertools, math, os, random, sys, time
import jax, jax.numpy as jnp, numpy as np, scipy.linalg, scipy.optimize, scipy.stats
A, K = np.array([3.0, 1.0, 2.0, 5.0, 4.0]), np.array([2, 0, 1, 2, 1])
M = np.arange(25.0).reshape(5, 5) % 7 + 9 * np.eye(5)
"""


class Case(NamedTuple):
    words: str
    lines: list[str]

    def program(self, sign):
        """Its statements, and its call."""
        *statements, call = (line[1:] for line in self.lines if line[0] in (" ", sign))
        return PRELUDE + "".join(f"{line}\n" for line in statements), call

    @property
    def marked(self):
        return next(k for k, line in enumerate(self.program("-")[0].splitlines(), 1) if line.endswith("#!"))


def _cases(path):
    for part in re.split(r"^@@ ", path.read_text("utf-8"), flags=re.MULTILINE)[1:]:
        words, *lines = filter(None, part.splitlines())
        yield Case(words, lines)


CASES = [case for path in sorted(Path(__file__).parent.glob("*.diff")) for case in _cases(path)]

_REFUSING = "refuse refuse_when refusal_at need_constant Refusal NeedsConstant AutoloopError Reason".split()
UNTRIED = {
    "Keep their numbers in one array.": "It only has a loop unrolled, and is a remark of `explain`.",
    "Stack the arrays beforehand.": "The same.",
    "Put them in an array.": "The same.",
    "Use `while` with an index.": "The loop is compiled as a `while` instead.",
    "Keep the data in arrays.": "The call is traced again without packed containers.",
    "Pass a copy.": "The same.",
    "Unset it.": "It is about the environment, and is tested with `verify`.",
    "Call it from a function of your own.": "It is about what `convert` is given, and has no line.",
    "Split it into shorter statements.": "It takes a thousand lines, which the tests of the limits write.",
    "Repeat fewer items.": "It takes gigabytes.",
    **dict.fromkeys(
        [
            "Append their items to one flat list, and their lengths to another.",
            "Call it outside the function, or call `jax.lax`'s collective yourself.",
            "Call it outside the function.",
            "Copy it first: `x = np.array(x)`.",
            "Decorate the model's loops, in a helper that draws nothing.",
            "Instead of a set, use a boolean array indexed by the members.",
            "Make it inside the function, or use an array.",
            "Make the dict or set inside the function.",
            'Use `backend="xla"`.',
            "Use a list.",
            "Use an array.",
        ],
        "A last resort, which no short program is known to reach.",
    ),
}


def _texts(node):
    return [each.value for each in ast.walk(node) if isinstance(getattr(each, "value", None), str)]


def refusals_in_source():
    """All the words, and the fix, of each call that spells out its fix."""
    for path in (Path(__file__).parents[2] / "autoloop").rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        causes = {
            n.end_lineno + 1: n for n in nodes if isinstance(n, ast.Assign) and ast.unparse(n).startswith("cause")
        }
        for node in nodes:
            if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in _REFUSING:
                last = [each.value for each in node.args[1:] if isinstance(getattr(each, "value", 0), str)][-1:]
                if re.fullmatch(r"[A-Z].*\.", str(*last)):
                    yield " ".join(_texts(causes.get(node.lineno, node)) + _texts(node)), last[0]
