"""Folders of images as people keep them, and the way from a file to a model's input."""
