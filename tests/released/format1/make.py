"""Makes project.tar.xz and answers.json with a checkout of a release. See README.md."""

import argparse
import contextlib
import json
import platform
import shutil
import sqlite3
import subprocess
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

HERE = Path(__file__).resolve().parent
PROJECT = Path("/tmp/project")
STORE = PROJECT / "outputs" / "mlflow.db"

TABLE = "data=csv data.path=sales.csv data.target=销量"
TRAININGS = {
    "table": f"{TABLE} train.steps=4",
    "images": "--config-dir conf model=tiny data=image_folder data.path=photos optimizer=adam "
    "train.batch_size=4 train.steps=6 train.eval_every=3",
    "spirals": "--config-dir spirals/conf model=perceptron data=spirals optimizer=adam "
    "model.width=8 data.points=100 train.steps=6 train.eval_every=3",
    "sweep": f"-m {TABLE} train.steps=4 optimizer.learning_rate=0.05,0.1",
}
INPUTS = {"table": "new_sales.csv", "images": "new_photos", "spirals": "points.csv"}


def tfrig(release, arguments):
    command = [release / ".venv/bin/python", release / "run.py", *arguments.split()]
    return subprocess.check_output(command, cwd=PROJECT, encoding="utf-8")


def write_inputs(release):
    shutil.copytree(release / "examples/spirals", PROJECT / "spirals")
    shutil.copy(release / "tests/own/models.py", PROJECT / "own_models.py")
    (PROJECT / "conf/model").mkdir(parents=True)
    sales = "".join(f"{n},{n * n % 7},{50 - 2 * n + n * n % 7 * 3 + n % 2}\n" for n in range(20))
    for name, text in {
        "conf/model/tiny.yaml": "_target_: own_models.Tiny\n",
        "sales.csv": f"价格,adverts,销量\n{sales}",
        "new_sales.csv": "adverts,价格\n1,2.5\n4,11\n",
        "points.csv": "x,y\n0.5,-0.25\n-0.75,0.1\n",
    }.items():
        (PROJECT / name).write_text(text, encoding="utf-8")
    random = np.random.RandomState(0)
    for channel, name in enumerate(("红", "green")):
        photos = [f"photos/{name}/{number}.png" for number in range(5)]
        for path in (PROJECT / each for each in [*photos, f"new_photos/{channel}.png"]):
            pixels = random.randint(0, 100, (4, 6, 3), dtype=np.uint8)
            pixels[..., channel] += 150
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path)


def folders():
    """Of the trainings, which come before any evaluation."""
    started = sorted(PROJECT.glob("outputs/????-??-??/*"))
    return dict(zip(TRAININGS, started, strict=False))


def make_runs(release):
    PROJECT.mkdir()
    write_inputs(release)
    for arguments in TRAININGS.values():
        tfrig(release, f"{arguments} device=cpu")
    # The store is locked while the table run goes on, so that `sync` has something to send.
    with contextlib.closing(sqlite3.connect(STORE)) as database:
        database.execute("BEGIN EXCLUSIVE")
        tfrig(release, f"resume {folders()['table']} train.steps=8")
    pack()


def pack():
    """With the store as an SQL dump, and the machine's name replaced."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "project")
        shutil.copytree(PROJECT, copy, ignore=shutil.ignore_patterns("__pycache__"))
        for record in copy.rglob("run.json"):
            host = f'"hardware.host": "{platform.node()}"'.encode()
            record.write_bytes(record.read_bytes().replace(host, b'"hardware.host": "host"'))
        store = copy / STORE.relative_to(PROJECT)
        with contextlib.closing(sqlite3.connect(store)) as database:
            database.execute("UPDATE tags SET value = 'host' WHERE key = 'hardware.host'")
            store.with_suffix(".sql").write_text("\n".join(database.iterdump()), encoding="utf-8")
        store.unlink()
        with tarfile.open(HERE / "project.tar.xz", "w:xz") as archive:
            archive.add(copy, ".", filter=lambda file: file.replace(uname="", gname="", deep=False))


def in_mlflow(run_id):
    with contextlib.closing(sqlite3.connect(STORE)) as database:
        curve = "SELECT step, value FROM metrics WHERE run_uuid = ? AND key = 'eval/loss'"
        return sorted(database.execute(curve, [run_id]))


def record_answers(release):
    def ask(arguments):
        return json.loads(tfrig(release, f"{arguments} --json"))

    runs = {
        name: {
            "folder": str(folder.relative_to(PROJECT)),
            "run_id": json.loads((folder / "mlflow.json").read_bytes())["run_id"],
        }
        for name, folder in folders().items()
    }
    runs["table"]["curve_before_sync"] = in_mlflow(runs["table"]["run_id"])
    ask("sync")
    runs["table"]["curve_after_sync"] = in_mlflow(runs["table"]["run_id"])
    for run in runs.values():
        artifacts = PROJECT / "outputs/mlartifacts" / run["run_id"] / "artifacts"
        run["artifacts"] = sorted(file.name for file in artifacts.iterdir())
        run["compare"] = ask(f"compare {run['folder']}")["rows"]
    for name, inputs in INPUTS.items():
        run = runs[name]
        run["inputs"] = inputs
        run["evaluate"] = learnt(ask(f"evaluate {run['folder']} device=cpu"))
        run["predict"] = ask(f"predict {run['folder']} {inputs} device=cpu")["predictions"]
        run["resume"] = learnt(ask(f"resume {run['folder']} train.steps=12"))
        run["curve_after_resume"] = in_mlflow(run["run_id"])
    tfrig(release, f"resume {runs['sweep']['folder']} train.steps=12")
    results = sorted(folders()["sweep"].glob("*/result.json"))
    runs["sweep"]["resume"] = [learnt(json.loads(file.read_bytes())) for file in results]
    text = json.dumps(runs, indent=1, ensure_ascii=False)
    (HERE / "answers.json").write_text(f"{text}\n", encoding="utf-8")


def learnt(result):
    """A result without its times, ids and op counts."""
    metrics = result["metrics"].items()
    return {key: result[key] for key in ("status", "steps", "summary")} | {
        "metrics": {k: v for k, v in metrics if k.startswith(("eval/", "per_class/"))}
    }


if __name__ == "__main__":
    steps = {"runs": make_runs, "answers": record_answers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("release", type=Path, help="a checkout with its .venv")
    options = parser.parse_args()
    steps[options.step](options.release.resolve())
