"""Runs tfrig from this checkout: `python run.py ARGS` is the same program as `tfrig ARGS`."""

import importlib.util
import sys
from pathlib import Path


def bind_checkout() -> None:
    """Makes `import tfrig` mean this checkout, even where another copy is installed."""
    root = Path(__file__).resolve().parent
    folders = [str(root / "runner"), str(root)]  # the root provides tfrig.models and tfrig.conf
    if getattr(sys.modules.get("tfrig"), "__path__", None) == folders:
        return
    spec = importlib.util.spec_from_file_location(
        "tfrig", root / "runner" / "__init__.py", submodule_search_locations=folders
    )
    assert spec is not None
    assert spec.loader is not None
    sys.modules["tfrig"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["tfrig"])


# Outside the guard below: each job's process imports this file again, and needs the same binding.
bind_checkout()

if __name__ == "__main__":
    from tfrig.cli.main import main

    sys.exit(main())
