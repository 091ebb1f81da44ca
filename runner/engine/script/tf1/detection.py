"""Whether a script was written for TensorFlow 1, judged by the names that it uses."""

import ast
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from ....config.script.sources import parsed_sources
from ..user_code import users_line

_ONLY_IN_1 = {"contrib", "examples"}
# Keras's own names, and those that say nothing of the generation.
_NEUTRAL = {"keras", "compat", "python", "core"}


def sign_of_tensorflow_1(script: Path) -> str | None:
    """Such as "train.py:3 uses tf.placeholder". None if any name is one that only 2 has."""
    sign = None
    for file, tree in parsed_sources(script).items():
        for line, parts in sorted(_names_used(tree)):
            in_1, in_2 = _has(tf.compat.v1, parts), _has(tf, parts)
            if in_2 and not in_1:
                return None
            if sign is None and not in_2 and (in_1 or parts[0] in _ONLY_IN_1):
                sign = f"{users_line([(str(file), line)])} uses tf.{'.'.join(parts)}"
    return sign


def _has(module: object, parts: list[str]) -> bool:
    first, *rest = parts
    if first not in vars(module):
        return False
    # tf.layers is only in 1, and to look into it would load tf-keras.
    return not rest or first == "layers" or rest[0] in dir(vars(module)[first])


def _names_used(tree: ast.Module) -> Iterator[tuple[int, list[str]]]:
    """The first two parts of each name under a plain `tensorflow`, with its line."""
    nodes, aliases = list(ast.walk(tree)), set()
    used: list[tuple[int, str]] = []
    for node in nodes:
        if isinstance(node, ast.Import):
            used += [(node.lineno, each.name) for each in node.names]
            aliases |= {x.asname or x.name for x in node.names if x.name == "tensorflow"}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            used += [(node.lineno, f"{node.module}.{each.name}") for each in node.names]
    inner = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if isinstance(node, ast.Attribute) and id(node) not in inner:
            root, _, rest = ast.unparse(node).partition(".")
            if root in aliases:
                used.append((node.lineno, f"tensorflow.{rest}"))
    for line, name in used:
        root, *parts = name.split(".")
        is_a_name = parts and all(part.isidentifier() for part in parts[:2])
        if root == "tensorflow" and is_a_name and parts[0] not in _NEUTRAL:
            yield line, parts[:2]
