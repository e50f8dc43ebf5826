"""Makes a traced program an ordinary JAX function under every transformation."""

from autoloop.backends.host import host_call, raise_if
from autoloop.transforms.primitive import call_program

__all__ = ["call_program", "host_call", "raise_if"]
