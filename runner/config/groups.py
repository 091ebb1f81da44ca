"""The config groups and their built-in options, known without loading Hydra."""

from importlib import resources
from importlib.resources.abc import Traversable

GROUPS = ("device", "session", "model", "data", "optimizer", "schedule", "experiment")


def built_in_options(group: str) -> dict[str, Traversable]:
    """Each option's file, in the order of their names."""
    files = (resources.files("tfrig.conf") / group).iterdir()
    return dict(sorted((file.name.removesuffix(".yaml"), file) for file in files))
