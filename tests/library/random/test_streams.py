"""Every method of the three kinds of generator gives the real one's draws, and leaves its state."""

import copy
import inspect
import random
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

from autoloop import AutoloopError, autojit
from autoloop.library.random import states
from tests.oracle import assert_same, assert_staged, define, difference, observe_in_place

MAKERS = {
    "Generator": np.random.default_rng,
    "RandomState": np.random.RandomState,
    "Random": random.Random,
    "Generator of MT19937": lambda seed: np.random.Generator(np.random.MT19937(seed)),
    "RandomState of PCG64": lambda seed: np.random.RandomState(np.random.PCG64(seed)),
    "Generator of Philox": lambda seed: np.random.Generator(np.random.Philox(seed)),
}
NOT_DRAWS = {
    "bit_generator",
    "spawn",
    "get_state",
    "set_state",
    "getstate",
    "setstate",
    "bytes",
    "randbytes",
    "VERSION",
}
# In a case, `a` is 0.4, `b` 2.5, `n` 7, `x` an array and `xs` a list.
ARGUMENTS = {
    "": "random rand randn random_sample tomaxint standard_normal standard_exponential standard_cauchy",
    "b": "chisquare exponential expovariate pareto paretovariate poisson power rayleigh standard_gamma standard_t "
    "weibull zipf",
    "a": "geometric logseries",
    "a, b": "beta betavariate f gamma gammavariate gauss gumbel laplace logistic lognormal lognormvariate normal "
    "normalvariate noncentral_chisquare uniform vonmises vonmisesvariate wald weibullvariate",
    "n, a": "binomial binomialvariate negative_binomial",
    "n": "getrandbits integers permutation randrange seed",
    "2, n": "randint random_integers",
    "n, 5, 3": "hypergeometric noncentral_f",
    "a, b, b": "triangular",
    "xs": "choice choices dirichlet permuted shuffle",
    "xs, 2": "sample",
    "n, [a, 1 - a]": "multinomial",
    "[3, 4, n], 5": "multivariate_hypergeometric",
    "x[:2], np.eye(2)": "multivariate_normal",
}
BY_METHOD = {name: arguments for arguments, names in ARGUMENTS.items() for name in names.split()}


def assert_same_stream(kind, calls, steps=3):
    body = "".join(f"        out.append(rng.{each})\n" for each in calls)
    f = define(
        f"def f(rng, a, b, n, x, xs):\n    out = []\n    for _ in range({steps}):\n{body}    return out, x, xs\n"
    )
    compiled, ours, theirs = autojit(f), MAKERS[kind](5), MAKERS[kind](5)
    for _ in range(2):
        given = [(rng, 0.4, 2.5, 7, np.arange(1.0, 7), [1.5, 2.5, 3.5]) for rng in (theirs, ours)]
        expected, actual = observe_in_place(f, given[0], {}), observe_in_place(compiled, given[1], {})
        assert type(actual.error) is type(expected.error), actual.error
        assert not difference(expected.value, actual.value)
        assert expected.error or not difference(states.parts_of(theirs), states.parts_of(ours))
    return compiled


def draws_of(kind):
    names = [name for name, _ in inspect.getmembers(type(MAKERS[kind](0))) if name[0] != "_"]
    return [name for name in names if name not in NOT_DRAWS]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in list(MAKERS)[:3] for name in draws_of(kind)])
def test_each_method(kind, name):
    assert_same_stream(kind, [f"{name}({BY_METHOD[name]})"])


COMMON = ["random()", "normal(a, b)", "exponential(b)", "gamma(a)", "gamma(b, a)", "poisson(b)", "poisson(10 * b)"]


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        *((kind, call) for kind in list(MAKERS)[:2] for call in COMMON[1:]),
        *(
            ("Generator", f"integers({each})")
            for each in ("3 * 2**30", "-n, 3 * 2**60", "2**32", "n, n, endpoint=True")
        ),
        *(("RandomState", f"randint({each})") for each in ("n", "-n, 3 * 2**60", "2**32")),
        *(("Random", each) for each in ("gauss(a, b)", "randrange(n, 2**40, 3)", "getrandbits(n * 5)")),
        ("Generator of MT19937", "normal()"),
        ("RandomState of PCG64", "randint(n)"),
    ],
)
def test_common_draws_are_compiled_and_reach_their_rare_paths(kind, call):
    compiled = assert_same_stream(kind, [call], 20_000)
    assert not any(family.decisions.forms for family in compiled._cache.families.values())


