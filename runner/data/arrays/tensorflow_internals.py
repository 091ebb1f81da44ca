"""What reading a user's Dataset needs of TensorFlow's private API."""

from typing import Any

_BATCHING = {"_BatchDataset", "_ParallelBatchDataset", "_PaddedBatchDataset", "_RebatchDataset"}


def ends_in_batches(dataset: Any) -> bool:
    """Whether it was batched, and not unbatched since."""
    if (kind := type(dataset).__name__) in _BATCHING or kind == "_UnbatchDataset":
        return kind in _BATCHING
    return any(map(ends_in_batches, dataset._inputs()))
