"""Python objects as state: what they hold, what cannot be seen of them, and which were copied by value."""