@pytest.mark.parametrize("kind", list(MAKERS)[:2])
@pytest.mark.parametrize(
    "call",
    [
        "normal(x, b, (2, 6))", "uniform(-x, x)", "random(n)", "poisson(x)", "choice(x, 3)", "choice(n)", "shuffle(x)",
        "choice(6, p=x / x.sum())", "choice(x, 2, replace=False)", "permutation(x.reshape(3, 2))", "normal(0, -a)",
        "choice(x, p=x)", "beta(-a, b)", "binomial(n, a, size=n)",
    ],
)  # fmt: skip
def test_sizes_weights_and_errors(kind, call):
    assert_same_stream(kind, [call])


@pytest.mark.parametrize("kind", ["RandomState", "Generator of Philox"])
def test_compiled_draws_and_library_calls_take_turns(kind):
    assert_same_stream(kind, ["normal()", "random(150).sum()", "standard_t(b)"], 5)


@pytest.mark.parametrize("make", ["np.random.default_rng", "np.random.RandomState", "random.Random"])
def test_a_seed_is_data(make):
    f = define(f"def f(seed):\n    rng = {make}(seed)\n    return [rng.random() for _ in range(700)]", random=random)
    compiled = autojit(f)
    assert all(compiled(seed) == f(seed) for seed in (0, 1, 2**32 - 1, 12345)) and compiled._cache.compiles == 1


def test_the_global_streams_however_they_are_imported():
    f = define(
        """
        def f(n):
            np.random.seed(n)
            random.seed(3)
            return [(np.random.rand(), normal(), np.random.ranf(), random.random(), uniform(1, 2)) for _ in range(n)]
        """,
        random=random, normal=np.random.normal, uniform=random.uniform,
    )  # fmt: skip
    expected = f(41), np.random.normal(), random.random()
    assert not difference(expected, (autojit(f)(41), np.random.normal(), random.random()))


def walk(seed, drift, spread):
    rng, x = np.random.default_rng(seed), 0.0
    for _ in range(50):
        x = 0.9 * x + rng.normal(drift, spread)
    return x


def test_gradients_hold_the_draws_fixed_and_seeds_can_be_batched():
    compiled = autojit(walk)
    assert_staged(walk, 3, 0.1, 0.5)
    with jax.enable_x64(True):
        slopes = jax.grad(compiled, (1, 2))(3, 0.1, 0.5)
        ends = jax.vmap(compiled, (0, None, None))(np.arange(4), 0.1, 0.5)
    np.testing.assert_allclose(slopes, [walk(3, 1.0, 0.0), walk(3, 0.0, 1.0)])
    np.testing.assert_allclose(ends, [walk(seed, 0.1, 0.5) for seed in range(4)])


def test_what_has_no_derivative_or_would_repeat_is_refused():
    def counted(mean):
        return 1.0 * np.random.default_rng(0).poisson(mean)

    def noisy(x):
        return x + np.random.normal()

    with jax.enable_x64(True):
        for f, message in ((counted, "no derivative"), (noisy, "would repeat")):
            with pytest.raises(AutoloopError, match=message):
                jax.grad(autojit(f))(2.0)


def test_a_call_that_raises_leaves_the_generator_alone():
    def fails(rng, x):
        return x[3 + rng.integers(2)]

    rng = np.random.default_rng(0)
    before = copy.deepcopy(rng.bit_generator.state)
    with pytest.raises(IndexError):
        autojit(fails)(rng, np.zeros(2))
    assert rng.bit_generator.state == before


def test_draws_from_a_known_seed_can_still_be_constants():
    def shaped():
        rng = np.random.default_rng(0)
        return [np.zeros((2,) * rng.integers(1, 4)) for _ in range(3)]

    assert_same(shaped)


def test_a_generator_without_a_seed_differs_at_each_call():
    compiled = autojit(lambda: np.random.default_rng().random())
    assert compiled() != compiled()


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_threads_that_share_a_generator_share_its_stream(make):
    def draws(rng):
        return [rng.random() for _ in range(20_000)]

    compiled, rng, real = autojit(draws), make(0), make(0)
    with ThreadPoolExecutor(4) as pool:
        found = [each for part in pool.map(compiled, [rng] * 12) for each in part]
    assert sorted(found) == sorted(real.random() for _ in found)


@pytest.mark.parametrize("items", [list("abcdef"), np.arange(6.0), np.eye(4)])
def test_a_shuffle_by_the_library_reaches_its_argument(items):
    def f(rng, items):
        for _ in range(3):
            rng.shuffle(items)

    assert_same(f, np.random.Generator(np.random.Philox(1)), items)
