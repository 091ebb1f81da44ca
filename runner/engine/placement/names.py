"""Ops' names as the model gave them, from those in an executed graph."""

import re

_CALL_SCOPES = re.compile(r"(Stateful)?PartitionedCall(_\d+)?/|while(_\d+)?/(body|cond)/_\d+/")


def short_name(node_name: str) -> str:
    """Without the scopes that TensorFlow adds when it unfolds calls and loops."""
    return _CALL_SCOPES.sub("", node_name)
