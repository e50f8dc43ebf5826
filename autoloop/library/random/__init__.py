"""Random generators as data, which give the streams of NumPy and of Python draw for draw."""
