"""Reading a checkpoint."""

import numpy as np

from tfrig.contract import DataSpec
from tfrig.runs.checkpoints import Checkpoint, list_checkpoints, read_checkpoint, save_checkpoint


def test_the_weights_can_be_read_without_the_optimizers_state(tmp_path):
    names = "weights/a", "weights/b", "averages/a", "optimizer/0/a/m", "random/0"
    arrays = {name: np.full(2, number) for number, name in enumerate(names)}
    save_checkpoint(tmp_path, Checkpoint(1, 1, DataSpec((2,)), "", {}, arrays), 1, None)
    (path,) = list_checkpoints(tmp_path)
    part = read_checkpoint(path, weights_only=True)
    assert list(part.arrays) == ["weights/a", "weights/b", "averages/a"]
    np.testing.assert_equal(part.weights, {"a": [2, 2], "b": [1, 1]})
    np.testing.assert_equal(read_checkpoint(path).arrays, arrays)
