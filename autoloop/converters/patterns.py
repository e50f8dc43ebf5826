"""Lowers `match` to `if`.

match op:                       subject = op
    case 0 | 1: a()       ->    if subject == 0 or subject == 1: a()
    case other: b()             else: other = subject; b()
"""

from __future__ import annotations

from collections.abc import Callable

import gast

from autoloop.converters.context import Rewriter
from autoloop.converters.nodes import all_of, assign, at, constant, load, store, tuple_of

Source = Callable[[], gast.AST]  # Builds the expression for a value anew: a node may be in the tree only once.
Captures = dict[str, Source]


class Patterns(Rewriter):
    def visit_Match(self, node: gast.Match) -> list[gast.AST]:
        self.generic_visit(node)
        subject = self.context.fresh("subject")
        self.holders: list[str] = []
        chain: list[gast.AST] = []
        end = chain
        for case in node.cases:
            captures: Captures = {}
            tests = self.tests(case.pattern, lambda: load(subject), captures)
            body = case.body
            # Names are bound only once the whole pattern has matched, and before the guard.
            if case.guard:
                tests += [*self.bind(captures), case.guard]
            else:
                body = [at(case.pattern, assign(name, value())) for name, value in captures.items()] + body
            if tests:
                end.append(at(case.pattern, gast.If(all_of(tests), body, [])))
                end = end[-1].orelse
            else:
                end += body
        # Set here, the holders are not carried from one trip of a loop to the next.
        resets = [assign(name, self.context.operator("NO_VALUE")) for name in self.holders]
        return [assign(subject, node.subject), *resets, *chain]

    def holder(self, stem: str) -> str:
        self.holders.append(self.context.fresh(stem))
        return self.holders[-1]

    def bind(self, captures: Captures) -> list[gast.AST]:
        self.context.rebindable.update(captures)
        bindings = [gast.NamedExpr(store(name), value()) for name, value in captures.items()]
        return [self.context.call("captured", *bindings)] if bindings else []

    def tests(self, pattern: gast.AST, value: Source, captures: Captures) -> list[gast.AST]:
        """The tests that `value` must pass, in order. Adds the names that the pattern binds to `captures`."""
        if isinstance(pattern, gast.MatchValue):
            return [at(pattern, gast.Compare(value(), [gast.Eq()], [pattern.value]))]
        if isinstance(pattern, gast.MatchSingleton):
            return [at(pattern, gast.Compare(value(), [gast.Is()], [constant(pattern.value)]))]
        if isinstance(pattern, gast.MatchOr):
            return [self.alternatives(pattern, value, captures)]
        if isinstance(pattern, gast.MatchAs | gast.MatchStar):
            if pattern.name:
                captures[pattern.name] = value
            inner = getattr(pattern, "pattern", None)
            return self.tests(inner, value, captures) if inner else []
        split, subpatterns = self.structure(pattern, value())
        parts = self.holder("parts")
        tests = [gast.Compare(gast.NamedExpr(store(parts), at(pattern, split)), [gast.IsNot()], [constant(None)])]
        for position, subpattern in enumerate(subpatterns):
            tests += self.tests(subpattern, _source(parts, position), captures)
        return tests

    def alternatives(self, pattern: gast.MatchOr, value: Source, captures: Captures) -> gast.AST:
        holders: dict[str, str] = {}  # Each alternative finds the same names in other places.
        options = []
        for option in pattern.patterns:
            found: Captures = {}
            tests = self.tests(option, value, found)
            holders = holders or {name: self.holder("part") for name in found}
            options.append(all_of(tests + self.bind({holders[name]: source for name, source in found.items()})))
        captures.update({name: _source(holder) for name, holder in holders.items()})
        return gast.BoolOp(gast.Or(), options)

    def structure(self, pattern: gast.AST, value: gast.AST) -> tuple[gast.AST, list[gast.AST]]:
        """The call that splits `value` into parts, and the pattern for each part."""
        call, parts = self.context.call, pattern.patterns
        if isinstance(pattern, gast.MatchSequence):
            star = []
            for position, part in enumerate(parts):
                if isinstance(part, gast.MatchStar):
                    star = [constant(position), constant(part.name is not None)]
            return call("match_sequence", value, constant(len(parts)), *star), parts
        if isinstance(pattern, gast.MatchMapping):
            rest = [gast.MatchAs(None, pattern.rest)] if pattern.rest else []
            return call("match_mapping", value, tuple_of(pattern.keys), constant(bool(rest))), parts + rest
        keywords = map(constant, pattern.kwd_attrs)
        return call("match_class", value, pattern.cls, constant(len(parts)), *keywords), parts + pattern.kwd_patterns


def _source(name: str, position: int | None = None) -> Source:
    return lambda: load(name) if position is None else gast.Subscript(load(name), constant(position), gast.Load())
