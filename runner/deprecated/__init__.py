"""Keeps released names working, with a DeprecationWarning. `table.py` lists them."""
