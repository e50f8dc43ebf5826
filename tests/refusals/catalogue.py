"""Each refusal as two programs: one that meets it, and the same after following its fix.

In the `.diff` files here, a case starts with `@@` and words from its message. Lines with `-` are only in the program
that is refused, and lines with `+` only in the mended one. `#!` marks the line that the refusal names. The last line is
the call, in which `F` is `autojit`.
"""

import re
from pathlib import Path
from typing import NamedTuple

PRELUDE = """\
import array, collections, dataclasses, functools, heapq, itertools, math, os, random, sys, time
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
