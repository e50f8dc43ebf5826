"""What lies outside a call is read afresh, and changed for real."""

import decimal
import importlib
import inspect
import json
import sys
from decimal import Decimal

import numpy as np
import pytest
import scipy.sparse
import scipy.special
import scipy.stats

from autoloop import autojit
from autoloop.library import purity
from tests.generated import histories
from tests.oracle import assert_refused, assert_same, define, run_cell


@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("sum(CHARGES.get(node, 0.0) for node in NODES)", "CHARGES[FIRST] = 5.0"),
        ("sum(node.mass * q for node, q in CHARGES.items())", "FIRST.mass = 9.0"),
        ("sum(node.mass for node in MARKED)", "SECOND.mass = 9.0"),
        ("sum(node.mass for node in FIXED)", "FIRST.mass = 9.0"),
        ("BONDS.get((FIRST, SECOND), 0.0)", "BONDS[FIRST, SECOND] = 1.0"),
        ("FACTORS.get(STEPS[0], 0.0)", "STEPS.reverse()"),
        ("isinstance(next(iter(KEYED)), int)", "KEYED = {1.0: 0.5}"),
        ("sum(VALUES)", "PRICES['tea'] = 50.0"),
        ("Phase.FLUID.drag", "Phase.FLUID.density = 8.0"),
        ("getattr(Settings, 'offset', 0.0)", "Settings.offset = 3.0"),
        ("FIRST.heavy", "Node.heavy = property(lambda self: 7.0)"),
        ("workspace(4)[0]", "workspace(4)[0] = 2"),
        ("remembered(2)", "SCALE = 5.0; remembered.cache_clear()"),
        ("STEPS[1](1.0)", "other.bias = 4.0"),
        ("helper(1.0)", "helper.__defaults__ = (3.0,)"),
        ("helper(1.0)", "helper.__code__ = (lambda x, shift: -x).__code__"),
    ],
)
def test_a_change_between_calls_is_seen(expression, change):
    def story(decorate):
        plain = define(f"{histories.PRELUDE}\ndef f(x): return x + {expression}")
        first = (function := decorate(plain))(0.0)
        run_cell(change, plain.__globals__)
        return first, function(0.0)

    expected = story(lambda function: function)
    assert story(autojit) == expected and expected[0] != expected[1]


def test_keys_and_cached_arrays_are_changed_in_place():
    source = """
def f(meals):
    for node, meal in meals.items():
        node.mass += meal
    workspace(4)[0] += 1
    return {node: node.mass for node in meals}
"""
    names = (plain := define(histories.PRELUDE + source)).__globals__
    function, node = autojit(plain), names["Node"](1.0)
    assert [function({node: 2.0}) for _ in range(2)] == [{node: 3.0}, {node: 5.0}]
    assert (type(node.mass), names["workspace"](4)[0]) == (float, 2)


def test_copying_an_object_is_no_change_to_its_class():
    plain = define(f"{histories.PRELUDE}\nimport copy\ndef f(x): return x + copy.copy(FIRST).mass")
    assert autojit(plain)(1.0) == 2.0


def test_a_distribution_without_a_seed_is_refused():
    assert_refused(lambda x: x + scipy.stats.Normal().sample(2), np.zeros(2), match="random state")
    assert_same(lambda x: x + scipy.stats.Normal().sample(2, rng=0), np.zeros(2))


def test_an_outer_errstate_traps():
    ratio = autojit(lambda a, b: a / b)
    with np.errstate(all="raise"), pytest.warns(UserWarning, match="plain Python"), pytest.raises(FloatingPointError):
        ratio(np.ones(2), np.zeros(2))
    assert ratio(np.ones(2), np.zeros(2))[0] == np.inf


@pytest.mark.parametrize(
    "body",
    [
        "return x * float(Decimal(1) / 3)",
        "return x * float(RATE / 3)",
        "return x * sum(float(key / 3) for key in KEYED)",
        "return x * float(json.loads('1.0', parse_float=Decimal) / 3)",
        "return x * decimal.getcontext().prec",
        "decimal.getcontext().prec += 2; return x * float(RATE / 3)",
        "decimal.setcontext(decimal.Context(prec=4)); return x",
        "with decimal.localcontext(rounding=decimal.ROUND_UP): return x * float(RATE / 3)",
    ],
)
def test_the_decimal_context_is_read_and_changed_at_every_call(body):
    names = {"decimal": decimal, "Decimal": Decimal, "json": json, "RATE": Decimal(1), "KEYED": {Decimal(2): 1.0}}
    plain = define(f"def f(x):\n    {body}", **names)

    def history(function):
        for digits in 9, 3, 9:
            with decimal.localcontext(prec=digits):
                yield function(1.0), decimal.getcontext().prec

    assert list(history(autojit(plain))) == list(history(plain))


