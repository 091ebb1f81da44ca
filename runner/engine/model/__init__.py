"""Loads a model and its data, and builds, restores and evaluates its network."""
