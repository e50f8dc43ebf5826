"""A call of a real library function as one operation. Native code runs that function, and XLA a program in its place.

Only direct calls have it, so it needs no rule for derivatives or batches.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import mlir

from autoloop.ir import Op

Function = Callable[..., Sequence[Any]]

library_p = Primitive("library_call")
library_p.multiple_results = True


@dataclass(frozen=True)
class _Real:
    """JAX refers weakly to a parameter that can be called, which a ufunc does not allow."""

    function: Function


@dataclass(frozen=True)
class _Types:
    out_avals: tuple[Any, ...]


def library_call(real: Function, portable: Function, *operands: Any) -> list[jax.Array]:
    """What `real` gives for the operands. It must not raise, and `portable` must give the same types with JAX.

    A ufunc is called through its C loop, for operands of one dtype whose outer shapes are equal.
    """
    return library_p.bind(*operands, real=_Real(real), portable=jax.make_jaxpr(portable)(*operands))


def native_call(real: Function, types: Sequence[Any], *operands: Any) -> list[jax.Array]:
    """The same where only native code runs. Along an axis of `types` without a bound, `real` decides the length."""
    return library_p.bind(*operands, real=_Real(real), portable=_Types(tuple(types)))


def core_axes(gufunc: np.ufunc) -> list[list[str]]:
    """Their names, for each operand and then each result."""
    return [re.findall(r"\w+", core) for core in re.findall(r"\(([^)]*)\)", gufunc.signature or "")]


def real_function(op: Op) -> Function | None:
    is_call = op.name == "opaque" and op.attrs["equation"].primitive is library_p
    return op.attrs["equation"].params["real"].function if is_call else None


def _run_portable(*operands: Any, real: _Real, portable: ClosedJaxpr) -> list[Any]:
    return jaxpr_as_fun(portable)(*operands)


library_p.def_impl(_run_portable)
library_p.def_abstract_eval(lambda *avals, real, portable: portable.out_avals)
mlir.register_lowering(library_p, mlir.lower_fun(_run_portable))
