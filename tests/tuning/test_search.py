"""The search's decisions, on made-up speeds and losses. Nothing here is run or timed."""

import functools
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from tests.devices.machines import GIB, card, full_card, machine, without_driver
from tests.harness import config_of
from tfrig.errors import RequestError, TfrigError
from tfrig.reports.comparison.runs import ComparedRun
from tfrig.runs.records import DeviceUse
from tfrig.tuning.advice import conclude
from tfrig.tuning.candidates import Candidates, trial_overrides
from tfrig.tuning.search import Search
from tfrig.tuning.trials import Trial, disagreement

JIT, MIXED, CPU = "session.jit=true", "session.precision=mixed", "device=cpu"
INTRA, INTER = "session.intra_op_parallelism_threads=4", "session.inter_op_parallelism_threads=1"
DOUBLE, QUADRUPLE = "train.batch_size=64", "train.batch_size=128"
PROCESSOR = {"usable_cores": 8, "cpu_has_bfloat16": True, "memory_free_bytes": 32 * GIB}
NO_GPU, ONE_GPU = without_driver(**PROCESSOR), machine(card(0), **PROCESSOR)

cached_config = functools.cache(config_of)


@dataclass
class World:
    """Each override multiplies the speed by its gain, and the loss by its error."""

    gains: dict = field(default_factory=dict)
    errors: dict = field(default_factory=dict)
    late_errors: dict = field(default_factory=dict)  # only in jobs of over 100 steps
    delays: dict = field(default_factory=dict)  # of the first step
    failing: tuple = ()
    falling_back: tuple = ()
    facts: object = NO_GPU
    typed: tuple = ()
    speed: float = 1000
    compiled: bool = False
    examples: int = 50_000
    trials: list = field(default_factory=list)

    def measure(self, setting, steps):
        values = dict(each.split("=") for each in setting)
        speed, loss = self.speed, 1.0
        for each in setting:
            speed *= self.gains.get(each, 1)
            loss *= self.errors.get(each, 1) * (self.late_errors.get(each, 1) if steps > 100 else 1)
        size = int(values.get("train.batch_size", 32))
        option = values.get("device", "gpu0" if self.facts.cards else "cpu")
        asked = [f"{each[:3]}:{each[3:] or 0}" for each in option.split("+")]
        fell_back = option in self.falling_back
        failed = any(each in self.failing for each in setting or ["defaults"])
        run = ComparedRun(
            number=len(self.trials),
            folder=Path("run"),
            config={"device.name": option, **values},
            status="failed" if failed else "finished",
            error="Out of memory.\nTry less." if failed else None,
            device=DeviceUse(
                requested=asked, actual=["cpu:0"] if fell_back else asked, fell_back=fell_back
            ),
            metrics={
                "perf/examples_per_second": speed,
                "perf/train_seconds": (steps - 1) * size / speed,
                "perf/first_step_seconds": 1 + sum(self.delays.get(each, 0) for each in setting),
                "perf/peak_memory_mb": 1024,
            },
            examples_a_step=size,
            curves={"train/loss": [(steps * n // 4, loss) for n in (1, 2, 3, 4)]},
        )
        self.trials.append(Trial(setting, steps, run, self.compiled, self.examples))
        return self.trials[-1]

    def tune(self, seconds=10):
        typed = ["model=resnet18", *self.typed] if "model=regression" not in self.typed else []
        candidates = Candidates(cached_config(*typed), typed, self.facts)
        found = Search(candidates, self.measure, seconds, lambda text: None).run()
        self.tuning = conclude(found, candidates, typed)
        return self

    @property
    def advised(self):
        return [each.overrides for each in self.tuning.advice]

    @property
    def tried(self):
        return {each for trial in self.trials for each in trial.setting}

    def longest(self, *setting):
        return max(trial.seconds for trial in self.trials if trial.setting == setting)

    def said(self, finding):
        return "\n".join(each.text for each in self.tuning.verdict if each.finding == finding)


def test_a_small_gain_is_timed_until_the_verdict_can_tell():
    world = World({MIXED: 1.2}).tune()
    (advice,) = world.tuning.advice
    assert (advice.overrides, advice.gain) == ([MIXED], pytest.approx(1.2))
    assert "20% faster than the defaults: 1,200 examples/s on cpu0, against 1,000" in advice.text
    assert advice.command == f"tfrig model=resnet18 {MIXED}"
    assert min(world.longest(), world.longest(MIXED)) >= 10


def test_a_gain_within_noise_is_not_advised():
    world = World({MIXED: 1.08}).tune()
    assert world.advised == [[]]
    assert world.tuning.advice[0].gain == 1
    assert world.tuning.advice[0].text.startswith("No gain")
    assert MIXED in world.said("within_noise")


def test_a_timing_that_is_too_short_names_its_remedy():
    world = World({MIXED: 1.2}).tune(seconds=2)
    assert world.advised == [[]]
    assert "raise hydra.sweeper.seconds" in world.said("within_noise")


def test_the_worse_a_setting_the_sooner_it_is_dropped():
    world = World({JIT: 0.2, INTRA: 0.6, INTER: 0.85}).tune()
    assert sum(trial.setting == (JIT,) for trial in world.trials) == 1
    assert max(world.longest(INTRA), world.longest(INTER)) < 3
    assert world.longest(MIXED) >= 10
    assert all(each in world.said("dropped") for each in (JIT, INTRA, INTER))


def test_gains_are_combined_though_one_alone_was_dropped():
    world = World({MIXED: 2, JIT: 1.25}).tune()
    assert world.advised == [[JIT, MIXED]]
    assert world.tuning.advice[0].gain == pytest.approx(2.5)


def test_a_change_that_adds_only_noise_is_left_out_of_the_command():
    world = World({MIXED: 2, INTER: 1.07}).tune()
    assert (MIXED, INTER) in [trial.setting for trial in world.trials]
    assert world.advised == [[MIXED]]


@pytest.mark.parametrize(("error", "advised"), [(1.04, MIXED), (1.07, JIT), (0.9, JIT)])
def test_a_setting_whose_loss_disagrees_is_rejected(error, advised):
    world = World({MIXED: 4, JIT: 1.2}, {MIXED: error}).tune()
    assert advised in world.advised[0]
    assert (MIXED in world.advised[0]) == (advised == MIXED)
    assert (f"{MIXED}: its loss disagrees" in world.said("rejected")) == (advised == JIT)


@pytest.mark.parametrize(
    ("reference", "losses", "agree"),
    [
        ([4, 3, 2, 1], [4, 3, 2, 1.3], True),
        ([4, 3, 2, 1], [4.7, 2.8, 2.5, 0.9], True),  # 9% higher, but by chance
        ([4, 3, 2, 1], [4.3, 3.2, 2.2, 1.2], False),  # as much, in every step
        ([4, 3, 2, 1], [4, 3, 2, 9], False),
        ([2, 1, -1, -2], [2, 1, -1, -1.9], True),
    ],
)
def test_losses_are_compared_over_all_steps(reference, losses, agree):
    def trial(values):
        curves = {"train/loss": list(enumerate(values, 1))}
        return Trial((), 4, ComparedRun(0, Path("run"), {}, curves=curves))

    assert (disagreement(trial(losses), trial(reference)) is None) == agree


def test_what_lost_to_a_setting_comes_back_when_that_is_rejected():
    world = World({MIXED: 2, JIT: 1.2}, late_errors={MIXED: 1.5}).tune()
    assert world.advised == [[JIT]]
    assert world.longest(JIT) >= 10
    assert f"{JIT}:" not in world.said("dropped")


def test_a_failure_rejects_only_its_setting():
    world = World({JIT: 3, MIXED: 1.3}, failing=(JIT,)).tune()
    assert world.advised == [[MIXED]]
    assert f"{JIT}: it did not finish. Out of memory." in world.said("rejected")


@pytest.mark.parametrize(("epochs", "advised"), [(1, MIXED), (10, JIT)])
def test_a_slow_compilation_must_pay_off_within_the_run(epochs, advised):
    gains, typed = {JIT: 2, MIXED: 1.15}, (f"train.epochs={epochs}",)
    world = World(gains, delays={JIT: 100}, typed=typed).tune()
    assert world.advised[0][0] == advised
    assert ("pays off after 6,250 steps" in world.said("rejected")) == (epochs == 1)


def test_a_larger_batch_gets_a_second_command_and_a_warning():
    world = World({MIXED: 1.3, DOUBLE: 1.3, QUADRUPLE: 2}, {QUADRUPLE: 3}).tune()
    assert world.advised == [[MIXED], [MIXED, QUADRUPLE]]
    assert world.tuning.advice[1].gain == pytest.approx(2.6)
    assert "changes what is learnt" in world.tuning.advice[1].text


@pytest.mark.parametrize(
    "world",
    [
        World({DOUBLE: 1.3, QUADRUPLE: 1.35}),
        World({DOUBLE: 1.3}, failing=(QUADRUPLE,)),
        World({DOUBLE: 1.3, QUADRUPLE: 2}, examples=100),
        World({DOUBLE: 1.3, QUADRUPLE: 2}, facts=replace(NO_GPU, memory_free_bytes=4 * GIB)),
    ],
    ids=["as fast", "out of memory", "few examples", "little memory"],
)
def test_the_smaller_batch_is_advised_where_the_larger_adds_nothing(world):
    assert world.tune().advised == [[], [DOUBLE]]


def test_a_batch_without_gain_ends_the_search():
    world = World().tune()
    assert DOUBLE not in world.tried
    assert f"{QUADRUPLE} is no faster" in world.said("tuned")


def test_a_run_of_so_many_steps_sees_as_many_examples_in_larger_batches():
    world = World({QUADRUPLE: 3}, typed=("model=regression",)).tune()
    assert world.advised[1] == [QUADRUPLE, "train.steps=25000"]
    world = World({QUADRUPLE: 3}, typed=("train.steps=1000",)).tune()
    assert world.advised[1] == [QUADRUPLE]
    assert "train.steps=250 sees as many" in world.tuning.advice[1].text


@pytest.mark.parametrize(
    ("typed", "key"),
    [
        ("session.jit=auto", "session.jit"),
        ("session.precision=float32", "session.precision"),
        ("session=fast", "session.precision"),
        ("session.inter_op_parallelism_threads=2", "session.inter_op_parallelism_threads"),
        ("train.batch_size=32", "train.batch_size"),
        ("device=gpu0", "device"),
        ("device.name=auto", "device"),
    ],
)
def test_a_key_that_the_user_fixed_is_left_alone(typed, key):
    def keys(*typed):
        return {each.split("=")[0] for each in World(facts=ONE_GPU, typed=typed).tune().tried}

    assert key in keys()
    assert key not in keys(typed)


def test_the_command_survives_a_shell():
    note = """tracking.note=it's "$HOME" & more"""
    world = World({MIXED: 2}, typed=(note,)).tune()
    assert shlex.split(world.tuning.advice[0].command) == ["tfrig", "model=resnet18", note, MIXED]


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (NO_GPU, {JIT, MIXED, INTRA, INTER}),
        (replace(NO_GPU, cpu_has_bfloat16=False, usable_cores=1), {JIT}),
        (ONE_GPU, {CPU, JIT, MIXED}),
        (machine(card(0, compute_capability=(6, 1))), {CPU, JIT}),
        (machine(card(0), full_card(1)), {CPU, JIT, MIXED}),
        (machine(), {CPU, "device=gpu0+gpu1", JIT, MIXED}),
        (
            machine(card(0), card(1, name="A10")),
            {CPU, "device=gpu1", "device=gpu0+gpu1", JIT, MIXED},
        ),
    ],
)
def test_what_is_tried_suits_the_machine(facts, expected):
    assert World({CPU: 0.02}, facts=facts).tune().tried - {QUADRUPLE} == expected


def test_a_model_that_is_compiled_already_is_tried_without_xla():
    tried = World(compiled=True).tune().tried
    assert "session.jit=false" in tried
    assert JIT not in tried


def test_the_cpu_is_tuned_where_it_beats_the_gpu():
    world = World({CPU: 50, INTER: 1.3}, facts=ONE_GPU).tune()
    assert world.advised == [[CPU, INTER]]
    assert "on cpu0, against 1,000 on gpu0" in world.tuning.advice[0].text
    assert 10 <= world.longest() <= 40


def test_a_fallback_is_no_result_for_its_gpu():
    facts = machine(card(0), card(1, name="A10"))
    world = World({"device=gpu1": 5}, facts=facts, falling_back=("gpu1",)).tune()
    assert world.advised == [[]]
    assert "it fell back to cpu0, so it is no result for gpu1" in world.said("rejected")


def test_without_the_defaults_there_is_no_advice():
    with pytest.raises(RequestError, match="fell back to cpu0"):
        World(facts=ONE_GPU, falling_back=("gpu0",)).tune()
    with pytest.raises(TfrigError, match="Out of memory") as raised:
        World(failing=("defaults",)).tune()
    assert raised.value.exit_code == 1


def test_slow_steps_are_not_timed_twice():
    world = World({MIXED: 1.3}, speed=5).tune()
    settings = [trial.setting for trial in world.trials]
    assert len(settings) == len(set(settings))
    assert world.advised == [[MIXED]]


@pytest.mark.parametrize(
    ("steps", "of_the_run", "log_every"),
    [(4, None, 1), (4, 2000, 1), (30_000, 2000, 20), (30_000, None, 3000), (10**6, 100, 500)],
)
def test_a_trial_logs_as_often_as_the_run_within_reason(steps, of_the_run, log_every):
    assert f"train.log_every={log_every}" in trial_overrides(cached_config(), steps, of_the_run)


def test_a_fine_tuning_is_timed_where_its_time_goes(tmp_path):
    typed = ["experiment=finetune", f"data.path={tmp_path}", "train.unfreeze_epochs=2"]
    config = config_of(*typed[:2], *trial_overrides(config_of(*typed), 7))
    train = config.train
    assert (train.steps, train.unfreeze_epochs, train.trainable) == (7, 0, ["all"])
    assert (train.cache_features, config.tracking.log_model) == (False, False)
