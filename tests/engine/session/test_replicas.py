"""Data parallelism and gradient accumulation, on logical CPUs."""

import numpy as np
import pytest
import tensorflow as tf

from tests.harness import MISSING_GPU, OWN, config_of, trainer_for
from tfrig.engine.session.replicas import MirroredReplicas

THREE_CPUS = tf.compat.v1.ConfigProto(device_count={"CPU": 3})
# Seven examples a step divide evenly among neither two replicas nor three.
WORK = ("train.batch_size=7", "train.steps=30", "optimizer=adam", "train.clip_norm=1")
TINY = (OWN, "model=tiny", "data=digits", "data.image_size=8", "train.batch_size=7")


def state_after(*settings, steps=30):
    trainer = trainer_for(config_of(*settings))
    loss = trainer.advance(0, steps).loss_sum
    return trainer.state(), loss, trainer


@pytest.mark.parametrize(
    ("batch_size", "division"),
    [
        (7, "device=cpu0+cpu1"),
        (7, "train.accumulate=3"),
        (7, "device=cpu0+cpu1+cpu2 train.accumulate=2"),
        (2, "device=cpu0+cpu1+cpu2"),
    ],
)
def test_any_division_of_the_batch_learns_the_same(batch_size, division):
    work = (OWN, "model=line", *WORK, f"train.batch_size={batch_size}")
    work = (*work, "train.moving_average_decay=0.9")
    wanted, loss, whole = state_after(*work)
    found, divided_loss, divided = state_after(*work, *division.split())
    assert divided_loss == pytest.approx(loss, rel=1e-5)
    for name in wanted:
        np.testing.assert_allclose(found[name], wanted[name], atol=1e-5)
    assert divided.evaluate().metrics == pytest.approx(whole.evaluate().metrics, rel=1e-4)


def test_replicas_drop_different_features_and_resume_exactly():
    middle, _, trainer = state_after(*TINY, "device=cpu0+cpu1", steps=3)
    (seed,) = [v.value for v in trainer.network.variables if "seed" in v.path]
    first, second = trainer.session.run(list(seed.values))
    assert not np.array_equal(first, second)
    trainer.advance(3, 3)
    last = trainer.state()
    trainer.restore(middle, 3)
    trainer.advance(3, 3)
    np.testing.assert_equal(trainer.state(), last)


def test_a_sweep_shows_each_replica_and_the_scaling_efficiency(tfrig):
    short = ("train.steps=30", "optimizer=adam")
    finished = tfrig("-m", "device=cpu,cpu0+cpu1", "session=strict", *short)
    assert finished.stderr.count("take turns") == 1  # by default a batch is one example
    one, two = tfrig.latest.jobs
    assert "scaling efficiency" in " ".join(finished.stdout.split())
    assert two.result["device"]["actual"] == ["cpu:0", "cpu:1"]
    assert two.result["metrics"]["placement/share_on_requested"] == 1
    updates = [row["actual"] for row in two.placement if row["type"] == "ResourceApplyAdam"]
    assert sorted(updates) == ["cpu:0", "cpu:0", "cpu:1", "cpu:1"]
    assert "<td>cpu:1<td>cpu:0<td>every step" in two.text("placement.html")
    assert "Regression/whitening<" not in two.text("placement.html")  # a variable, not a layer
    wanted = pytest.approx(one.result["summary"]["coefficients"], abs=1e-9)
    assert two.result["summary"]["coefficients"] == wanted


@pytest.mark.slow
def test_checkpoints_move_between_replica_counts(tfrig):
    run = tfrig.train(*TINY, "device=cpu0+cpu1", "train.steps=3")
    tfrig("resume", "latest", "device=cpu", "train.steps=5")
    tfrig("resume", "latest", "device=cpu1+cpu2+cpu3", "train.steps=7")
    assert run.result["device"]["actual"] == ["cpu:1", "cpu:2", "cpu:3"]
    assert tfrig("evaluate", "latest", "--json").json["summary"]["examples"] == 359


def test_missing_cards_are_a_fallback(tfrig):
    device = tfrig.train(f"device={MISSING_GPU}+gpu98", *WORK).result["device"]
    assert (device["actual"], device["fell_back"]) == (["cpu:0"], True)


def test_replicas_that_take_turns_all_get_examples():
    with tf.Graph().as_default(), tf.compat.v1.Session(config=THREE_CPUS) as session:
        replicas = MirroredReplicas(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1", "CPU:2"]))
        step, batch = tf.compat.v1.placeholder(tf.int64, ()), (tf.constant([1.0, 2.0]),) * 2

        def by_replica(inputs, _, count):
            own = tf.distribute.get_replica_context().replica_id_in_sync_group
            return {"seen": tf.one_hot(own, 3) * inputs[0] * tf.cast(count, tf.float32)}

        seen = replicas.step(batch, 2, step, by_replica, lambda sums: None)["seen"]
        dealt = [session.run(seen, {step: n}).tolist() for n in range(3)]
    assert dealt == [[1, 2, 0], [2, 0, 1], [0, 1, 2]]


def test_a_batch_too_small_for_its_pieces_is_refused(tfrig):
    error = tfrig("device=cpu0+cpu1", "train.accumulate=2", expect=2).stderr
    assert "train.batch_size=4 or more" in error
