"""All that tfrig uses of MLflow's private API, and of the tables in its database."""

import os
import sqlite3
import warnings
from typing import Any

from mlflow.store.db.utils import _initialize_tables
from sqlalchemy import create_engine

ASSISTANT_API = "/ajax-api/3.0/mlflow/assistant"
_LOCATION_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
}


def create_tables(uri: str) -> None:
    """A client would do so too, but keep the database open for as long as the process lives."""
    engine = create_engine(uri)
    _initialize_tables(engine)  # type: ignore[no-untyped-call]
    engine.dispose()


def experiment_tag_values(database: sqlite3.Connection, key: str) -> list[str]:
    query = "SELECT DISTINCT value FROM experiment_tags WHERE key = ?"
    return [value for (value,) in database.execute(query, (key,))]


def relocate_artifacts(database: sqlite3.Connection, old: str, new: str, tag: str) -> None:
    """Rewrites the locations under `old`, and the experiments' `tag` that names it."""
    for table, column in _LOCATION_COLUMNS.items():
        database.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE substr({column}, 1, length(:old)) = :old",
            {"new": new, "old": old},
        )
    database.execute(
        "UPDATE experiment_tags SET value = ? WHERE key = ? AND value = ?", (new, tag, old)
    )


def connect_server(store: str, artifact_root: str | None) -> None:
    """Does what `mlflow ui` does for its workers."""
    from mlflow.server import constants, handlers  # slow, and only `tfrig ui` needs it

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = store
    if artifact_root:
        os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = artifact_root
    handlers.initialize_backend_stores()


def server_application() -> Any:
    """The ASGI application of MLflow's server."""
    with warnings.catch_warnings(action="ignore"):  # of deprecations within MLflow
        from mlflow.server.fastapi_app import app
    return app
