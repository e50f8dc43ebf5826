"""What runs an optimised program."""
