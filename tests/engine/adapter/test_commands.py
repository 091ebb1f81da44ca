"""`model=keras` through every command, each in a process of its own."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.harness import OWN, write_images
from tests.own import keras_cases
from tfrig.engine.serving.built_in_network import BuiltInNetwork
from tfrig.runs.metrics import read_points

WORDS = (OWN, "model=keras", "model.source=keras_odd.words", "data=python")


def case(name):
    sources = (
        f"model.source=keras_cases.{name}",
        f"data.source=keras_cases.{keras_cases.CASES[name]}",
    )
    return (OWN, "model=keras", "data=python", *sources)


def test_a_vocabulary_is_the_checkpoints_whatever_the_code_finds_later(tfrig, monkeypatch):
    run = tfrig.train(*WORDS, "data.source=keras_odd.words_data", "train.steps=8")
    assert (run.result["metrics"]["eval/acc"], run.result["metrics"]["train/acc"]) == (1, 1)
    monkeypatch.setenv("ORDER", "-1")
    np.save(tfrig.folder / "new.npy", np.array(["蓝", "red"]))
    answers = tfrig("predict", "latest", "new.npy", "--json").json["predictions"]
    assert [each["label"] for each in answers] == ["冷", "warm"]


@pytest.mark.slow
def test_named_columns_of_text_are_served_by_mlflow(tfrig):
    import mlflow.pyfunc

    arguments = "data.source=keras_odd.words_data", "train.steps=8", "tracking.log_model=true"
    run = tfrig.train(*WORDS, *arguments)
    served = mlflow.pyfunc.load_model(str(run.folder / "model"))
    assert served.predict(pd.DataFrame({"colour": ["蓝", "red"]}))["label"] == ["冷", "warm"]
    tfrig("export", "latest", "--format=frozen", "--to=frozen")
    graph = tf.compat.v1.GraphDef.FromString((tfrig.folder / "frozen/frozen_graph.pb").read_bytes())
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph, name="")
        session.run("init_all_tables")
        assert session.run("label:0", {"features:0": ["green"]}).tolist() == [b"fresh"]


@pytest.mark.slow
def test_a_stream_resumes_evaluates_and_predicts(tfrig):
    whole = tfrig.train(
        *case("two_inputs"),
        "train.epochs=2",
        "train.checkpoint_every=4",
        "train.keep_checkpoints=9",
    )
    assert whole.result["steps"] == 12
    arrays, metrics = whole.arrays, whole.result["metrics"]
    whole.forget_after(4)
    assert "The data is a stream" in tfrig("resume", "latest").output
    assert [x for x in arrays if not np.array_equal(arrays[x], whole.arrays[x])] == []
    again = tfrig("evaluate", whole.folder, "--json").json["metrics"]
    assert {x: again[x] for x in metrics if x.startswith("eval/")}.items() <= metrics.items()
    np.savez(tfrig.folder / "new.npz", shop=[1, 2], numbers=np.full((2, 3), 100))
    header, *rows = tfrig("predict", whole.folder, "new.npz", "--csv").stdout.split()
    assert (sorted(header.split(",")), len(rows)) == (
        ["file", "kind_0", "kind_1", "price_0", "row"],
        2,
    )


@pytest.mark.slow
@pytest.mark.parametrize("divided", ["device=cpu0+cpu1", "train.accumulate=2"])
def test_a_divided_batch_trains_as_a_whole_one_does(tfrig, divided):
    work = (*case("multi_label"), "train.steps=5", "train.log_every=5")
    whole, parts = tfrig.train(*work, "device=cpu"), tfrig.train(*work, "device=cpu", divided)
    for name, array in whole.arrays.items():
        np.testing.assert_allclose(parts.arrays[name], array, atol=1e-5, err_msg=name)
    for name in ("train/loss", "train/f1_score"):
        assert parts.result["metrics"][name] == pytest.approx(
            whole.result["metrics"][name], abs=1e-5
        )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cnn", "lstm"])
def test_tflite_answers_as_the_keras_export_does(tfrig, name):
    tfrig.train(*case(name), "train.steps=3")
    for kind in ("keras", "tflite"):
        tfrig("export", "latest", f"--format={kind}", f"--to={kind}")
    inputs = next(iter(getattr(keras_cases, keras_cases.CASES[name])()[1]))[0].numpy()[:1]
    wanted = keras.saving.load_model(tfrig.folder / "keras/model.keras")(inputs)
    serve = tf.lite.Interpreter(str(tfrig.folder / "tflite/model.tflite")).get_signature_runner()
    found = serve(features=inputs)["probabilities"]
    np.testing.assert_allclose(found[:, -wanted.shape[1] :], wanted, atol=1e-5)


@pytest.mark.slow
def test_an_application_is_fine_tuned_from_a_weights_file(tfrig):
    published = keras.applications.MobileNet(alpha=0.25, weights=None)
    published.save_weights(tfrig.folder / "top.weights.h5")
    write_images(tfrig.folder / "photos")
    work = (
        *("experiment=finetune", "model=keras", "model.source=MobileNet", "data.path=photos"),
        *("model.weights=top.weights.h5", "data.image_size=32", "train.epochs=2"),
    )
    assert "does not hold the weights of MobileNet" in tfrig("check", *work, expect=2).output
    output = tfrig(*work, "model.arguments.alpha=0.25").output
    run = tfrig.latest
    assert "135 restored, 2 reset" in output
    assert "perf/cache_seconds" in run.result["metrics"]
    kept = run.arrays["weights/mobilenet_0.25_32/conv1/kernel"]
    np.testing.assert_array_equal(kept, published.get_layer("conv1").kernel)
    assert len(tfrig("predict", "latest", "photos/red", "--json").json["predictions"]) == 8


def test_one_epoch_has_curves_and_one_evaluation_that_counts(tfrig):
    np.savez(tfrig.folder / "a.npz", x=np.arange(400.0)[:, None], y=np.arange(400) % 2)
    work = "model=keras", "model.source=keras_odd.plain", "data=arrays", "data.path=a.npz"
    run = tfrig.train(OWN, *work, "train.epochs=1", "train.patience=1")
    points = read_points(run.folder)[0]
    steps = {
        name: [x.step for x in points if x.key == name]
        for name in ("eval/accuracy", "eval/loss", "train/accuracy")
    }
    assert steps == {
        "eval/accuracy": [2, 4, 6, 8, 10],
        "eval/loss": [10],
        "train/accuracy": [*range(1, 11)],
    }


@pytest.mark.slow
@pytest.mark.parametrize("model", ["regression", "resnet18 data.image_size=32"])
def test_a_built_in_model_is_exported_for_keras(tfrig, model):
    run = tfrig.train(*f"model={model}".split(), "train.steps=1")
    assert "BuiltInNetwork" in tfrig("export", "latest", "--format=keras", "--to=out").output
    loaded = keras.saving.load_model(
        tfrig.folder / "out/model.keras", {"BuiltInNetwork": BuiltInNetwork}
    )
    inputs = np.ones((2, 1)) if model == "regression" else np.full((2, 32, 32, 3), 99, "float32")
    np.save(tfrig.folder / "x.npy", inputs)
    answer = tfrig("predict", run.folder, "x.npy", "--json").json["predictions"][0]
    (found,) = keras.tree.flatten(loaded(inputs))
    np.testing.assert_allclose(found[0], answer.get("logits") or answer["value"], atol=1e-4)
