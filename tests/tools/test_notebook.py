"""In a real IPython kernel, where source lives in cells and not in files."""

import pytest

manager = pytest.importorskip("jupyter_client.manager")


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(tmp_path_factory.mktemp("ipython")))
        kernel, client = manager.start_new_kernel(startup_timeout=120)

    def run(code):
        messages = []
        reply = client.execute_interactive(code, timeout=300, output_hook=messages.append)["content"]
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return next((each["content"]["data"] for each in messages if each["msg_type"] == "execute_result"), None)

    try:
        run("import numpy as np\nfrom autoloop import autojit\nfrom autoloop.tools import explain")
        yield run
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


TOTAL = """
@autojit
def total(xs):
    result = {start}
    for x in xs:
        result += term(x)
    return float(result)
"""


def test_redefining_a_function_or_its_helper_takes_effect(cell):
    cell("def term(x):\n    return x")
    cell(TOTAL.format(start=0))
    assert cell("total(np.arange(5.0))")["text/plain"] == "10.0"
    cell(TOTAL.format(start=100))
    assert cell("total(np.arange(5.0))")["text/plain"] == "110.0"
    cell("def term(x):\n    return x if x > 3 else 0")
    assert cell("total(np.arange(5.0))")["text/plain"] == "104.0"


def test_an_explanation_shows_as_html_in_a_cell_with_magics(cell):
    cell("%env UNUSED=1\ndef halve(x):\n    while x > 1:\n        x /= 2\n    return x")
    shown = cell("explain(halve, 9.0)")
    assert "while x &gt; 1" in shown["text/html"] and "compiled loop" in shown["text/plain"]
