"""Loops and branches under trace, and the journal that finds what they change."""
