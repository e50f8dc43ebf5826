import pytest

from autoloop.jit import cache


@pytest.fixture
def traces(monkeypatch):
    """The function of each trace made so far."""
    made, trace_program = [], cache.trace_program

    def counting(request, decisions):
        made.append(request.function)
        return trace_program(request, decisions)

    monkeypatch.setattr(cache, "trace_program", counting)
    return made
