"""Forms that one CPU runs best as a single native kernel: a batch row by row, and a pullback whose tape grows."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import compress
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from autoloop.backends.native import ffi
from autoloop.backends.native.passes.exits import is_failure_code
from autoloop.ir.reader import from_jaxpr
from autoloop.transforms import derived
from autoloop.transforms.derived import merge, negate
from autoloop.transforms.forms import Form, Rows, Vjp
from autoloop.transforms.reverse import growing
from autoloop.transforms.tracing import Mask, derivation, settings, trace

Checked = Callable[..., list[Any]]
"""Gives the results, and after them a code that is not zero if a check failed."""


def kernel_of(program: ClosedJaxpr, form: Form, avals: Sequence[Any]) -> Callable[..., list[Any]] | None:
    if not isinstance(form, Rows | Vjp):
        return None

    def traced(grows: bool) -> ClosedJaxpr:
        with settings(program), jax.enable_x64(True):
            return trace(_checked(program, form, grows), avals)

    return ffi.as_one_kernel(traced(True), partial(traced, False))


@derivation
def row_by_row(program: ClosedJaxpr, form: Rows, avals: tuple[Any, ...]) -> ClosedJaxpr:
    """A batch as a loop, which can be transformed further."""
    return trace(lambda *args: _checked(program, form, False)(*args)[:-1], avals, form.results(program))


def _checked(program: ClosedJaxpr, form: Form, grows: bool) -> Checked:
    if isinstance(form, Rows):
        return partial(_each_row, _checked(program, form.inner, grows), form)
    if isinstance(form, Vjp) and grows:
        silent = derived.silent(program)

        def pull_back(*args: Any) -> list[Any]:
            cotangents, results = growing.pull_back(derived.flow_of(silent), form.moving, form.given, *args)
            return [*cotangents, _any_code(silent, results)]

        return pull_back

    def run(*args: Any) -> list[Any]:
        results = jaxpr_as_fun(whole := form.expand(program))(*args)
        return [*results, _any_code(whole, results)]

    return run


@derivation
def _codes(program: ClosedJaxpr) -> Mask:
    block = from_jaxpr(program, final=True)
    return tuple(is_failure_code(result, block) for result in block.results)


def _any_code(program: ClosedJaxpr, results: Sequence[Any]) -> Any:
    return reduce(operator.or_, compress(results, _codes(program)), np.int32(0))


def _each_row(function: Checked, form: Rows, *args: Any) -> list[Any]:
    shared = list(compress(args, negate(form.mapped)))

    def row(code: Any, own: list[Any]) -> tuple[Any, list[Any]]:
        *results, failed = function(*merge(form.mapped, own, shared))
        return code | failed, results

    code, results = lax.scan(row, np.int32(0), list(compress(args, form.mapped)), length=form.size)
    return [*(rows if varies else rows[0] for rows, varies in zip(results, form.varying)), code]
