"""The border of a compiled call: arguments in, results out, and the cache."""
