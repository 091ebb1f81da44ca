"""Tracking URIs: which one is meant, and how its credentials stay out of all that is saved."""

import os
import re
from pathlib import Path

from .errors import RequestError

URI_VARIABLE = "MLFLOW_TRACKING_URI"
SQLITE = "sqlite:///"
OUTPUTS = "outputs"

_USER_INFO = re.compile(r"(?<=://)[^/\s]+@|(?<=://)[^/\s:@]+:(?!\d+/)\S*@")
_SECRET_PARAMETER = re.compile(r"(?i)([?&;][\w-]*(?:password|pwd|token|secret|key)=)[^&;\s'\"]*")
_SERVER = re.compile(r"(https?|postgresql|mysql|mssql|databricks)(\+\w+)?://.+|databricks")


def redact(text: str) -> str:
    """Hides the credentials of every URI in a text."""
    return _SECRET_PARAMETER.sub(r"\1***", _USER_INFO.sub("***@", text))


def set_credentials_aside(uri: str) -> str:
    """Returns the URI in a form that may be saved. `with_credentials` undoes it."""
    if redact(uri) != uri:
        os.environ[URI_VARIABLE] = uri
    return redact(uri)


def with_credentials(uri: str) -> str:
    known = os.environ.get(URI_VARIABLE, "")
    if redact(known) == uri:
        return known
    return _SECRET_PARAMETER.sub("", uri).replace("://***@", "://")


def choose_store(configured: str | None, cwd: Path) -> str:
    """The store that a run goes to, with an absolute path and without credentials."""
    uri = configured or os.environ.get(URI_VARIABLE) or f"{SQLITE}{OUTPUTS}/mlflow.db"
    if (path := sqlite_path(uri)) is not None:
        if (path := Path(cwd, path.expanduser())).is_dir():
            raise RequestError(f"{path} is a folder.", f"Name a file: {SQLITE}{path / 'mlflow.db'}")
        return f"{SQLITE}{path.as_posix()}"
    if not _SERVER.fullmatch(uri):
        raise RequestError(
            f"The tracking URI {redact(uri)} names neither a database nor a server.",
            "Set tracking.uri to one like sqlite:///runs.db or http://localhost:5000. "
            "MLflow does not keep runs in plain folders.",
        )
    return set_credentials_aside(uri)


def sqlite_path(uri: str) -> Path | None:
    return Path(uri.removeprefix(SQLITE)) if uri.startswith(SQLITE) else None
