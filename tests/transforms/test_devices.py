"""Several devices, and programs that leave the process."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from tests.transforms import programs


def test_a_batch_stays_sharded():
    env = {**os.environ, "XLA_FLAGS": "--xla_force_host_platform_device_count=4", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-m", "tests.transforms.four_devices"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], env=env, capture_output=True, text=True, timeout=200)
    assert run.returncode == 0, run.stderr[-4000:]
    assert "atexit" not in run.stderr


def test_export_for_several_platforms():
    function = jax.jit(jax.grad(lambda x, n: programs.compiled(programs.traced_recurrence)(x, n).sum()))
    args = np.linspace(0, 1, 8), 6
    exported = jax.export.export(function, platforms=["cpu", "cuda", "tpu"])(*args)
    np.testing.assert_allclose(exported.call(*args), function(*args))
    pytest.importorskip("flatbuffers")
    np.testing.assert_allclose(jax.export.deserialize(exported.serialize()).call(*args), function(*args))
