"""`tfrig export` and tracking.log_model. Everything that they write must agree with `predict`."""

import base64
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import requests
from PIL import Image

from tests.harness import OWN, free_port, wait_until, write_images
from tfrig.runs.index import Mirrored
from tfrig.tracking.models import log_model

WITHOUT_TFRIG = """
import json, sys
from pathlib import Path
sys.modules.update(tfrig=None, runner=None, tests=None)  # importing them now fails
import mlflow.pyfunc, numpy as np, pandas, tensorflow as tf

def plain(answers):
    return {name: np.asarray(x).tolist() for name, x in answers.items()}

encoded = [Path(name).read_bytes() for name in sys.argv[1:]]
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    frozen = tf.compat.v1.GraphDef.FromString(Path("frozen/frozen_graph.pb").read_bytes())
    tf.import_graph_def(frozen, name="")
    fetches = {name: f"{name}:0" for name in ("logits", "probabilities", "label")}
    pixels = session.run("pixels:0", {"images:0": encoded})
    found = {
        "frozen images": session.run(fetches, {"images:0": encoded}),
        "frozen pixels": session.run(fetches, {"pixels:0": pixels}),
    }
saved, line = tf.saved_model.load("saved_model"), tf.saved_model.load("line/saved_model")
found["serving_default"] = saved.signatures["serving_default"](tf.constant(encoded))
found["pixels"] = saved.signatures["pixels"](pixels=tf.constant(pixels))
found["rows"] = line.signatures["serving_default"](features=tf.constant([[2, 1]], tf.float64))
columns = pandas.DataFrame({"b": [1.0], "a": [2.0]})
found["columns"] = mlflow.pyfunc.load_model("line").predict(columns)
print(json.dumps({way: plain(answers) for way, answers in found.items()}, default=bytes.decode))
"""


def write_kinds(folder):
    """An image file of each kind that the graph decodes as training does."""
    folder.mkdir()
    noise = np.random.RandomState(1).randint(0, 256, (37, 53, 4), dtype=np.uint8)
    rgba = Image.fromarray(noise)
    kinds = {
        "rgba.png": rgba,
        "grey_alpha.png": rgba.convert("LA"),
        "palette_alpha.png": rgba.quantize(16),
        "deep.png": Image.fromarray(noise.view(np.uint16)[..., 0]),
        "palette.png": rgba.convert("RGB").quantize(4),
        "bits.png": rgba.convert("1"),
        **{f"rgb.{end}": rgba.convert("RGB") for end in ("jpg", "png", "bmp", "gif", "webp")},
        **{f"grey.{end}": rgba.convert("L") for end in ("jpg", "png")},
    }
    for name, image in kinds.items():
        image.save(folder / name)
    rgba.convert("RGB").save(folder / "progressive.jpg", progressive=True, subsampling=0)
    rgba.convert("RGB").save(folder / "keyed.png", transparency=tuple(noise[18, 26, :3].tolist()))
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def trained(make_workplace):
    """Trained in mixed precision where the CPU has it, on data that is then deleted."""
    tfrig = make_workplace()
    photos = write_images(tfrig.folder / "photos", ("红", "green", "blue"))
    run = tfrig.train(
        *(OWN, "model=tiny", "data=image_folder", "data.path=photos", "train.steps=20"),
        *("optimizer=adam", "session.precision=mixed", "tracking.log_model=true"),
    )
    shutil.rmtree(photos)
    files = write_kinds(tfrig.folder / "kinds")
    predicted = tfrig("predict", run.folder, *files, "--json").json["predictions"]
    return tfrig, run, files, predicted


