"""`latest` and a run's checkpoint mean the same to every command."""

import pytest

from tfrig.errors import RequestError
from tfrig.runs.folder import create_run
from tfrig.runs.index import find_run, latest_run
from tfrig.runs.records import Record
from tfrig.runs.weights import locate_weights


def test_latest_is_the_newest_run_or_sweep_however_it_stands(tmp_path):
    kinds = [{}, {"kind": "sweep"}, {"sweep": "../1"}, {"kind": "evaluation"}]
    for number, kind in enumerate(kinds):
        record = Record(name="", store="", experiment="", created=number, **kind)
        create_run(tmp_path / str(number), record, tmp_path)
    assert find_run("latest", tmp_path) == tmp_path / "1"
    with pytest.raises(RequestError, match=f"{tmp_path / '1'} has no checkpoint"):
        locate_weights("latest", tmp_path)
    assert latest_run(tmp_path, before=1) == tmp_path / "0"


def test_a_damaged_checkpoint_gives_way_to_the_same_one_everywhere(tfrig):
    run = tfrig.train("train.steps=20", "train.checkpoint_every=10")
    (run.folder / run.result["checkpoint"]).write_bytes(b"cut short")
    assert tfrig("export", run.folder, "--to=served", "--json").json["step"] == 10
    started = tfrig("train.steps=1", "train.init_from=latest")
    assert "Starting from step 10 of" in started.stdout
    assert "is damaged" in started.stderr
