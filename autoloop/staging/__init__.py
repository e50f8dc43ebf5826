"""Tracing a loop or a branch: finding what it changes, and carrying that through JAX's control flow."""
