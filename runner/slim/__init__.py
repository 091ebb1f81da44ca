"""TF-Slim's command-line flags and checkpoint files."""
