"""`python -m tfrig.cli.for_api FILE ARGS`: the command line, which also pickles its error."""

import pickle
import sys
from pathlib import Path

from ..errors import TfrigError
from .main import main


def _save(error: TfrigError) -> None:
    Path(sys.argv[1]).write_bytes(pickle.dumps(error))


if __name__ == "__main__":
    sys.exit(main(sys.argv[2:], _save))
