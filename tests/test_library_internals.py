"""What tfrig assumes of its libraries' private APIs.

If one of these fails, that library has changed: mend its `*_internals.py`, and the bound on its
version in pyproject.toml.
"""

import contextlib
import json
import sqlite3

import keras
import tensorflow as tf
from hydra.core.utils import JobStatus

from tfrig.config import hydra_internals
from tfrig.engine import keras_internals, tensorflow_internals
from tfrig.tracking import mlflow_internals
from tfrig.tracking.store import open_store


def test_hydra_parses_flags_and_composes():
    flags = hydra_internals.get_args_parser().parse_args(["-m", "seed=1"])
    assert (flags.multirun, flags.overrides) == (True, ["seed=1"])
    path = hydra_internals.create_config_search_path("pkg://tfrig.conf")
    assert "pkg://tfrig.conf" in [each.path for each in path.get_path()]
    assert callable(hydra_internals.Hydra.create_main_hydra2)
    assert hydra_internals.Callbacks().callbacks == []


def test_hydra_keeps_a_jobs_error_where_it_can_be_read_quietly(capsys):
    returned = hydra_internals.QuietReturn(status=JobStatus.FAILED)
    returned.return_value = error = KeyError("lost")
    assert hydra_internals.value_or_error(returned) is error
    assert capsys.readouterr().err == ""


def test_keras_lists_the_layers_within_a_layer():
    block = keras.layers.Layer()
    block.inner = keras.layers.Dense(1)
    outer = keras.layers.Layer()
    outer.block = block
    assert keras_internals.leaf_layers(outer) == [block.inner]


def test_tensorflow_lists_kernels_and_unfolds_functions():
    assert "CPU" in {x.device_type for x in tensorflow_internals.registered_kernels("MatMul")}
    function = tf.function(tf.square, autograph=False).get_concrete_function(tf.TensorSpec([]))
    assert "Square" in {
        x.op for x in tensorflow_internals.function_body(function.function_def).node
    }


def test_tensorflow_writes_a_timeline():
    stats = tf.compat.v1.RunMetadata().step_stats
    stats.dev_stats.add(device="cpu").node_stats.add(node_name="x", timeline_label="x = Add()")
    events = json.loads(tensorflow_internals.timeline_json(stats))["traceEvents"]
    assert "Add" in {event["name"] for event in events}


def test_mlflows_tables_hold_the_artifact_locations(tfrig):
    path = tfrig.folder / "outputs" / "mlflow.db"
    client = open_store(f"sqlite:///{path}")
    experiment = client.create_experiment("moved", "file:///old")
    client.set_experiment_tag(experiment, "root", "file:///old")
    run = client.create_run(experiment).info.run_id
    model = client.create_logged_model(experiment).model_id
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        mlflow_internals.relocate_artifacts(database, "file:///old", "file:///new", "root")
        assert mlflow_internals.experiment_tag_values(database, "root") == ["file:///new"]
    assert client.get_experiment(experiment).artifact_location == "file:///new"
    assert client.get_run(run).info.artifact_uri.startswith("file:///new/")
    assert client.get_logged_model(model).artifact_location.startswith("file:///new/")


def test_mlflows_server_has_its_assistant_where_tfrig_turns_it_off():
    paths = mlflow_internals.server_application().openapi()["paths"]
    assistants = [path for path in paths if "assistant" in path]
    assert assistants
    assert all(path.startswith(mlflow_internals.ASSISTANT_API) for path in assistants)
