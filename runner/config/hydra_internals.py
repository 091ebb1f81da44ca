"""All that tfrig uses of Hydra's private API. `hydra.main` would print its errors and exit."""

from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.utils import JobReturn, JobStatus

__all__ = [
    "Callbacks",
    "FolderSource",
    "Hydra",
    "QuietReturn",
    "create_config_search_path",
    "get_args_parser",
    "value_or_error",
]


class FolderSource(FileConfigSource):
    """Hydra's source of the YAML files in a folder, for a subclass that reads them itself."""

    def file_of(self, config_path: str) -> Path:
        return Path(self.path, self._normalize_file_name(config_path))


class QuietReturn(JobReturn):
    """Hydra's own prints the overrides whenever a failure is read. The display has shown it."""

    @property
    def return_value(self) -> Any:
        if self.status == JobStatus.FAILED:
            raise self._return_value
        return self._return_value

    @return_value.setter
    def return_value(self, value: Any) -> None:
        self._return_value = value


def value_or_error(returned: JobReturn) -> object:
    """What a job returned or raised, with nothing printed."""
    return returned._return_value
