"""The state of one attempt to trace a function, and the signals that end it."""
