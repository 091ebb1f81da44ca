"""Metrics over many batches, on Keras's own classes."""
