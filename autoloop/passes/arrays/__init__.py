"""Passes that turn loops into array operations, and shape those."""
