"""Whether a tracking server answers, asked without MLflow's long waits or its long import."""

import socket
from urllib.parse import urlsplit

import requests

from ..errors import JobError
from ..uris import with_credentials

_PATIENCE_SECONDS = 3
_DATABASE_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433}


def require_reachable(uri: str) -> None:
    address = urlsplit(with_credentials(uri))
    database_port = _DATABASE_PORTS.get(address.scheme.partition("+")[0])
    try:
        if address.scheme in ("http", "https"):
            health = address._replace(path=f"{address.path.rstrip('/')}/health")
            requests.get(health.geturl(), timeout=_PATIENCE_SECONDS)
        elif database_port and address.hostname:
            endpoint = (address.hostname, address.port or database_port)
            socket.create_connection(endpoint, _PATIENCE_SECONDS).close()
    except requests.exceptions.SSLError:
        pass  # it answered, and MLflow has certificate settings of its own
    except (OSError, ValueError) as error:
        raise JobError(
            f"The tracking server {uri} does not answer.", "Check that it runs, and its address."
        ) from error
