"""MLflow's UI, served from this very process, so that none can be left behind."""

import contextlib
import os
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any

import uvicorn

from ..errors import JobError
from ..uris import sqlite_path, with_credentials
from .mlflow_internals import ASSISTANT_API, connect_server, server_application, start_page
from .store import artifact_root, explaining, open_store

_POLL_SECONDS = 0.05
_SECONDS_FOR_OPEN_REQUESTS = 2


@contextlib.contextmanager
def serving(store: str, listener: socket.socket) -> Iterator[Callable[[], bool]]:
    """Enters once the server answers. Gives a function that tells whether it still does."""
    _connect(store)
    config = uvicorn.Config(
        _without_assistant(),
        log_level="critical",
        lifespan="off",  # MLflow's start-up hook only tidies up after the assistant
        timeout_graceful_shutdown=_SECONDS_FOR_OPEN_REQUESTS,
    )
    server = uvicorn.Server(config)
    # Off the main thread, uvicorn leaves the signals to tfrig.
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        while not server.started:
            thread.join(_POLL_SECONDS)
            if not thread.is_alive():
                raise JobError("MLflow's UI did not start.", "The messages above say why.")
        yield thread.is_alive
    finally:
        server.should_exit = True
        thread.join()


def _without_assistant() -> Callable[..., Any]:
    """MLflow's app, less the chat assistant, which looks for language models and runs commands."""
    app, page = server_application(), start_page()

    async def application(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["path"].startswith(ASSISTANT_API):
            await send({"type": "http.response.start", "status": 404})
            await send({"type": "http.response.body"})
        elif scope["path"] == "/":
            headers = [
                (b"content-type", b"text/html; charset=utf-8"),
                (b"x-frame-options", b"DENY"),
            ]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": page})
        else:
            await app(scope, receive, send)

    return application


def _connect(store: str) -> None:
    os.environ.update(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", MLFLOW_ENABLE_AI_GATEWAY="false")
    remedy = "Restore it, or fill another from the runs' folders: tfrig sync RUN tracking.uri=..."
    with explaining(store, remedy):
        open_store(store)
        database = sqlite_path(store)
        # The root is for experiments that are created in the UI.
        connect_server(with_credentials(store), artifact_root(database) if database else None)
