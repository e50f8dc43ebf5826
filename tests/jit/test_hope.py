import functools

import jax
import numpy as np
import pytest

from autoloop import autojit

TABLE = np.array([1.0, 10.0, 100.0])


def add_up(table, at, out):
    for n, i in enumerate(at):
        out[n] = table[i]
    return out.sum()


def test_negative_index_compiles_the_exact_program_once(traces):
    fast = autojit(add_up)
    assert fast(TABLE, np.array([0, 1]), np.zeros(2)) == 11 and len(traces) == 1
    assert [fast(TABLE, np.array(at), np.zeros(2)) for at in ([0, -1], [-3, -2], [2, 2])] == [101, 11, 200]
    assert len(traces) == 2


def test_failure_gets_its_message_from_the_exact_program(traces):
    fast, out = autojit(add_up), np.zeros(2)
    for bad in (3, -4):
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds for axis 0 with size 3"):
            fast(TABLE, np.array([0, bad]), out)
    assert not out.any()
    assert fast(TABLE, np.array([0, 1]), out) == 11 and len(traces) == 2


@pytest.mark.parametrize("write", [print, functools.partial(jax.debug.print, "{}", ordered=True)])
def test_call_that_prints_is_not_repeated(write, capsys):
    def show(table, at):
        for i in at:
            write(table[i])

    autojit(show)(TABLE.astype(np.float32), np.array([0, -1], np.int32))
    jax.effects_barrier()
    assert capsys.readouterr().out.split() == ["1.0", "100.0"]
