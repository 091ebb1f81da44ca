"""What tfrig refuses to do with a store that only a run's folder names."""

import contextlib
import sqlite3
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from ..errors import RequestError
from ..runs.trust import is_users_store
from ..uris import ARTIFACTS, sqlite_path


class UntrustedStoreError(RequestError):
    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(
            cause,
            remedy
            or "If you trust it, name it in MLFLOW_TRACKING_URI. To send the run to a store of "
            "your own: tfrig sync RUN tracking.uri=sqlite:///outputs/mlflow.db",
        )


def require_trusted(store: str) -> None:
    """Comes before any contact, since libraries add the user's credentials to every request."""
    if is_users_store(store):
        return
    if (database := sqlite_path(store)) is None:
        raise UntrustedStoreError(
            f"The run names the store {store}, which you have never named, so it is not contacted."
        )
    if not _is_local_mlflow_database(database):
        raise UntrustedStoreError(
            f"The run names {database}, which is not an MLflow store with local artifacts."
        )


def require_trusted_location(store: str, artifact_uri: str) -> None:
    """A database that came with a run could point at any of the user's folders."""
    if (database := sqlite_path(store)) is None or is_users_store(store):
        return
    path = local_path(artifact_uri)
    if path is None or not path.resolve().is_relative_to(database.with_name(ARTIFACTS)):
        raise UntrustedStoreError(f"{database} keeps artifacts elsewhere, at {artifact_uri}.")


def local_path(artifact_uri: str) -> Path | None:
    parts = urlsplit(artifact_uri)
    if parts.scheme == "file":
        return Path(url2pathname(parts.path))
    return Path(url2pathname(artifact_uri)) if len(parts.scheme) < 2 else None  # or a drive


def _is_local_mlflow_database(database: Path) -> bool:
    from .mlflow_internals import artifact_locations  # slow

    try:
        reading = sqlite3.connect(f"{database.as_uri()}?mode=ro", timeout=20, uri=True)
        with contextlib.closing(reading):
            return all(map(local_path, artifact_locations(reading)))
    except sqlite3.Error:
        return False
