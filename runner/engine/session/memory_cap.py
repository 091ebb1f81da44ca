"""Makes `per_process_gpu_memory_fraction` a cap that holds.

TensorFlow takes GPU memory in pages of 2 MiB. A limit that is not a whole number of pages is
overrun by the last one, and from then on it is not applied at all.
"""

import copy
from typing import Any

import tensorflow as tf

from ...devices.layout import Layout

_PAGE_MIB = 2


def apply_memory_cap(proto: Any, layout: Layout) -> None:
    """Comes before any Session. A GPU keeps the limit with which it is first initialised."""
    if (capped := with_memory_cap(proto, layout)) is not proto:
        capped.log_device_placement = False
        tf.compat.v1.Session(graph=tf.Graph(), config=capped).close()


def with_memory_cap(proto: Any, layout: Layout) -> Any:
    """A copy of the ConfigProto with a limit in whole pages for its fraction, or else itself."""
    fraction = proto.gpu_options.per_process_gpu_memory_fraction
    present = [x.card for d, x in layout.assignments.items() if d.is_gpu and not x.missing]
    totals = [card.memory_total_bytes for card in present if card and card.memory_total_bytes]
    # A fraction of 1 or of an unknown size is left to TensorFlow, which knows what is usable.
    if not (0 < fraction < 1 and totals and len(totals) == len(present)):
        return proto
    # Where TensorFlow finds fewer GPUs than that, the job falls back or is refused as usual.
    if len(tf.config.list_physical_devices("GPU")) != len(totals):
        return proto
    capped = copy.deepcopy(proto)
    capped.gpu_options.per_process_gpu_memory_fraction = 0
    for total in totals:
        pages = max(1, int(fraction * total / 2**20) // _PAGE_MIB)
        capped.gpu_options.experimental.virtual_devices.add(memory_limit_mb=[pages * _PAGE_MIB])
    return capped