@pytest.fixture(scope="module")
def loaded(trained):
    tfrig, run, files, _ = trained
    (tfrig.folder / "frozen").mkdir()  # an empty folder will do
    tfrig("export", run.folder, "--to", "saved_model")
    tfrig("export", run.folder, "--to", "frozen", "--format", "frozen")
    lines = [f"{a},{a * a % 7},{2 * a - a * a % 7}" for a in range(20)]
    (tfrig.folder / "line.csv").write_text("\n".join(["a,b,y", *lines]))
    tfrig("data=csv", "data.path=line.csv", "data.target=y")
    tfrig("export", "latest", "--to", "line", "--format", "mlflow")
    command = [sys.executable, "-c", WITHOUT_TFRIG, *files]
    done = subprocess.run(command, cwd=tfrig.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_agrees(answers, predicted):
    assert answers["label"] == [each["label"] for each in predicted]
    np.testing.assert_allclose(answers["logits"], [x["logits"] for x in predicted], atol=1e-5)
    probabilities = [list(each["probabilities"].values()) for each in predicted]
    np.testing.assert_allclose(answers["probabilities"], probabilities, atol=1e-5)


@pytest.mark.parametrize("way", ["serving_default", "pixels", "frozen images", "frozen pixels"])
@pytest.mark.slow
def test_an_export_agrees_with_predict_without_tfrig(trained, loaded, way):
    assert_agrees(loaded[way], trained[-1])


@pytest.mark.usefixtures("loaded")
def test_the_classes_are_listed_as_slim_lists_them(trained):
    labels = (trained[0].folder / "frozen/labels.txt").read_text(encoding="utf-8")
    assert labels == "0:blue\n1:green\n2:红\n"


@pytest.mark.parametrize("way", ["rows", "columns"])
def test_a_regression_is_exported(loaded, way):
    assert loaded[way] == {"value": [pytest.approx(3)]}


@pytest.mark.slow
def test_the_logged_model_is_served(trained, tmp_path):
    tfrig, run, files, predicted = trained
    port, log = free_port(), tmp_path / "server.log"
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "MLFLOW_TRACKING_URI": tfrig.client.tracking_uri,
    }
    command = [sys.executable, "-m", "mlflow", "models", "serve", "--env-manager=local"]
    command += ["-m", f"runs:/{run.run_id}/model", "--host=127.0.0.1", f"--port={port}"]
    with log.open("w") as output:
        server = subprocess.Popen(
            command,
            cwd=tmp_path,
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    http = requests.Session()
    http.trust_env = False  # no proxy

    def is_up():
        assert server.poll() is None, log.read_text()
        with contextlib.suppress(requests.ConnectionError):
            return http.get(f"http://127.0.0.1:{port}/ping").ok

    try:
        wait_until(is_up)
        records = [{"images": base64.b64encode(file.read_bytes()).decode()} for file in files]
        reply = http.post(
            f"http://127.0.0.1:{port}/invocations", json={"dataframe_records": records}
        )
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    assert reply.ok, reply.text
    assert_agrees(reply.json()["predictions"], predicted)


def test_a_run_keeps_one_model(tfrig):
    """Its layers have no names, so a second build in the process must number them as the first."""
    (tfrig.folder / "unnamed.py").write_text(
        "import keras\n"
        "from tests.own.models import Line\n"
        "class Unnamed(Line):\n"
        "    def build(self, spec):\n"
        "        return keras.Sequential([keras.layers.Dense(1)])\n"
    )
    own = OWN, "model=line", "model._target_=unnamed.Unnamed"
    run = tfrig.train(*own, "train.steps=5", "tracking.log_model=true")
    client, state = tfrig.client, Mirrored.read(run.folder)
    (first,) = client.search_logged_models([state.experiment_id])
    log_model(client, state, run.folder / "model")
    (again,) = client.search_logged_models([state.experiment_id])
    assert again.model_id == first.model_id
    assert len(client.get_run(run.run_id).outputs.model_outputs) == 1

    tfrig("resume", run.folder, "train.steps=9")
    (second,) = client.search_logged_models([state.experiment_id])
    assert second.model_id != first.model_id
    assert (second.status, second.source_run_id) == ("READY", run.run_id)


def test_a_model_that_cannot_be_exported_costs_a_warning(tfrig):
    (tfrig.folder / "calling.py").write_text(
        "import tensorflow as tf\n"
        "from tests.own.models import Line\n"
        "class Calling(Line):\n"
        "    def predict(self, outputs):\n"
        "        value = tf.numpy_function(abs, [outputs[:, 0]], tf.float32)\n"
        "        return {'value': tf.ensure_shape(value, [None])}\n"
    )
    own = OWN, "model=line", "model._target_=calling.Calling"
    assert "was not logged" in tfrig(*own, "train.steps=5", "tracking.log_model=true").stderr
    assert tfrig.latest.result["status"] == "finished"
    assert not list(tfrig.latest.folder.glob("*model*"))
    assert "calls Python" in tfrig("export", "latest", "--to", "out", expect=2).stderr
    assert not (tfrig.folder / "out").exists()


@pytest.mark.parametrize("to", ["mine", "mine/saved_model.pb", "mine/saved_model.pb/below"])
def test_nothing_is_overwritten(trained, tmp_path, to):
    tfrig, run, *_ = trained
    (tmp_path / "mine").mkdir()
    (precious := tmp_path / "mine" / "saved_model.pb").write_text("precious")
    assert "--to" in tfrig("export", run.folder, "--to", tmp_path / to, expect=2).stderr
    assert list((tmp_path / "mine").iterdir()) == [precious]
    assert precious.read_text() == "precious"
