"""What commit 5fc0c41 offered to programs still works. `names.json` lists it, by module."""

import importlib
import inspect
import json
import pickle
import re
import warnings
from pathlib import Path

import pytest

from tests.harness import ROOT, config_of
from tfrig.deprecated import table

RELEASED = json.loads(Path(__file__).with_name("names.json").read_text())


def is_lost(module, entry):
    """An entry is like `Class.field` or `function(positional ones * keyword ones)`."""
    path, is_function, parameters = entry.removesuffix(")").partition("(")
    *classes, name = path.split(".")
    owner = getattr(module, classes[0], None) if classes else module
    if not hasattr(owner, name):
        return not any(name in inspect.get_annotations(x) for x in getattr(owner, "__mro__", ()))
    if not (is_function and inspect.isfunction(function := getattr(owner, name))):
        return False
    now = list(inspect.signature(function).parameters.values())
    positional, _, keywords = (part.split() for part in parameters.partition("*"))
    today = table.PARAMETERS.get(f"{function.__module__[6:]}:{function.__qualname__}", {})
    in_order = [each.name for each in now[: len(positional)]]
    added = [each for each in now[len(positional) :] if each.name not in keywords]
    return (
        in_order != [today.get(each, each) for each in positional]
        or not {*positional, *keywords} <= {each.name for each in now}
        or any(
            x.default is x.empty and x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD) for x in added
        )
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_no_released_name_or_parameter_is_lost():
    lost = [
        f"{name}.{entry}"
        for name, entries in RELEASED.items()
        for module in [importlib.import_module(name)]
        for entry in entries
        if is_lost(module, entry)
    ]
    assert lost == []


def test_an_old_name_warns_its_caller_and_is_the_new_thing():
    from tfrig.runs import folder
    from tfrig.runs.metrics import MetricsLog

    with pytest.warns(DeprecationWarning, match="use tfrig.runs.metrics") as caught:
        from tfrig.runs.journal import Journal
    assert Journal is MetricsLog
    assert {each.filename for each in caught} == {__file__}
    with pytest.warns(DeprecationWarning, match="lock_run"):
        assert folder.holding is folder.lock_run


def test_old_parameters_and_attributes_work():
    from tfrig.reports.comparison.report import Comparison
    from tfrig.reports.comparison.runs import ComparedRun

    runs = [ComparedRun(0, Path("a"), {"seed": 0})]
    with pytest.warns(DeprecationWarning, match="use runs="):
        comparison = Comparison("title", entrants=runs)
    with pytest.warns(DeprecationWarning, match="use runs"):
        assert comparison.entrants == runs


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_task_that_slurm_has_queued_still_unpickles():
    queued = b"ctfrig.cli.task\nTask\n((l(ltR."
    assert pickle.loads(queued).config_flags == []


def test_a_task_runs_under_its_old_name():
    with warnings.catch_warnings(action="ignore"):
        from tfrig.cli.using import errand
    config = config_of("device=cpu", "train.steps=7")
    assert errand("tfrig.engine.rehearsal:rehearse", config, [], {})["steps"] == 7


def test_nothing_else_mentions_an_old_module():
    old = re.compile(rf"\btfrig\.({'|'.join(map(re.escape, table.MODULES))})\b")
    files = [*ROOT.glob("docs/*.md"), *ROOT.glob("runner/**/*.py"), *ROOT.glob("conf/**/*.yaml")]
    assert [file for file in files if old.search(file.read_text(encoding="utf-8"))] == []
