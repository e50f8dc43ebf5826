import json
import os

import numpy as np
import pytest

from autoloop.source import is_user_code, package_of


@pytest.mark.parametrize(
    "code, package",
    [
        (json.dumps.__code__, "json"),
        (os.makedirs.__code__, "os"),
        (np.isscalar.__code__, "numpy"),
        (is_user_code.__code__, "autoloop"),
        ("/env/lib/site-packages/jax/_src/api.py", "jax"),
        ("/env/lib/site-packages/my_model/numpy/core.py", None),
        ("/home/me/jax/experiment.py", None),
        (os.path.join(os.path.dirname(json.__path__[0]), "site-packages", "mine.py"), None),
        ("<string>", None),
        ("<doctest example[0]>", None),
        (__file__, None),
    ],
)
def test_package_of(code, package):
    assert package_of(code) == package
    assert is_user_code(code) == (package is None)