@pytest.mark.parametrize("change", ["decimal.getcontext().prec = 5", "decimal.setcontext(decimal.Context(prec=5))"])
def test_the_data_cannot_decide_the_decimal_context(change):
    with decimal.localcontext(prec=9):
        assert_refused(define(f"def f(x):\n    if x[0] > 1:\n        {change}", decimal=decimal), np.ones(1))
        assert decimal.getcontext().prec == 9


@pytest.mark.parametrize(
    "text", ["str(np.ones(2) / 3)", "f'{np.ones(2) / 3}'", "np.array2string(np.ones(2) / 3)", "repr([np.float64(1)])"]
)
def test_text_of_constants_follows_the_print_options(text):
    plain = define(f"def f(): return {text}", np=np)
    compiled = autojit(plain)
    assert compiled() == plain()
    with np.printoptions(precision=2, legacy="1.25"):
        assert compiled() == plain()


def test_print_options_are_refused_before_they_change():
    def shown(x):
        with np.printoptions(precision=2):
            return str(x)

    before = np.get_printoptions()
    assert_refused(shown, np.ones(2), match="printoptions")
    assert np.get_printoptions() == before


def test_a_setting_is_read_as_the_function_has_changed_it():
    def actions(x):
        with np.errstate(divide="ignore"):
            return x, np.geterr()["divide"], np.geterr()["over"]

    compiled = autojit(actions)
    assert compiled(1.0) == (1.0, "ignore", "warn")
    with np.errstate(over="ignore"):
        assert compiled(1.0) == (1.0, "ignore", "ignore")


@pytest.mark.parametrize("module", ["numpy", "numpy.lib.format", "numpy.lib.npyio", "numpy.rec", "scipy.sparse"])
def test_no_function_that_takes_a_path_counts_as_pure(module):
    def takes_a_path(function):
        try:
            return bool({"file", "fname", "filename", "destpath", "fd"} & inspect.signature(function).parameters.keys())
        except (TypeError, ValueError):
            return False

    names = [name for name, each in vars(importlib.import_module(module)).items() if takes_a_path(each)]
    assert names and all(purity.objection(module, name) for name in names)


def test_files_and_streams_are_not_used_just_once(tmp_path):
    scipy.sparse.save_npz(path := str(tmp_path / "matrix.npz"), scipy.sparse.csr_array(np.eye(2)))
    assert_refused(lambda x: x * scipy.sparse.load_npz(path).sum(), 1.0, match="load_npz")
    assert_refused(lambda: json.dump([1], sys.stdout), match="dump")


def test_scipy_cannot_be_told_to_trap():
    def strict(x):
        with scipy.special.errstate(all="raise"):
            return scipy.special.gamma(x)

    assert_refused(strict, 1.0, match="trap")


@pytest.mark.parametrize(
    ("made", "use", "change"),
    [
        ("functools.partial(pow, exp=2)", "held(3)", "held.keywords['exp'] = 3"),
        ("ITEMS.__len__", "held()", "ITEMS.append(2.0)"),
        ("TABLE.__getitem__", "max(range(2), key=held)", "TABLE[0] = 5"),
        ("functools.singledispatch(lambda v: 1)", "held(x)", "held.register(float, lambda v: 5)"),
    ],
)
def test_a_callable_is_not_fixed_if_what_it_holds_can_change(made, use, change):
    source = f"import functools\nITEMS, TABLE = [1.0], np.arange(2.0)\nheld = {made}\ndef f(x): return x + {use}"
    compiled = autojit(plain := define(source, np=np))
    assert compiled(1.0) == (first := plain(1.0))
    run_cell(change, plain.__globals__)
    assert compiled(1.0) == plain(1.0) != first


def test_helpers_nest_as_deep_as_the_limit_says():
    helpers = "".join(f"def h{k + 1}(v): return h{k}(v * 0.5) if v > 0 else v\n" for k in range(150))
    assert_same(define(f"def h0(v): return v\n{helpers}def f(x): return h150(x[1])"), np.ones(2))
