import pytest

from tests.backends.native.guards import guarded
from tests.backends.native.running import check_array_program, check_lowered, check_nest


@pytest.mark.parametrize("seed", range(48))
def test_a_random_array_program(seed):
    with guarded(seed):
        check_array_program(seed)


@pytest.mark.parametrize("seed", range(24))
def test_a_random_nest(seed):
    with guarded(seed):
        check_nest(seed)


@pytest.mark.parametrize("backend", ["native", "xla"])
@pytest.mark.parametrize("kind", ["arrays", "nests"])
@pytest.mark.parametrize("seed", range(100, 106))
def test_a_random_program_under_jit(kind, seed, backend):
    check_lowered(kind, seed, backend)
