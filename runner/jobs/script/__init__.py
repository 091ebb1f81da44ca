"""The launching side of a script's process: its output, its signals and its children."""
