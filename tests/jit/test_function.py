import functools
import inspect
import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import autoloop
from autoloop import AutoloopError, autojit, convert, operators, to_code

X = np.array([1.0, -2.0, 3.0, 4.0])


def sum_until(xs, limit=3.5, *, scale=1.0):
    """Adds items until one is too large."""
    total = 0.0
    for x in xs:
        if x > limit:
            break
        total += scale * x
    return total


@autojit
def decorated(x):
    return 2 * x


def test_keeps_what_describes_the_function():
    fast = autojit(sum_until)
    assert (fast.__name__, fast.__doc__, fast.__wrapped__) == ("sum_until", sum_until.__doc__, sum_until)
    assert inspect.signature(fast) == inspect.signature(sum_until)


def test_pickles_by_name():
    assert pickle.loads(pickle.dumps(decorated)) is decorated


def test_keywords_and_defaults():
    fast = autojit(sum_until)
    assert [fast(X), fast(X, 9.0), fast(limit=2.0, xs=X, scale=3.0)] == [2.0, 6.0, -3.0]
    with pytest.raises(TypeError, match="xs"):
        fast()


class Counter:
    step = 2

    def __init__(self):
        self.count = 0

    @autojit
    def feed(self, xs):
        for x in xs:
            self.count += self.step * (x > 0)
        return self

    @staticmethod
    @autojit
    def magnitude(x):
        return x if x > 0 else -x

    @autojit
    @classmethod
    def scaled(cls, x):
        return cls.step * x

    def __call__(self, x):
        return self.count + x


def test_methods_lambdas_partials_and_callable_objects():
    counter = Counter()
    assert counter.feed(X) is counter and counter.count == 6
    assert "while" in counter.feed.lower(np.ones(50)).as_text() or "reduce" in counter.feed.lower(np.ones(50)).as_text()
    assert (Counter.magnitude(-2), counter.scaled(3), autojit(counter)(1)) == (2, 6, 7)
    assert autojit(lambda x: x if x > 0 else 0)(-1) == 0
    assert autojit(functools.partial(sum_until, scale=2.0))(X) == 4.0
    assert autojit(lambda c: c.feed(X).count)(counter) == 12


@pytest.mark.parametrize("options", [{"static_argnums": 1}, {"static_argnums": [-1]}, {"static_argnames": "limit"}])
def test_static_arguments_compile_for_each_value(options, traces):
    fast = autojit(**options)(sum_until)
    assert [fast(X, 2.0), fast(X, 9.0), fast(X, 2.0)] == [-1.0, 6.0, -1.0]
    assert len(traces) == 2


@pytest.mark.parametrize("options", [{"static_argnums": 5}, {"static_argnames": "nothing"}, {"dialect": "torch"}])
def test_bad_options(options):
    with pytest.raises(ValueError):
        autojit(sum_until, **options)


def test_without_checks_asserts_go_and_raises_stay():
    def guarded(x, i):
        assert x[0] < 0
        if x[1] > 0:
            raise KeyError("positive")
        return x[i]

    assert autojit(guarded, checks=False)(X, 2) == 3.0
    with pytest.raises(KeyError):
        autojit(guarded, checks=False)(-X, 2)
    with pytest.raises(AssertionError):
        autojit(guarded)(X, 2)


def test_lowering_compiles_to_a_callable():
    lowered = autojit(sum_until).lower(X)
    assert "stablehlo.while" in lowered.as_text() and "f64" in lowered.as_text()
    assert lowered.compile()(X) == 2.0
    assert not jax.config.jax_enable_x64


class Diverged(Exception):
    def __init__(self, step, value):
        super().__init__(f"step {step} reached {value:.1f}")
        self.step = step


def check_item(i, x):
    if x > 3:
        raise Diverged(i, x)


def check_all(xs):
    for i, x in enumerate(xs):
        check_item(i, x)


def test_exception_keeps_its_type_and_shows_the_users_lines():
    with pytest.raises(Diverged, match=r"step 3 reached 4\.0") as caught:
        autojit(check_all)(X)
    assert caught.value.step == 3
    frames = traceback.extract_tb(caught.value.__traceback__)[-2:]
    assert [(f.name, f.line) for f in frames] == [
        ("check_all", "check_item(i, x)"),
        ("check_item", "raise Diverged(i, x)"),
    ]
    assert "raise Diverged(i, x)" in "".join(traceback.format_exception(caught.value))
    assert "raise Diverged(i, x)" in str(caught.getrepr())


def test_function_without_source_says_so():
    namespace = {}
    exec("def hidden(x):\n    return x", namespace)
    with pytest.raises(AutoloopError, match="source"):
        autojit(namespace["hidden"])(1.0)


def test_many_threads_share_one_function():
    def cumulate(x, n):
        for i in range(1, n):
            x[i] += x[i - 1]
        return x[n - 1]

    fast = autojit(cumulate)
    with ThreadPoolExecutor(8) as pool:
        totals = list(pool.map(lambda n: fast(np.ones(40 + n % 3), n), range(1, 41)))
    assert totals == list(range(1, 41))


def test_convert_is_plain_python_and_stages_under_jit():
    converted = convert(sum_until)
    assert converted(iter([1, 2, 9, 1]), 5, scale=2) == 6
    assert jax.jit(converted)(jnp.asarray(X)) == 2.0
    assert "while" in str(jax.make_jaxpr(converted)(jnp.asarray(X)))


def test_generated_code_is_the_same_for_a_decorated_function():
    code = to_code(autojit(sum_until))
    assert code == to_code(sum_until) == to_code(convert(sum_until)) and len(code.splitlines()) < 28
    namespace = {"ops": operators}
    exec(code, namespace)
    assert namespace["sum_until"](X) == 2.0


class Tape:
    def __init__(self):
        self.total = 0.0


@operators.set_item.register(Tape)
def _(tape, index, value):
    tape.total += index * value


def test_overload_applies_under_trace():
    def record(tape, xs):
        for i, x in enumerate(xs):
            tape[i] = x
        return tape.total

    assert autojit(record)(Tape(), X) == convert(record)(Tape(), X) == 16.0


def fill(x):
    same, row = x, x[1]
    for i in range(2):
        row[i] = i + 1
    x[0] += jnp.ones(2)
    return same


@pytest.mark.parametrize("disabled", ["0", "1"])
def test_assignment_into_a_jax_array_leaves_the_callers_alone(disabled, monkeypatch):
    monkeypatch.setenv("AUTOLOOP_DISABLE", disabled)
    x = jnp.zeros((2, 2))
    for run in (autojit(fill), convert(fill)):
        assert run(x).tolist() == [[1, 1], [1, 2]] and not x.any()


def test_disabled_function_is_plain_python(monkeypatch, traces):
    monkeypatch.setenv("AUTOLOOP_DISABLE", "1")
    x = np.zeros(2)

    def draw(x):
        x[0] = np.random.default_rng().random() + 1
        return type(x)

    assert autoloop.autojit(draw)(x) is np.ndarray and x[0] >= 1 and not traces
