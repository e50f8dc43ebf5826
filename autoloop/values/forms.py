"""Affine forms of traced integers, and the bounds that follow from them."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from autoloop.tracing.context import current

_MOST_SUBSTITUTIONS = 4


class Symbol:
    """An integer with known bounds: numbers, and forms of older symbols. Equal keys mean equal values."""

    __slots__ = ("_hash", "born", "hi", "key", "lo", "lowers", "uppers")

    def __init__(
        self, lo: int, hi: int, lowers: tuple[Form, ...] = (), uppers: tuple[Form, ...] = (), key: Hashable = None
    ) -> None:
        self.lo, self.hi = lo, hi
        self.lowers = tuple(form for form in lowers if form.terms)
        self.uppers = tuple(form for form in uppers if form.terms)
        self.born = current().tick()
        self.key = self.born if key is None else key
        self._hash = hash(self.key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Symbol) and self._hash == other._hash and self.key == other.key)

    @property
    def form(self) -> Form:
        return Form(0, frozenset({(self, 1)}))


class Form(NamedTuple):
    """`const` plus the sum of `coefficient * symbol` over `terms`."""

    const: int
    terms: frozenset[tuple[Symbol, int]] = frozenset()

    def plus(self, other: Form, times: int = 1) -> Form:
        if not other.terms:
            return Form(self.const + times * other.const, self.terms)
        terms = dict(self.terms)
        for symbol, coefficient in other.terms:
            terms[symbol] = terms.get(symbol, 0) + times * coefficient
        return Form(self.const + times * other.const, frozenset(term for term in terms.items() if term[1]))

    def minus(self, other: Form) -> Form:
        return self.plus(other, -1)

    def times(self, factor: int) -> Form:
        return Form(0).plus(self, factor)

    def shifted(self, by: int) -> Form:
        return Form(self.const + by, self.terms)

    def upper(self) -> int:
        return _upper(self, _MOST_SUBSTITUTIONS) if self.terms else self.const

    def lower(self) -> int:
        return -self.times(-1).upper() if self.terms else self.const


def assume_not_positive(form: Form) -> None:
    """For the rest of the current block, `form <= 0`."""
    if form.terms:
        facts = current().block.facts
        facts[form.terms] = min(-form.const, facts.get(form.terms, -form.const))


def _upper(form: Form, substitutions: int) -> int:
    best = form.const + sum(c * (symbol.hi if c > 0 else symbol.lo) for symbol, c in form.terms)
    if not form.terms:
        return best
    for block in current().blocks:
        if form.terms in block.facts:
            best = min(best, form.const + block.facts[form.terms])
    if not substitutions:
        return best
    symbol, coefficient = newest = max(form.terms, key=lambda term: term[0].born)
    rest = Form(form.const, form.terms - {newest})
    for bound in symbol.uppers if coefficient > 0 else symbol.lowers:
        best = min(best, _upper(rest.plus(bound, coefficient), substitutions - 1))
    if rest.terms:
        best = min(best, _upper(rest, substitutions - 1) + _upper(Form(0, frozenset({newest})), 0))
    return best
