import textwrap

import gast
import pytest

from autoloop.analysis.assigned import doubtful_reads
from autoloop.analysis.liveness import crossings
from autoloop.analysis.names import scope_of
from autoloop.analysis.reachability import completes


def function(body):
    return gast.parse("def f(c):\n" + textwrap.indent(body, " ")).body[0]


@pytest.mark.parametrize(
    "body, crosses",
    [
        ("for i in c:\n t = i\n g(t)", False),
        ("for i in c:\n t = i\nreturn t", True),
        ("for i in c:\n if i: g(t)\n t = i", True),
        ("for i in c:\n t = i\nt = 0\nreturn t", False),
        ("for i in c:\n t = i\n if i: break\nelse: t = 0\nreturn t", True),
        ("for i in c:\n if (t := i): g(t)", False),
        ("for i in c:\n i and (t := i)\n g(t)", True),
        ("for i in c:\n t = i\n g([t for _ in c])", False),
        ("try:\n for i in c:\n  t = i\n  g()\nexcept E: g(t)", True),
        ("try:\n for i in c:\n  t = i\n  return\nfinally: g(t)", True),
        ("for i in c:\n try: t = g()\n finally: h()\n g(t)", False),
        ("with c:\n for i in c:\n  t = i\n t = g()\nreturn t", True),
    ],
)
def test_whether_a_value_crosses_the_loop_body(body, crosses):
    (crossing,) = [names for (node, _), names in crossings(function(body)).items() if isinstance(node, gast.For)]
    assert ("t" in crossing) == crosses


@pytest.mark.parametrize(
    "body, doubtful",
    [
        ("if c: t = 1\nelse: t = 2\ng(t)", False),
        ("if c: t = 1\nelse: return\ng(t)", False),
        ("if c: t = 1\ng(t)", True),
        ("for t in c: g(t)", False),
        ("for t in c: pass\ng(t)", True),
        ("while True:\n t = 1\n if c: break\ng(t)", False),
        ("t = 1\nwhile c:\n del t", True),
        ("try: t = g()\nexcept E: pass\ng(t)", True),
        ("try: t = g()\nfinally: h()\ng(t)", False),
        ("try: g()\nexcept E as t: g(t)", False),
        ("with c: t = g()\ng(t)", True),
        ("t: int\ng(t)", True),
        ("[t for t in c]\nt = 1", False),
    ],
)
def test_whether_a_read_may_be_unbound(body, doubtful):
    tree = function(body)
    assert bool(doubtful_reads(tree, scope_of(tree))) == doubtful


def test_scope():
    scope = scope_of(function("global g\na = b = d = g = 1\nimport os.path\nh(lambda b: a + b, (d for e in c))"))
    assert scope.locals == {"a", "b", "c", "d", "os"}
    assert scope.captured == {"a", "d"}


@pytest.mark.parametrize(
    "body, expected",
    [
        ("if c: return\nelse: raise E", False),
        ("while True: g()", False),
        ("while True:\n for i in c: pass\n else: break", True),
        ("for i in c: return", True),
        ("try: return\nexcept E: pass", True),
        ("with c: raise E", True),
    ],
)
def test_whether_the_end_can_be_reached(body, expected):
    assert completes(function(body).body) == expected
