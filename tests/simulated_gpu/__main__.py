"""usage: python -m tests.simulated_gpu [--large] COMMAND...

Runs a command on simulated GPUs. --large skips all but the smallest kernels, so that image
models finish; their numbers then mean nothing.
"""

import os
import sys

from tests.simulated_gpu import LARGE, environment, why_unavailable


def main(arguments: list[str]) -> None:
    large = arguments[:1] == ["--large"]
    command = arguments[1:] if large else arguments
    if not command or command[0].startswith("-"):
        sys.exit(__doc__)
    if reason := why_unavailable():
        sys.exit(reason)
    limits = LARGE if large else {}  # a limit that the caller has set wins
    try:
        os.execvpe(command[0], command, {**limits, **os.environ, **environment()})
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}")


if __name__ == "__main__":
    main(sys.argv[1:])
