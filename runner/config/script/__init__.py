"""The `script` section: its schema, its command line, and the files that a script imports."""
