"""Calls a traced program."""

from typing import Any

import jax
from jax.extend.core import ClosedJaxpr


def call_program(program: ClosedJaxpr, *args: Any) -> list[jax.Array]:
    return jax.core.eval_jaxpr(program.jaxpr, program.consts, *args)
