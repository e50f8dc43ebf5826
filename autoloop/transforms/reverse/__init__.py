"""Reverse-mode derivatives."""
