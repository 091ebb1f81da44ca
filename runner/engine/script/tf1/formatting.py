"""Lets `"%f" % array` print an array of one element, as NumPy did until 2.4.

An array's type cannot be changed, so the user's `%` is, as each file is compiled.
"""

import ast
import builtins
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from ..user_code import is_the_users

_NAME = "__tfrig_modulo__"


class LenientLoader(SourceFileLoader):
    def source_to_code(self, data: Any, path: Any, **_: Any) -> CodeType:  # type: ignore[override]
        tree = compile(data, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        changed = ast.fix_missing_locations(_Rewriter().visit(tree))
        return compile(changed, path, "exec", dont_inherit=True)

    def get_code(self, fullname: str) -> CodeType:
        """Never through __pycache__, which plain Python shares."""
        return self.source_to_code(self.get_data(self.path), self.path)


def format_leniently() -> None:
    """In all of the user's modules that are imported from now on."""
    setattr(builtins, _NAME, _modulo)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and isinstance(spec.loader, SourceFileLoader) and is_the_users(spec.loader.path):
            spec.loader = LenientLoader(name, spec.loader.path)
        return spec


class _Rewriter(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Mod) or isinstance(node.right, ast.Constant):
            return node
        call = ast.Call(ast.Name(_NAME, ast.Load()), [node.left, node.right], [])
        return ast.copy_location(call, node)


def _modulo(left: Any, right: Any) -> Any:
    try:
        return left % right
    except TypeError:
        if not isinstance(left, str):
            raise
    if isinstance(right, dict):
        return left % {key: _as_number(value) for key, value in right.items()}
    return left % (tuple(map(_as_number, right)) if isinstance(right, tuple) else _as_number(right))


def _as_number(value: object) -> object:
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
