"""`tfrig export RUN --to DIR`: save a trained model in a form that loads without tfrig."""

import contextlib
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ...console.terminal import say, show_json
from ...errors import RequestError
from ...invocation import short_path
from ...jobs.tasks import EXPORT, ExportArguments
from ...runs.files import PARTIAL
from ._trained import inference_config, parser_for, run_with_status, trained_model

_FORMATS = {
    "saved_model": "a SavedModel",
    "frozen": "a frozen graph",
    "mlflow": "an MLflow model",
    "keras": "a Keras model",
    "tflite": "a TFLite model",
}


def main(arguments: list[str]) -> int:
    parser = parser_for("export", "Save a trained model in a form that loads without tfrig.")
    parser.add_argument("--to", metavar="DIR", required=True, help="a new or empty folder")
    parser.add_argument(
        "--format", choices=_FORMATS, default="saved_model", help="default: %(default)s"
    )
    options = parser.parse_args(arguments)
    trained = trained_model(options)
    config = inference_config(trained, ["device=cpu"])
    folder = Path(options.to).expanduser().absolute()
    with _filling(folder) as draft:
        work = ExportArguments(checkpoint=trained.checkpoint, format=options.format, to=draft)
        tensors = run_with_status(EXPORT, work, config, ["export", *arguments])
    if options.json:
        show_json({"path": str(folder), "kind": options.format, "step": trained.step, **tensors})
        return 0
    what = f"step {trained.step:,} as {_FORMATS[options.format]}"
    say(f"Exported {what} to {short_path(folder)}", "bold green")
    if options.format == "mlflow":
        model = shlex.quote(short_path(folder))
        say(f"To serve it: mlflow models serve --env-manager local -m {model}")
        return 0
    for end, named in (("input", tensors["inputs"]), ("output", tensors["outputs"])):
        for name, tensor in named.items():
            shape = ", ".join(str(side or "N") for side in tensor["shape"])
            say(f"  {end:<8}{name:<15}{tensor['dtype']} [{shape}]")
    return 0


@contextlib.contextmanager
def _filling(folder: Path) -> Iterator[Path]:
    """Gives a draft, whose content moves into the folder only if the block succeeds."""
    try:
        is_new = not folder.exists()
        if not is_new and (not folder.is_dir() or any(folder.iterdir())):
            raise RequestError(
                f"{short_path(folder)} exists already, and an export overwrites nothing.",
                "Give --to a new or empty folder.",
            )
        folder.mkdir(parents=True, exist_ok=True)
        draft = tempfile.TemporaryDirectory(PARTIAL, ".", folder)
    except OSError as error:
        raise RequestError(
            f"Cannot write to {folder}: {error.strerror}.", "Give --to another folder."
        ) from error
    try:
        with draft:
            yield Path(draft.name)
            for entry in list(Path(draft.name).iterdir()):
                entry.rename(folder / entry.name)
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
