"""Holds one module, which the fork server imports by its bare name."""
