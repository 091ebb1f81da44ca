"""Whether a script was written for TensorFlow 1 or for Keras 2, by the names that it uses."""

import ast
import importlib
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import keras
import tensorflow as tf

from ....config.script.sources import parsed_sources
from ..user_code import users_line
from .names import KERAS_2

_ONLY_IN_1 = {"contrib", "examples"}
# Keras's own names, and those that say nothing of the generation.
_NEUTRAL = {"keras", "compat", "python", "core"}
_TURN_EAGER_ON = {"enable_eager_execution", "contrib"}

Use = tuple[str, list[str], ast.Call | None]  # the line, a name's parts, and the call of it if any


def sign_of_tensorflow_1(script: Path) -> str | None:
    """Such as "train.py:3 uses tf.placeholder". None if anything works only in 2."""
    sign, used = None, set()
    for line, (root, *parts), _ in _uses(script):
        if root != "tensorflow" or not parts or parts[0] in _NEUTRAL:
            continue
        used.add(parts[0])
        in_1, in_2 = _has(tf.compat.v1, parts), _has(tf, parts)
        if in_2 and not in_1:
            return None
        if sign is None and not in_2 and (in_1 or parts[0] in _ONLY_IN_1):
            sign = f"{line} uses tf.{'.'.join(parts[:2])}"
    # In a graph, a loop round a tape would train nothing, and end without an error.
    counts_on_eager = "GradientTape" in used and used.isdisjoint(_TURN_EAGER_ON)
    return None if counts_on_eager else sign


def sign_of_keras_2(script: Path) -> str | None:
    """Something that Keras 3 refuses. None without tf-keras, or if a name is only Keras 3's."""
    sign, names = None, []
    for line, parts, call in _uses(script):
        if parts[:2] == ["tensorflow", "keras"]:
            library, parts = tf.keras, parts[2:5]
        elif parts[:2] == ["tensorflow", "optimizers"]:
            library, parts = tf.keras, parts[1:4]
        elif parts[0] == "keras":
            library, parts = keras, parts[1:4]
        else:
            continue
        names.append((line, parts, _leads_to(library, parts)))
        if parts[:1] == ["optimizers"] and call and any(x.arg == "lr" for x in call.keywords):
            sign = sign or f"{line} gives an optimizer lr="
    if (not sign and all(in_3 for *_, in_3 in names)) or not find_spec("tf_keras"):
        return None  # before the import, which takes a second
    keras_2 = importlib.import_module(KERAS_2)
    for line, parts, in_3 in names:
        if in_3 != _leads_to(keras_2, parts):
            if in_3:
                return None
            sign = sign or f"{line} uses keras.{'.'.join(parts)}"
    return sign


def _has(module: object, parts: list[str]) -> bool:
    first, *rest = parts
    if first not in vars(module):
        return False
    # tf.layers is only in 1, and to look into it would load tf-keras.
    return not rest or first == "layers" or rest[0] in dir(vars(module)[first])


def _leads_to(value: object, parts: list[str]) -> bool:
    for part in parts:
        if not hasattr(value, part):
            return False
        value = getattr(value, part)
    return True


def _uses(script: Path) -> Iterator[Use]:
    for file, tree in parsed_sources(script).items():
        for number, name, call in sorted(_names_used(tree), key=lambda use: use[:2]):
            yield users_line([(str(file), number)]), name.split("."), call


def _names_used(tree: ast.Module) -> Iterator[tuple[int, str, ast.Call | None]]:
    """What is imported, and each name that is reached from an import, spelt in full."""
    nodes, aliases = list(ast.walk(tree)), {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for each in node.names:
                root = each.name.partition(".")[0]
                aliases[each.asname or root] = each.name if each.asname else root
                yield node.lineno, each.name, None
        elif isinstance(node, ast.ImportFrom) and not node.level:
            for each in node.names:
                aliases[each.asname or each.name] = name = f"{node.module}.{each.name}"
                yield node.lineno, name.removesuffix(".*"), None
    inner = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    calls = {id(node.func): node for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Name) and id(node) not in inner:
            root, *rest = ast.unparse(node).split(".")
            if root in aliases and all(part.isidentifier() for part in rest):  # not f().x
                yield node.lineno, ".".join([aliases[root], *rest]), calls.get(id(node))
