"""XLA's weaknesses, and the passes that work around them."""
