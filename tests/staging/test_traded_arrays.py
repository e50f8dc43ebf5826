import numpy as np
import pytest

from autoloop import autojit
from tests.oracle import assert_same, assert_staged

U = np.sin(np.arange(9.0))


def smooth(u, v, steps, limit):
    first, changes = u, []
    for step in range(steps[0]):
        v[1:-1] = 0.5 * (u[2:] + u[:-2]) + step
        u, v = v, u
        changes.append(u[3])
        if u[3] > limit:
            break
    first[0] = 7.0
    return u, v, changes


@pytest.mark.parametrize(("steps", "limit"), [(-1, 0.0), (1, 9.0), (4, 99.0), (5, 99.0), (9, 0.5), (9, 2.0), (9, 5.0)])
def test_names_end_on_the_right_arrays(steps, limit):
    assert_same(smooth, U, np.zeros(9), np.array([steps]), limit)


def relax(state, rounds):
    while rounds > 0:
        for i in range(1, 8):
            state["new"][i] = state["old"][i - 1] + rounds
        state["old"], state["new"] = state["new"], state["old"]
        rounds -= 1


@pytest.mark.parametrize("rounds", [1, 2, 3])
def test_entries_of_a_dict_trade_in_a_while(rounds):
    assert_same(relax, {"old": U, "new": np.zeros(9)}, rounds)
    assert_staged(relax, {"old": U, "new": np.zeros(9)}, rounds)


def test_no_write_is_repeated_on_the_other_array():
    def shift(u, v):
        for _ in range(41):
            v[1:] = u[:-1] + 1
            u, v = v, u

    assert_same(shift, U, np.zeros(9))
    assert "select" not in autojit(shift).lower(U, np.zeros(9)).as_text()


def trade_lists(flags):
    front, back = [], [1, 2]
    for k in range(len(flags)):
        front.append(k)
        if flags[k] == 0:
            front, back = back, front
        elif flags[k] == 1:
            back = [v for v in back if v % 2]
        elif flags[k] == 2:
            back = front
    return front, back, front is back


def test_lists_that_a_loop_makes_and_swaps_are_carried_apart():
    assert_same(trade_lists, np.arange(40) % 2)
    assert_staged(trade_lists, np.arange(40) % 2)


def test_such_lists_may_turn_out_to_be_one():
    assert_same(trade_lists, np.array([1, 0, 2, 3, 0, 1, 3]))
