import itertools

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from autoloop import convert
from tests.generated import workers
from tests.generated.breaks import BREAKS, exit_at_zero
from tests.generated.judging import judge
from tests.generated.kinds import GRAMMARS, ROUTES, program_of, verdict_on
from tests.generated.programs import write

QUICK = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize("route, number", [*zip(itertools.cycle(["native", "native", *ROUTES]), range(100))])
def test_a_compiled_program_agrees_or_is_refused(route, number):
    verdict = verdict_on("python", route, number)
    assert not verdict.is_fault, verdict.detail


@seed(0)
@settings(QUICK, max_examples=50)
@given(st.builds(write, st.randoms(use_true_random=False), st.sampled_from(list(GRAMMARS.values()))))
def test_a_converted_program_is_plain_python_on_plain_values(program):
    assert judge(program, convert).name == "agree"


@pytest.mark.parametrize("name", BREAKS)
def test_the_generator_notices_a_broken_rule(name, monkeypatch):
    apply, first_seed = BREAKS[name]
    apply(monkeypatch)
    assert any(judge(program_of("structures", k)).name == "wrong" for k in range(first_seed, first_seed + 300))


def test_a_worker_that_dies_costs_one_program():
    names = [verdict.name for _, verdict in workers.verdicts(range(2), exit_at_zero)]
    assert names == ["crashed", "agree"]
