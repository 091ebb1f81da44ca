"""`tfrig ui [RUN...]`: open runs in MLflow's UI."""

import argparse
import contextlib
import socket
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from ...console.terminal import remark, say, warn
from ...errors import JobError, RequestError
from ...invocation import command_line, short_path
from ...jobs.interrupts import catching_interrupts
from ...launch.lifecycle import correct_abandoned_runs
from ...runs.index import find_run, latest_run
from ...tracking.backlog import is_starting
from ...tracking.links import DEFAULT_PORT, LOOPBACK, View, local_address, server_address, view_of
from ...tracking.trust import require_trusted
from ...uris import choose_store, sqlite_path

_LAST_PORT = 65535
_PORTS_TRIED = 100
_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 120


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tfrig ui", description="Open runs in MLflow's UI, served to this machine only."
    )
    parser.add_argument("runs", metavar="RUN", nargs="*", help="runs or sweeps; default: latest")
    parser.add_argument(
        "--port", type=int, default=DEFAULT_PORT, help="default: %(default)s, or the next free one"
    )
    options = parser.parse_intermixed_args(arguments)
    if not 0 <= options.port <= _LAST_PORT:
        raise RequestError(f"{options.port} is not a port.", f"Use 1024 to {_LAST_PORT}.")
    chosen = list(dict.fromkeys(find_run(name, Path.cwd()) for name in options.runs)) or _latest()
    _wait_for_start(chosen)
    view = _view(chosen)
    _require_store(view.store, chosen)
    correct_abandoned_runs()
    view = _view(chosen)  # the correction may have just sent a run
    if view.caveat:
        warn(view.caveat)
    require_trusted(view.store)
    if view.can_be_served:
        return _serve(view, chosen, options.port)
    if address := server_address(view.store):
        _show_links(address, view, chosen)
    else:
        say(f"The runs are in {view.store}, which has a UI of its own. Open its experiments there.")
    return 0


def _latest() -> list[Path]:
    with contextlib.suppress(RequestError):
        return [latest_run(Path.cwd())]
    return []


def _wait_for_start(chosen: Sequence[Path]) -> None:
    """MLflow's page for a run without metrics stays empty until it is reloaded."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    if any(map(is_starting, chosen)):
        remark("Waiting for the run's first metrics to reach MLflow.")
        while any(map(is_starting, chosen)) and time.monotonic() < deadline:
            time.sleep(5 * _POLL_SECONDS)


def _view(chosen: Sequence[Path]) -> View:
    return view_of(chosen) if chosen else View(choose_store(None, Path.cwd()))


def _require_store(store: str, chosen: Sequence[Path]) -> None:
    """Serving would create an empty one, and look as if the runs were lost."""
    if (database := sqlite_path(store)) is None or database.exists():
        return
    remedy = (
        "Go to the folder that you trained in, name a run's folder, or set MLFLOW_TRACKING_URI."
    )
    if chosen:
        remedy = f"To fill a new one from the run's folder: {command_line('sync', chosen[0])}"
    raise RequestError(f"There is no MLflow store at {short_path(database)}.", remedy)


def _serve(view: View, chosen: Sequence[Path], wanted_port: int) -> int:
    with _listen(wanted_port) as listener, catching_interrupts() as interrupts:
        port = listener.getsockname()[1]
        if wanted_port not in (0, port):
            warn(f"Port {wanted_port} is taken, so the UI is on port {port}.")
        say(f"Starting MLflow's UI on {view.store}")
        from ...tracking.server import serving  # takes seconds

        with serving(view.store, listener) as is_serving:
            if not interrupts.signal:
                _show_links(local_address(port), view, chosen)
                say("Press Ctrl-C to stop.")
                sys.stdout.flush()
            while not interrupts.signal:
                if not is_serving():
                    raise JobError("MLflow's UI has stopped.", "Start it again.")
                time.sleep(_POLL_SECONDS)
        return interrupts.exit_code


def _listen(first_port: int) -> socket.socket:
    """Holds the port from now on, so that nothing can take it while MLflow loads."""
    ports = range(first_port, min(first_port + _PORTS_TRIED, _LAST_PORT + 1))
    for port in ports:
        with contextlib.suppress(OSError):
            return socket.create_server((LOOPBACK, port))
    raise RequestError(
        f"No port from {ports[0]} to {ports[-1]} can be used.", "Let the system choose: --port 0"
    )


def _show_links(address: str, view: View, chosen: Sequence[Path]) -> None:
    if view.page:
        say(f"{', '.join(map(short_path, chosen))}:\n  {address}{view.page}")
    say(f"All runs:\n  {address}{view.all_runs}")
