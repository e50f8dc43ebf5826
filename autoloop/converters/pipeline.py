"""The order of the converters."""

from __future__ import annotations

import ast
from types import CodeType
from typing import Any, Literal, NamedTuple

import gast

from autoloop.analysis.names import scope_of
from autoloop.analysis.reachability import completes
from autoloop.analysis.tree import walk_scope, yields
from autoloop.converters import nodes
from autoloop.converters.access import Access
from autoloop.converters.arithmetic import Arithmetic
from autoloop.converters.assignments import Assignments
from autoloop.converters.attempts import Attempts, SingleClauses
from autoloop.converters.calls import Calls
from autoloop.converters.closures import mark_consumed
from autoloop.converters.comparisons import Comparisons
from autoloop.converters.comprehensions import Comprehensions
from autoloop.converters.context import Context
from autoloop.converters.control_flow import ControlFlow
from autoloop.converters.declarations import Declarations
from autoloop.converters.displays import Displays
from autoloop.converters.elif_chains import flatten_elif_chains
from autoloop.converters.exceptions import Exceptions
from autoloop.converters.fstrings import FStrings
from autoloop.converters.generators import Pushing, keep_all_native, keep_yields_native
from autoloop.converters.hoisting import Hoisting
from autoloop.converters.imports import Imports
from autoloop.converters.jumps import lower_jumps
from autoloop.converters.logic import Logic
from autoloop.converters.owned_items import OwnedItems
from autoloop.converters.patterns import Patterns
from autoloop.converters.refusals import Refusals
from autoloop.converters.scoping import declare_names
from autoloop.converters.super_calls import SuperCalls
from autoloop.converters.unbound import UnboundReads
from autoloop.source import Definition, compile_tree, find_definition, room_to_convert

Variant = Literal["staged", "overloaded", "catching", "native", "pushing"]


class Conversion(NamedTuple):
    code: CodeType
    operators_name: str  # The free variable through which `code` reaches the operators.


def convert_code(code: CodeType, namespace: dict[str, Any], variant: Variant = "staged") -> Conversion | None:
    """Converts a function's code, given its globals. None only for a generator that has no pushing twin."""
    with room_to_convert(code):
        definition = find_definition(code, namespace)
        tree, context = _convert(definition, namespace, variant)
        if variant == "pushing" and yields(*tree.body):
            return None
        return Conversion(compile_tree(tree, definition, context.ops), context.ops)


def to_code(fn: Any) -> str:
    """The source of the converted function."""
    with room_to_convert(fn.__code__):
        tree, _ = _convert(find_definition(fn.__code__, fn.__globals__), fn.__globals__, "staged")
        return ast.unparse(gast.gast_to_ast(tree))


def _convert(definition: Definition, namespace: dict[str, Any], variant: Variant) -> tuple[gast.FunctionDef, Context]:
    context = Context(definition, namespace, variant)
    tree = definition.tree
    if isinstance(tree, gast.Lambda):
        body = [nodes.at(tree.body, gast.Return(tree.body))]
        tree = nodes.at(tree, nodes.function(context.fresh("lambda_"), tree.args, body))
    tree.decorator_list = []
    mark_consumed(tree, context)

    # First what decides the meaning of names, in all functions: each one's analysis looks into those nested in it.
    functions = [tree]
    for function in functions:
        for rewriter in (Refusals, SuperCalls, Patterns, OwnedItems):
            rewriter(context).rewrite(function)
        functions += [node for node in walk_scope(function.body) if isinstance(node, gast.FunctionDef)]
    if variant == "pushing":
        Pushing(context).rewrite(tree)
    for function in functions:
        _convert_function(function, context)
    nodes.fill_positions(tree)
    return tree, context


def _convert_function(function: gast.FunctionDef, context: Context) -> None:
    context.scope = scope_of(function)
    Declarations(context).rewrite(function)
    if context.catches:
        SingleClauses(context).rewrite(function)

    # Statements. `UnboundReads` and `completes` need the control flow as the user wrote it.
    UnboundReads(context).rewrite(function)
    if context.native:
        keep_all_native(function.body)
    else:
        falls_off = completes(function.body)
        flatten_elif_chains(function.body, context)
        if yields(*function.body):
            keep_yields_native(function.body)
        lower_jumps(function, context, falls_off)
    (Attempts if context.catches else ControlFlow)(context).rewrite(function)
    Exceptions(context).rewrite(function)
    Imports(context).rewrite(function)

    # Expressions. Each step may write constructs that a later one converts.
    Comprehensions(context).rewrite(function)
    Comparisons(context).rewrite(function)
    if not context.native:
        Logic(context).rewrite(function)
    for rewriter in (Assignments, Arithmetic, Displays, FStrings, Access, Calls, Hoisting):
        rewriter(context).rewrite(function)
    declare_names(function, context)
