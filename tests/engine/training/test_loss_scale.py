"""Dynamic loss scaling, in real float16 on the CPU."""

import numpy as np

from tests.harness import OWN, config_of, trainer_for
from tfrig.engine.training import loss_scale

BIAS = "weights/model/line/bias"


def half(size):
    """The loss's gradient for the bias is `size`, and the learning rate its inverse."""
    model = ("model=line", "model._target_=tests.gpu.models.Half", f"+model.size={size}")
    return OWN, *model, f"optimizer.learning_rate={1 / size}", "train.batch_size=1", "device=cpu"


def after(trainer, step, count):
    trainer.advance(step, count)
    state = trainer.state()
    return state[BIAS][0], state["loss_scale/scale"]


def test_a_gradient_too_small_for_float16_survives():
    assert np.float16(2.0**-30) == 0
    assert after(trainer_for(config_of(*half(2.0**-30))), 0, 3) == (-3, 2**15)


def test_an_overflow_skips_the_step_and_halves_the_scale_which_grows_again(monkeypatch):
    monkeypatch.setattr(loss_scale, "STEPS_TO_DOUBLE", 3)
    trainer = trainer_for(config_of(*half(4)))  # float16 ends just under 2**16
    assert after(trainer, 0, 2) == (0, 2**13)
    assert after(trainer, 2, 2) == (-2, 2**13)
    assert after(trainer, 4, 1) == (-3, 2**14)
    assert after(trainer, 5, 1) == (-3, 2**13)


def test_a_resumed_run_keeps_its_scale(tfrig):
    run = tfrig.train(*half(4), "train.steps=3")
    tfrig("resume", "latest", "train.steps=6")
    assert (run.arrays[BIAS][0], run.arrays["loss_scale/finite_steps"]) == (-4, 4)


def test_gradients_that_no_scale_can_hold_end_the_run(tfrig):
    failed = tfrig(*half(2**20), "train.steps=30", "train.log_every=30", expect=1)
    assert "at step 17" in failed.stderr
