"""What a model or a data source gives is what the engine uses."""

import pytest

from tests.harness import OWN, config_of, trainer_for

EXACT = (OWN, "model=exact", "data=counts", "train.batch_size=4", "train.steps=1")


def metrics_of(*arguments):
    trainer = trainer_for(config_of(*EXACT, *arguments))
    with trainer.session:
        return trainer.evaluate().metrics


@pytest.mark.parametrize("kind", ["integer_inputs", "column"])
def test_a_perfect_fit_that_build_has_set_is_perfect(kind):
    metrics = metrics_of(f"data.kind={kind}")
    assert (metrics["eval/loss"], metrics["eval/rmse"], metrics["eval/r2"]) == (0, 0, 1)
    assert metrics["eval/batch"] == 4


def test_a_key_of_the_models_own_called_weights_reaches_it(tfrig):
    run = tfrig.train(*EXACT, "+model.weights=2", "optimizer.learning_rate=1e-12")
    assert run.result["summary"] == {"largest": 2, "shape": {"0": [1, 1]}}


@pytest.mark.parametrize("dtype", ["uint8", pytest.param("float32", marks=pytest.mark.slow)])
def test_labels_of_any_type_give_the_right_confusion_matrix(tfrig, dtype):
    rows = tfrig.train(*EXACT, f"data.kind={dtype}").text("confusion_matrix.csv").splitlines()[1:]
    assert [row.split(",")[1:].index("2") for row in rows] == list(range(20))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("train.exclude_scopes=Nope", "no variable of the model is in the scope Nope"),
        ("train.monitor=spread", "Add train.monitor_mode=max or train.monitor_mode=min."),
    ],
)
def test_check_refuses_what_the_run_would(tfrig, mistake, message):
    assert message in tfrig("check", *EXACT, mistake, expect=2).output
