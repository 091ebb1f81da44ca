"""The command line: its entry point, its help and its commands."""
