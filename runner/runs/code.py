"""A run's copy of the user's own code, and whether the code that would now run is still that."""

from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from ..config.script.sources import parsed_sources
from ..config.user_code import is_built_in
from ..errors import RequestError
from ..invocation import short_path
from ..phrases import first_few
from .files import cannot_write, inside, replacing, require_no_outward_links

SAVED_CODE = "saved_code"
SECTIONS = ("model", "data")
_FILES_NAMED = 6


def keep_code(folder: Path, values: Mapping[str, Any]) -> None:
    for name, file in _files(values, SECTIONS).items():
        copy = folder / SAVED_CODE / name
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
            content = file.read_bytes()
        except OSError as error:
            raise cannot_write(copy, error) from error
        with replacing(copy) as written:
            written.write(content)


def choose_code(
    folder: Path,
    values: Mapping[str, Any],
    say: Callable[[str], None],
    warn: Callable[[str], None],
    *,
    use_copy: bool,
    sections: Sequence[str] = SECTIONS,
) -> dict[str, Any]:
    """The values that must replace the run's own for its code to be found. Says which code it is.

    That is the code as it is today, unless it is gone or `use_copy`.
    """
    modules = _modules(values, sections)
    if not (modules or values.get("script")):
        return {}
    require_no_outward_links(folder, SAVED_CODE)
    changes = _pointing_at_copy(folder, values)
    today, saved = _files(values, sections), _files({**values, **changes}, sections)
    saved = {name: file for name, file in saved.items() if file.is_relative_to(folder / SAVED_CODE)}
    if use_copy and not saved:
        raise RequestError(
            f"{short_path(folder)} has no copy of its code.", "Leave out --saved-code."
        )
    is_gone = not today or any(_find(each, _roots(values)) is None for each in modules)
    if saved and (use_copy or is_gone):
        today = saved
    else:
        changes = {}
        if edited := [name for name in saved if _content(today.get(name)) != _content(saved[name])]:
            warn(
                f"The code has changed since the run began: {first_few(edited, _FILES_NAMED)}.\n"
                "The answers may not be the run's. To use its own copy, add --saved-code."
            )
    installed = [each for each in modules if not _find(each, _roots({**values, **changes}))]
    names = [*map(short_path, today.values()), *(f"the module {each}" for each in installed)]
    if names:
        say(f"Importing the run's code: {first_few(names, _FILES_NAMED)}")
    return changes


def _pointing_at_copy(folder: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    copy = inside(folder, SAVED_CODE)
    if script := values.get("script"):
        return {"script": {**script, "path": str(copy / Path(script["path"]).name)}}
    return {"code_folders": [str(copy)]}


def _files(values: Mapping[str, Any], sections: Sequence[str]) -> dict[str, Path]:
    """By their paths under the folder that they are imported from. Installed code is left out."""
    if script := values.get("script"):
        path = Path(script["path"])
        entries = [(path, path.resolve().parent)] if path.is_file() else []
        files = {path.name: path} if entries else {}
    else:
        found = (_find(each, _roots(values)) for each in _modules(values, sections))
        entries, files = [entry for each in found for entry in each or []], {}
    for entry, root in entries:
        for file in parsed_sources(entry, root):
            if file.is_relative_to(root):
                files.setdefault(file.relative_to(root).as_posix(), file)
    return files


def _modules(values: Mapping[str, Any], sections: Sequence[str]) -> list[str]:
    names = []
    for section in (values.get(each) or {} for each in sections if not values.get("script")):
        names += [x for key in ("_target_", "source") if (x := str(section.get(key) or ""))]
    dotted = [name for name in names if all(map(str.isidentifier, name.split(".")))]
    modules = (name.rpartition(".")[0] for name in dotted if not is_built_in(name))
    return list(dict.fromkeys(filter(None, modules)))


def _roots(values: Mapping[str, Any]) -> list[str]:
    """Where a job looks for modules, before the installed ones."""
    return [*(values.get("code_folders") or []), str(Path.cwd())]


def _find(module: str, roots: Sequence[str]) -> list[tuple[Path, Path]] | None:
    """Without importing it: its file and its packages' files, each with the root that holds it."""
    found, search = [], list(roots)
    PathFinder.invalidate_caches()
    for depth, part in enumerate(module.split(".")):
        if (spec := PathFinder.find_spec(part, search)) is None:
            return None
        search = list(spec.submodule_search_locations or [])
        if spec.origin:
            found.append((Path(spec.origin), Path(spec.origin).parents[depth + bool(search)]))
    return found[::-1] or None


def _content(file: Path | None) -> bytes | None:
    return file.read_bytes().replace(b"\r\n", b"\n") if file else None
