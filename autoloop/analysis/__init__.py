"""What a function's statements do to its variables: which they bind, which are bound, which are live."""
