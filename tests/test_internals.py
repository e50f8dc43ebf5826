import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify
from jax.interpreters import partial_eval

from autoloop import internals
from autoloop.transforms.primitive import program_p


def unbound():
    (lambda: late)()
    late = 1


RAISING = {
    internals.is_about_tracers: lambda: jax.jit(lambda x: range(x))(1),
    internals.may_want_a_constant: lambda: jax.jit(lambda n: jnp.zeros(n))(1),
    internals.is_write_to_jax_array: lambda: jnp.zeros(1).__setitem__(0, 1),
    internals.is_write_to_read_only_array: lambda: np.broadcast_to(0, 2).__setitem__(0, 1),
    (lambda error: internals.is_about_keyword(error, "axis")): lambda: (lambda: 0)(axis=0),
    internals.is_unbound_cell: unbound,
    internals.is_past_end_of_text: lambda: str()[0],
    internals.is_about_none: lambda: [None][0] + 1,
}


@pytest.mark.parametrize("recognises", RAISING)
def test_an_error_is_still_worded_as_we_expect(recognises):
    with pytest.raises(Exception) as raised:
        RAISING[recognises]()
    assert recognises(raised.value) and not recognises(ValueError("something else"))


def test_the_environment_is_read_without_a_call_of_python(monkeypatch):
    is_set = internals.is_set_test("AUTOLOOP_TESTED")
    assert not is_set() and is_set.func is not os.getenv
    monkeypatch.setenv("AUTOLOOP_TESTED", "1")
    assert is_set()


def test_numpy_keeps_its_error_state_in_that_variable():
    before = internals.NUMPY_ERROR_STATE.get()
    with np.errstate(divide="raise"):
        assert internals.NUMPY_ERROR_STATE.get() is not before


def test_jax_still_asks_a_primitive_whether_it_is_high_and_can_expand_a_program():
    program = jax.make_jaxpr(jnp.sin)(1.0)
    assert callable(type(program_p).is_high) and program_p.is_high(program=program) is False
    assert program.jaxpr.is_high is False and internals.expanded(program) is program
    assert hasattr(partial_eval, "lower_jaxpr2") == (jax.__version_info__ >= (0, 11))


def test_a_named_axis_is_an_effect_of_that_name():
    program = jax.make_jaxpr(lambda x: jax.lax.psum(x, "rows"), axis_env=[("rows", 2)])(1.0)
    assert list(map(internals.is_named_axis, program.effects)) == [True]


def test_checkify_is_found_on_the_stack():
    seen = []
    checkify.checkify(lambda x: seen.append(internals.is_under_checkify()))(1.0)
    assert seen == [True] and not internals.is_under_checkify()
