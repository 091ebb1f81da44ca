"""Collects facts about the machine, without loading TensorFlow or starting CUDA."""
