import itertools

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from autoloop import convert
from autoloop.tools.checking import check
from autoloop.tools.files import SourceFile
from tests.generated import planted, workers
from tests.generated.judging import judge
from tests.generated.kinds import GRAMMARS, OF_NATIVE_CODE, ROUTES, program_of, verdict_on
from tests.generated.programs import write

QUICK = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize("route, number", [*zip(itertools.cycle(["native", "native", *ROUTES]), range(100))])
def test_a_compiled_program_agrees_or_is_refused(route, number):
    verdict = verdict_on("python", route, number)
    assert not verdict.is_fault, verdict.detail


@pytest.mark.parametrize("kind", OF_NATIVE_CODE)
@pytest.mark.parametrize("number", range(12))
def test_a_program_for_native_code_agrees_or_is_refused(kind, number):
    verdict = verdict_on(kind, "native", number)
    assert not verdict.is_fault, verdict.detail


@pytest.mark.parametrize("route", ["native", "xla"])
@pytest.mark.parametrize("number", range(6))
def test_derivatives_and_batches_agree_with_dual_numbers(route, number):
    verdict = verdict_on("derivatives", route, number)
    assert not verdict.is_fault, verdict.detail


@seed(0)
@settings(QUICK, max_examples=50)
@given(st.builds(write, st.randoms(use_true_random=False), st.sampled_from(list(GRAMMARS.values()))))
def test_a_converted_program_is_plain_python_on_plain_values(program):
    assert judge(program, convert).name == "agree"


@pytest.mark.parametrize("name", planted.FAULTS)
def test_each_planted_fault_has_its_place(name):
    file, old, _ = planted.FAULTS[name]
    assert (planted.ROOT / "autoloop" / file).read_text().count(old) == 1


@pytest.mark.parametrize("name", ["one type for all paths", "a counted loop runs on after break"])
def test_the_generator_notices_a_planted_fault(name):
    assert planted.is_found(name, "--count", "100")


def test_a_worker_that_dies_costs_one_program():
    names = [verdict.name for _, verdict in workers.verdicts(range(2), workers.exit_at_zero)]
    assert names == ["crashed", "agree"]


@pytest.mark.parametrize("kind", [*GRAMMARS, *OF_NATIVE_CODE])
def test_check_objects_to_no_generated_program(kind, tmp_path):
    programs = [program_of(kind, number) for number in range(25)]
    (path := tmp_path / "programs.py").write_text(
        programs[0].grammar.prelude + "".join(p.source for p in programs), "utf-8"
    )
    assert not check(SourceFile(path))
