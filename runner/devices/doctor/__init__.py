"""Judges a machine's facts: why a GPU cannot be used, and how to mend that."""
