"""Programs that draw from every kind of random generator, in loops and branches. The states afterwards count too."""

import random

import numpy as np

from tests.generated.programs import Grammar

PRELUDE = """\
import random
import numpy as np
KEPT = np.random.default_rng(5)
"""
LOCALS = {
    "x": "0.0", "k": "0", "out": "np.zeros(6)", "deck": "list(range(5))", "seen": "[]",
    "_own": "np.random.default_rng(n)", "_mine": "random.Random(n + 1)",
}  # fmt: skip
EXPRESSIONS = {
    "float": (
        "<any>.random() | <numpy>.normal() | <numpy>.standard_exponential() | <python>.gauss(0, 1) | t | a[<counter>]",
        "<any>.uniform(-2, <positive>) | <numpy>.normal(<float>, <positive>) | <numpy>.exponential(<positive>)"
        " | <numpy>.gamma(<positive>, 2.0) | <numpy>.lognormal(0, 0.5) | <python>.expovariate(<positive>)"
        " | <python>.normalvariate(<float>, 1) | (<float> + <float>) | (<float> if <test> else <float>)"
        " | <numpy>.choice(a) | <numpy>.random(3).sum() | <numpy>.beta(<positive>, 2) | <python>.triangular()"
        " | <numpy>.normal(a, 1).max() | <numpy>.uniform(size=<counter> + 1).min()",
    ),
    "int": (
        "<new>.integers(6) | <old>.randint(6) | <python>.randrange(6) | <python>.choice(deck) | <counter>",
        "<new>.integers(-3, <counter>, endpoint=True) | <old>.randint(<counter>, 2**40) | <python>.randint(1, 4)"
        " | <numpy>.poisson(<positive> * 9) | <python>.getrandbits(<counter> * 9) | <numpy>.choice(3, p=odds)"
        " | <numpy>.binomial(9, 0.3) | <numpy>.permutation(4)[1] | <python>.sample(deck, 2)[0] | (<int> - <int>)"
        " | <python>.randrange(<counter>)",
    ),
    "test": ("<any>.random() < 0.5 | a[<counter>] > t", "<float> < <float> | <int> % 2 == 0 | (<test> and <test>)"),
    "positive": ("0.5 | 1.0 | (<counter> + 0.25) | abs(t)", ""),
    "any": ("<numpy> | <numpy> | <python>", ""),
    "numpy": ("<new> | <old>", ""),
    "new": ("rng | rng | _own | KEPT | twister | philox", ""),
    "old": ("legacy | np.random", ""),
    "python": ("dice | random | _mine", ""),
}
STATEMENTS = {
    "numbers": ["x += <float>", "k = (k + <int>) % 1000", "out[<int> % 6] += <float>", "seen.append(<int>)"],
    "orders": ["<numpy>.shuffle(a)", "<any>.shuffle(deck)", "out[:] = <numpy>.permutation(a)", "x = <float>"],
    "seeds": ["<old>.seed(n + <counter>)", "<python>.seed(<counter>)", "x += <float>", "k = <int> % 1000"],
    "rejection": ["while <any>.random() < 0.6:\n    k += 1", "x -= <float>"],
}
BRANCHES = ["if <test>:\n    <body>", "if <test>:\n    <body>\nelse:\n    <body>"]
LOOPS = ["for @ in range(6):", "for @ in range(n):"]


def values(rng, seed, namespace):
    def bits(kind):
        return np.random.Generator(kind(rng.integers(99)))

    np.random.seed(rng.integers(99))
    random.seed(int(rng.integers(99)))
    return {
        "a": rng.normal(size=6), "t": float(rng.normal()), "n": int(rng.integers(6)), "odds": np.array([0.2, 0.3, 0.5]),
        "rng": bits(np.random.PCG64), "twister": bits(np.random.MT19937), "philox": bits(np.random.Philox),
        "legacy": np.random.RandomState(rng.integers(99)), "dice": random.Random(int(rng.integers(99))),
    }  # fmt: skip


GRAMMAR = Grammar(
    PRELUDE, ("a", "t", "n", "odds", "rng", "twister", "philox", "legacy", "dice"), values, LOCALS, EXPRESSIONS,
    STATEMENTS, BRANCHES, LOOPS, state="[KEPT, np.random.random(), np.random.normal(), random.random()]",
    most_loops=2, most_statements=3,
)  # fmt: skip
