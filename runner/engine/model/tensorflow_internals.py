"""What moving a network between eager execution and a graph needs of TensorFlow's private API."""

import contextlib
from collections.abc import Callable
from typing import Any
from unittest import mock

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import ops

from ...contract import Tensor


def eager_mode() -> Any:
    """A context in which ops run at once, even within a graph's."""
    return context.eager_mode()


def converting_eager_tensors(
    convert: Callable[[Tensor], Tensor],
) -> contextlib.AbstractContextManager[object]:
    """Within it, a graph uses `convert(tensor)` for an eager tensor, which it would refuse."""
    original = ops._EagerTensorBase.__tf_tensor__

    def as_tensor(tensor: Tensor, dtype: Any = None, name: str | None = None) -> Tensor:
        if tf.executing_eagerly() or tf.inside_function():
            return original(tensor, dtype, name)
        return tf.convert_to_tensor(convert(tensor), dtype)

    return mock.patch.object(ops._EagerTensorBase, "__tf_tensor__", as_tensor)
