"""`tfrig from-slim FLAGS`: the tfrig command that does what a TF-Slim command did."""

import os
import sys
from pathlib import Path

from ...console.terminal import err, plain, show_json, warn
from ...errors import RequestError
from ...invocation import command_line
from ...runs.checkpoints import list_checkpoints
from ...runs.records import Record
from ...runs.weights import locate_weights
from ...slim.flags import read_slim_command
from ...slim.translate import Holds, translate
from ...slim.translation import Translation

_USAGE = """\
usage: tfrig from-slim [--json] [python train_image_classifier.py] FLAGS ...
       tfrig from-slim [--json] [python eval_image_classifier.py] FLAGS ...

Translate a TF-Slim command, with Slim's defaults filled in. Nothing is run or written.
The command goes to standard output; what became of each flag goes to standard error."""
_STYLES = {"translated": "", "not needed": "dim", "unsupported": "bold yellow"}


def main(arguments: list[str]) -> int:
    if {"-h", "--help"} & set(arguments):
        print(_USAGE)
        return 0
    if not (words := [word for word in arguments if word != "--json"]):
        print(_USAGE, file=sys.stderr)
        return RequestError.exit_code
    result = translate(read_slim_command(words), _look)
    command = command_line(*result.arguments)
    if "--json" in arguments:
        show_json(_as_json(result, command))
    else:
        _explain(result)
        print(command)
    return 0


def _look(name: str) -> Holds:
    # Unlike Path's, these functions of os.path raise for no name and no lack of access.
    folder = Path(os.path.expanduser(name))  # noqa: PTH111
    if os.path.exists(folder / Record.file_name):  # noqa: PTH110
        return Holds.TRAINED_RUN if list_checkpoints(folder) else Holds.UNTRAINED_RUN
    if os.path.exists(folder / "checkpoint"):  # noqa: PTH110
        return Holds.SLIM_CHECKPOINT  # even a damaged one, which training will name
    try:
        locate_weights(str(folder.absolute()), Path.cwd())
    except RequestError:
        return Holds.NOTHING
    return Holds.SLIM_CHECKPOINT


def _explain(result: Translation) -> None:
    width = max(map(len, result.slim.given), default=0)
    for flag in result.slim.given:
        fate, detail = result.fates[flag]
        err.print(plain(f"--{flag:<{width}}  {fate:<11}  {detail}", _STYLES[fate]))
    err.print("\nGood to know:")
    for text in result.differences:
        err.print(plain(f"  {text}"))
    for text in result.warnings:
        warn(text)
    err.print()


def _as_json(result: Translation, command: str) -> dict[str, object]:
    return {
        "script": result.slim.script,
        "command": command,
        "arguments": result.arguments,
        "flags": {
            flag: dict(zip(("status", "detail"), result.fates[flag], strict=True))
            for flag in result.slim.given
        },
        "differences": result.differences,
        "warnings": result.warnings,
    }
