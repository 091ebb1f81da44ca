"""Runs someone's own script as Python would, configures TensorFlow for it, and watches."""
