import pytest

from tests.backends.native.guards import guarded
from tests.backends.native.running import check_array_program, check_nest


@pytest.mark.parametrize("seed", range(48))
def test_a_random_array_program(seed):
    with guarded(seed):
        check_array_program(seed)


@pytest.mark.parametrize("seed", range(24))
def test_a_random_nest(seed):
    with guarded(seed):
        check_nest(seed)
