"""Fetches published weights once, into the cache of the library that publishes them."""

import contextlib
import socket
from collections.abc import Iterator
from pathlib import Path

import keras
import safetensors.numpy

from tfrig.contract import Array
from tfrig.errors import JobError, RequestError

_PATIENCE_SECONDS = 30


def from_keras(url: str, md5: str) -> Path:
    # Keras sets no time limit, and a firewall may drop packets instead of refusing them.
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_PATIENCE_SECONDS)
    try:
        with _explaining_failure(url):
            return Path(keras.utils.get_file(origin=url, cache_subdir="models", file_hash=md5))
    finally:
        socket.setdefaulttimeout(before)


def from_hugging_face(repository: str, name: str = "model.safetensors") -> Path:
    import huggingface_hub as hub  # slow, and most jobs download nothing

    if isinstance(cached := hub.try_to_load_from_cache(repository, name), str):
        return Path(cached)
    with _explaining_failure(hub.hf_hub_url(repository, name)):
        return Path(hub.hf_hub_download(repository, name))


def read_safetensors(file: Path | None, repository: str) -> dict[str, Array]:
    """The repository's weights by their names there, from this file or else downloaded."""
    file = file or from_hugging_face(repository)
    try:
        return safetensors.numpy.load_file(file)
    except (safetensors.SafetensorError, OSError, TypeError) as error:
        raise RequestError(
            f"{file} cannot be read as safetensors: {error}.",
            f"This model takes model.safetensors of huggingface.co/{repository}.",
        ) from None


@contextlib.contextmanager
def _explaining_failure(url: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Keras raises nothing more specific
        reason = str(error).partition("\n")[0].rpartition(" -- ")[2].partition(". ")[0]
        raise JobError(
            f"The ImageNet weights are not cached, and could not be downloaded: {reason}.",
            f"If this machine is offline, fetch {url} on another, and give the file as "
            "model.weights=PATH.",
        ) from error
