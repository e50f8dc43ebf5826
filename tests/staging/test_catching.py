"""An `except` that catches what depends on the data."""

import contextlib
import math

import jax
import numpy as np
import pytest

from autoloop.jit.function import autojit
from tests.oracle import assert_refused, assert_same, assert_staged, disagreement, observe

VALUES = np.array([4.0, -1.0, 0.0, 9.0, 2.5, -3.0, 1.0, 0.5, 7.0, 0.0])


class TooLarge(Exception):
    def __init__(self, value, at):
        super().__init__(f"{value} is too large")
        self.at = at


def logs(xs):
    total, out = 0.0, np.zeros(len(xs))
    for i in range(len(xs)):
        try:
            out[i] = 1
            total += 1
            out[i] += math.log(xs[i])
            total += out[i]
        except ValueError:
            total -= 100
        else:
            out[i] *= 2
        finally:
            out[0] += 1
    return total, out


def checked(x, at):
    if x > 5:
        raise TooLarge(x, at)
    return 1 / float(x)


def through_helpers_and_loops(xs):
    seen, last = [], None
    for start in range(len(xs)):
        try:
            for at in range(start, len(xs)):
                seen.append(checked(xs[at], at))
        except TooLarge as error:
            last = error.at
            print(error)
        except ZeroDivisionError as error:
            print("zero", error)
    return seen, last


def lookups(xs):
    counts, misses = {}, 0
    for x in xs:
        try:
            counts[int(x) % 3] += 1
        except KeyError as error:
            counts[error.args[0]] = 1
            misses += xs[int(x) % 3]
    return counts, misses


def jumps(xs):
    steps = 0
    for x in xs:
        try:
            if x > 8:
                continue
            if xs[int(x) * 2] == 0.5:
                return -steps
            steps += 1 // int(x + 1)
        except IndexError:
            break
        except ArithmeticError:
            continue
        finally:
            steps += 10
    return steps


def nested(xs):
    trail = []
    for x in xs:
        try:
            try:
                trail.append(math.sqrt(x))
                trail.append(1 / float(x))
            except ValueError as error:
                if x < -2:
                    raise KeyError(x) from error
                trail.append(-1.0)
            finally:
                trail.append(7.0)
        except (KeyError, ZeroDivisionError) as error:
            trail.append(100.0 if isinstance(error.__cause__, ValueError) else 200.0)
    return trail


def raised_again(xs):
    for x in xs:
        try:
            math.log(x)
        except ValueError:
            if x < -2:
                raise


class Counting:
    def __init__(self):
        self.errors = 0

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.errors += kind is not None
        return kind is ValueError


def managers(xs):
    total, counting = 0.0, Counting()
    for x in xs:
        with contextlib.suppress(ZeroDivisionError), counting, np.errstate(all="ignore"):
            total += math.sqrt(x)
            total += 1 / float(x)
    return total, counting.errors


def inverses(xs):
    total = np.zeros((2, 2))
    for x in xs:
        try:
            total += np.linalg.inv(np.array([[x, 1.0], [x * x, 1.0]]))
        except np.linalg.LinAlgError as error:
            print(error)
    return total


def stops_halfway(xs):
    found = []
    try:
        found.extend(math.sqrt(x + 2) for x in xs)
    except ValueError:
        return found
    return None


def safe_log(x):
    try:
        return math.log(x)
    except Exception:
        return 0.0


def in_a_helper(xs):
    return sum(safe_log(x) for x in xs)


PROGRAMS = [logs, through_helpers_and_loops, lookups, jumps, nested, raised_again, managers, inverses, stops_halfway]


@pytest.mark.parametrize("fn", [*PROGRAMS, in_a_helper])
def test_same_as_python(fn):
    assert_same(fn, VALUES)
    assert_staged(fn, VALUES)
    assert not disagreement(observe(fn, (VALUES,)), observe(autojit(fn, backend="xla"), (VALUES,)), ((VALUES,), {}))


@pytest.mark.parametrize("fn", [in_a_helper, lambda xs: logs(xs)[0]])
def test_under_grad_and_vmap(fn):
    with jax.enable_x64(True):
        rows = np.stack([VALUES, -VALUES])
        assert np.allclose(jax.vmap(autojit(fn))(rows), list(map(fn, rows)))
        assert np.allclose(jax.grad(autojit(fn))(VALUES), np.where(VALUES > 0, 1 / np.maximum(VALUES, 0.1), 0))


def test_a_manager_made_of_a_generator_is_refused():
    @contextlib.contextmanager
    def quietly():
        try:
            yield
        except ValueError:
            pass

    def fn(xs):
        for x in xs:
            with quietly():
                math.log(x)

    assert_refused(fn, VALUES, match="would catch a ValueError")
