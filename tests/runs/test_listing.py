"""`tfrig runs`, names, and tab completion, on folders that no job has to fill."""

import subprocess
import sys

import pytest

from tests.harness import Workplace
from tfrig.errors import RequestError
from tfrig.runs.folder import create_run
from tfrig.runs.index import find_run
from tfrig.runs.records import DeviceUse, Record, Result, Segment

FELL_BACK = DeviceUse(requested=["gpu:0"], actual=["cpu:0"], fell_back=True)
ON_GPU = DeviceUse(requested=["gpu:0"], actual=["gpu:0"])


@pytest.fixture
def project(tmp_path):
    def add(place, name, loss=None, accuracy=0.0, use=ON_GPU, size=0, **fields):
        folder = tmp_path / "outputs" / "day" / place
        known = {"store": "", "experiment": "", "status": "finished", "ended": 1}
        known |= {"choices": {"model": "resnet18"}, "given_name": name}
        stretches = [Segment(first_step=0, device=use)]
        create_run(folder, Record(name=name, stretches=stretches, **known | fields), tmp_path)
        (folder / "run.log").write_bytes(bytes(size))
        if loss is not None:
            metrics = {"eval/loss": loss, "eval/accuracy": accuracy}
            Result(status="finished", device=use, metrics=metrics).write(folder)

    add("a", "基线", 0.5, 0.9, tags={"owner": "ann"}, parameters={"optimizer.rate": "0.001"})
    add("b", "twice", 0.25, 0.7, FELL_BACK, size=10**6)
    add("c", "twice", status="running", ended=None)
    add("d", "rates", kind="sweep")
    add("d/0", "rates", 1.5, 0.8, sweep="..", label="#0 seed=0")
    return Workplace(tmp_path)


def places(project, *arguments):
    return [
        run["folder"].partition("/day/")[2] for run in project("runs", *arguments, "--json").json
    ]


@pytest.mark.parametrize(
    ("arguments", "listed"),
    [
        ("", "d/0 d c b a"),
        ("--reverse", "a b c d d/0"),
        ("--sort eval/loss", "b a d/0 d c"),
        ("--sort accuracy", "a d/0 b d c"),
        ("--sort objective --reverse kind=job", "d/0 a b c"),
        ("--sort size size>100000", "b"),
        ("TWI", "c b"),
        ("device=gpu* status=finished kind!=sweep", "d/0 a"),
        ("status=abandoned", "c"),
        ("accuracy>=0.8 owner=ann", "a"),
        ("optimizer.rate=1e-3", "a"),
    ],
)
def test_sorting_and_filters(project, arguments, listed):
    assert places(project, *arguments.split()) == listed.split()


def test_the_table_shows_a_fallback_and_the_metric_sorted_by(project):
    heading, _, _, fallback, *_ = project("runs", "--sort=accuracy").stdout.splitlines()
    assert " ".join(heading.split()) == "run name age model device status eval/loss size accuracy"
    assert fallback.split()[4:] == ["resnet18", "gpu0→cpu0", "finished", "0.25", "1.0", "MB", "0.7"]


@pytest.mark.parametrize(
    ("argument", "told"),
    [
        ("--sort=acuracy", "Did you mean accuracy"),
        ("--sort=f1", "a metric such as eval/accuracy, eval/loss."),
        ("loss<low", "a number"),
    ],
)
def test_a_mistake_is_told(project, argument, told):
    assert told in project("runs", argument, expect=2).stderr


def test_links_are_followed_to_a_run_but_not_out_of_one(project, tmp_path_factory):
    day, elsewhere = project.folder / "outputs" / "day", tmp_path_factory.mktemp("elsewhere")
    Record(name="private", store="", experiment="").write(elsewhere)
    (day / "d" / "1").symlink_to(elsewhere)
    assert places(project, "private") == []
    (day / "e").symlink_to(elsewhere)
    assert places(project, "private") == ["e"]


def test_a_name_is_a_run(project):
    day = project.folder / "outputs" / "day"
    found = [find_run(name, project.folder) for name in ("基线", "rates", "rates#0", "latest#0")]
    assert found == [day / "a", day / "d", day / "d" / "0", day / "d" / "0"]
    for name, told in {"twice": "2 runs are named", "rate": "mean rates", "rates#1": "#1"}.items():
        with pytest.raises(RequestError, match=told):
            find_run(name, project.folder)


def test_listing_loads_no_heavy_library(project):
    """Which keeps it fast."""
    code = (
        "import sys; from tfrig.cli.main import main; main(['runs']); "
        "print({'hydra', 'mlflow', 'pandas', 'matplotlib'} & sys.modules.keys())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=project.folder, text=True)
    assert printed.splitlines()[-1] == "set()"


@pytest.mark.parametrize(
    ("line", "offered"),
    [("tfrig de", {"delete", "devices", "device="}), ("tfrig rerun ra", {"rates"})],
)
def test_tab_completion_knows_commands_and_names(project, monkeypatch, line, offered):
    monkeypatch.setenv("COMP_LINE", line)
    assert offered <= set(project("-sc", "query=bash").stdout.split())


def test_an_unknown_first_word_lists_the_commands(project):
    assert "rerun, delete" in project("frobnicate", expect=2).stderr
