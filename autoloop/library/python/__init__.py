"""Python's own statements, builtins, containers and objects."""
