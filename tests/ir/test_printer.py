import jax
import numpy as np

from autoloop.ir import printer
from autoloop.ir.reader import from_jaxpr


def test_operands_are_printed_by_name():
    def first_doubled(x, at):
        return jax.lax.dynamic_update_slice(x, x[:1] * 2, [at], allow_negative_indices=False)

    text = printer.text(from_jaxpr(jax.make_jaxpr(first_doubled)(np.ones(3, np.float32), np.int32(1))))
    assert text.splitlines()[0] == "block(v0: float32[3], v1: int32)"
    assert "float32[3] = write(array=v0, update=v3, starts=[v1])" in text
