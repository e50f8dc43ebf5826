import contextlib
import io
import warnings

import jax
import numpy as np
import pytest

from autoloop import AutoloopError, autojit
from autoloop.tools.checking import check
from autoloop.tools.files import SourceFile
from tests.oracle import Strictness, difference
from tests.refusals.catalogue import CASES, UNTRIED, refusals_in_source

COMPILING = {"F": autojit, "jit": jax.jit}
PLAIN = {"F": lambda function, **options: function, "jit": lambda function: function}
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.words[:50])


def saved(case, sign, folder):
    path = folder / ("refused.py" if sign == "-" else "mended.py")
    path.write_text(case.program(sign)[0], "utf-8")
    return path


def run(case, sign, folder, names):
    """The result and the printed text."""
    (source, call), path, printed = case.program(sign), saved(case, sign, folder), io.StringIO()
    namespace = {"__name__": __name__, "FILE": path, **names}
    with contextlib.redirect_stdout(printed), warnings.catch_warnings(action="ignore"), contextlib.ExitStack() as stack:
        namespace["enter"] = stack.enter_context
        exec(compile(source, str(path), "exec"), namespace)
        result = jax.block_until_ready(eval(call, namespace))
    if "jit(" in call or "jnp." in call:
        result = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), result)
    return result, printed.getvalue()


@each_case
def test_it_is_refused_at_its_line_and_runs_once_the_fix_is_followed(case, tmp_path):
    with pytest.raises((AutoloopError, jax.errors.JaxRuntimeError, ValueError)) as raised:
        run(case, "-", tmp_path, COMPILING)
    assert case.words in str(raised.value)
    assert f"refused.py:{case.marked}: " in str(raised.value)
    mended = run(case, "+", tmp_path, COMPILING)
    assert not difference(run(case, "+", tmp_path, PLAIN), mended, strictness=Strictness(types=False))


@each_case
def test_check_objects_to_nothing_that_compiles(case, tmp_path):
    def lines(sign):
        return {finding.line for finding in check(SourceFile(saved(case, sign, tmp_path)), only="f")}

    assert lines("-") <= {case.marked} and not lines("+")


def test_every_fix_in_the_source_has_a_case():
    words = [case.words for case in CASES]
    missing = [each for each in refusals_in_source() if not any(part in " ".join(each) for part in words)]
    assert sorted({fix for _, fix in missing}) == sorted(UNTRIED)
