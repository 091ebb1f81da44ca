"""Compares runs: the table, the charts and the verdict."""
