"""One rewrite per construct, from Python's syntax to calls to operators. `pipeline` gives their order."""

from autoloop.converters.pipeline import Conversion, Variant, convert_code, to_code

__all__ = ["Conversion", "Variant", "convert_code", "to_code"]
