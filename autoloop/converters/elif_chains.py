"""Lays the far end of a long `elif` chain out flat: as nested calls it would overflow the stack.

if a: f()            unmatched = False
elif b: g()    ->    if a: f()
else: h()            else: unmatched = True
                     if unmatched:
                         unmatched = False
                         if b: g()
                         else: unmatched = True
                     if unmatched: h()
"""

from __future__ import annotations

import gast

from autoloop.analysis.tree import suites
from autoloop.converters.context import MAX_CHAIN_DEPTH, Context
from autoloop.converters.nodes import assign, at, constant, load


def flatten_elif_chains(body: list[gast.AST], context: Context, depth: int = 0) -> None:
    result = []
    for statement in body:
        if depth >= MAX_CHAIN_DEPTH and _has_elif(statement):
            result += _flat(statement, context, depth)
        else:
            for suite in suites(statement):
                flatten_elif_chains(suite, context, depth + 1)
            result.append(statement)
    body[:] = result


def _has_elif(node: gast.AST) -> bool:
    return isinstance(node, gast.If) and len(node.orelse) == 1 and isinstance(node.orelse[0], gast.If)


def _flat(first: gast.If, context: Context, depth: int) -> list[gast.AST]:
    links = [first]
    while _has_elif(links[-1]):
        links.append(links[-1].orelse[0])
    unmatched = context.new_local("unmatched")
    result = []
    for link in links[:-1]:
        flatten_elif_chains(link.body, context, depth)
        link.orelse = [assign(unmatched, constant(True))]
        step = [at(link, assign(unmatched, constant(False))), link]
        result += step if link is first else [at(link, gast.If(load(unmatched), step, []))]
    last = [links[-1]]
    flatten_elif_chains(last, context, depth)
    return [*result, at(links[-1], gast.If(load(unmatched), last, []))]
