import os
import subprocess
import sys

PROGRAM = """
import jax
import numpy as np
from autoloop import autojit

@autojit
def solve(a, b):
    for i in range(len(b)):
        for j in range(i):
            if a[i, j] > a[i, j - 1]:
                a[i, j], a[i, j - 1] = a[i, j - 1], a[i, j]
        b[i] -= a[i, :i] @ b[:i] / b[int(a[i, i])]
    return b

autojit(solve, backend="xla")(np.eye(30), np.ones(30))
jax.jit(solve)(np.eye(30), np.ones(30))
"""


def test_a_second_process_compiles_nothing_new(tmp_path):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    settings = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache"), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    entries = []
    for seed in "12":
        subprocess.run([sys.executable, script], env={**os.environ, **settings, "PYTHONHASHSEED": seed}, check=True)
        entries.append(sorted(os.listdir(tmp_path / "cache")))
    assert entries[0] == entries[1] and any("solve" in name for name in entries[0])
