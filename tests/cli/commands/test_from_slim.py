import shlex
from pathlib import Path

import numpy as np
import pytest

from tests.harness import ROOT, Run, config_of
from tests.slim_files import write_inception_checkpoint, write_tfrecords
from tfrig.config.saved import apply_overrides
from tfrig.slim.flags import EVAL_SCRIPT, FLAGS, TRAIN_SCRIPT, read_slim_command
from tfrig.slim.translate import Holds, translate

# As the scripts define them, with their defaults; "-" is for a flag that has none.
TRAIN_FLAGS = """
master=- train_dir=- num_clones=1 clone_on_cpu=False worker_replicas=1 num_ps_tasks=0
num_readers=4 num_preprocessing_threads=4 log_every_n_steps=10 save_summaries_secs=600
save_interval_secs=600 task=0 weight_decay=0.00004 optimizer=rmsprop adadelta_rho=0.95
adagrad_initial_accumulator_value=0.1 adam_beta1=0.9 adam_beta2=0.999 opt_epsilon=1.0
ftrl_learning_rate_power=-0.5 ftrl_initial_accumulator_value=0.1 ftrl_l1=0.0 ftrl_l2=0.0
momentum=0.9 rmsprop_decay=0.9 learning_rate_decay_type=exponential learning_rate=0.01
end_learning_rate=0.0001 label_smoothing=0.0 learning_rate_decay_factor=0.94
num_epochs_per_decay=2.0 sync_replicas=False replicas_to_aggregate=1 moving_average_decay=-
dataset_name=imagenet dataset_split_name=train dataset_dir=- labels_offset=0
model_name=inception_v3 preprocessing_name=- batch_size=32 train_image_size=-
max_number_of_steps=- checkpoint_path=- checkpoint_exclude_scopes=- trainable_scopes=-
ignore_missing_vars=False
warmup_epochs=0 rmsprop_momentum=0.9 quantize_delay=-1 use_grayscale=False
"""
EVAL_FLAGS = """
batch_size=100 max_num_batches=- master=- checkpoint_path=- eval_dir=- num_preprocessing_threads=4
dataset_name=imagenet dataset_split_name=test dataset_dir=- labels_offset=0 model_name=inception_v3
preprocessing_name=- moving_average_decay=- eval_image_size=-
quantize=False use_grayscale=False
"""
HEADS = "InceptionV3/Logits,InceptionV3/AuxLogits"
SECOND_STAGE = shlex.split(f"""
python train_image_classifier.py --train_dir=satellite/train_dir --dataset_name=satellite
--dataset_split_name=train --dataset_dir=satellite/data --model_name=inception_v3
--checkpoint_path=satellite/pretrained/inception_v3.ckpt --checkpoint_exclude_scopes={HEADS}
--max_number_of_steps=100000 --batch_size=32 --learning_rate=0.001 --learning_rate_decay_type=fixed
--save_interval_secs=300 --save_summaries_secs=2 --log_every_n_steps=10 --optimizer=rmsprop
--weight_decay=0.00004
""")
FIRST_STAGE = [*SECOND_STAGE, f"--trainable_scopes={HEADS}"]


def translated(command, disk=None):
    slim = read_slim_command(shlex.split(command))
    return translate(slim, lambda path: (disk or {}).get(path, Holds.NOTHING))


def printed(tfrig, *flags):
    program, *arguments = shlex.split(tfrig("from-slim", *flags).stdout)
    assert program == "tfrig"
    return arguments


@pytest.mark.parametrize(
    ("script", "table", "count"),
    [(TRAIN_SCRIPT, TRAIN_FLAGS, 47 + 4), (EVAL_SCRIPT, EVAL_FLAGS, 14 + 2)],
    ids=["train", "eval"],
)
def test_every_flag_is_accounted_for_and_documented(tfrig, script, table, count):
    defaults = dict(word.split("=") for word in table.split())
    assert len(defaults) == count
    manual = (ROOT / "docs" / "slim.md").read_text(encoding="utf-8")
    assert [flag for flag in FLAGS[script] if f"`{flag}`" not in manual] == []
    spelt_out = [f"--{flag}={value}" for flag, value in defaults.items() if value != "-"]
    bare = read_slim_command([script])
    assert all(x == bare[flag] for flag, x in read_slim_command([script, *spelt_out]).given.items())

    for others in ([], ["--model_name=vgg_16"]):
        flags = [*spelt_out, *(f"--{flag}=9" for flag, x in defaults.items() if x == "-"), *others]
        report = tfrig("from-slim", "--json", script, *flags).json["flags"]
        assert report.keys() == defaults.keys()
        assert all(each["detail"] for each in report.values())
    for flag, value in defaults.items():
        alone = translated(f"{script} --{flag}={'None' if value == '-' else value}")
        assert alone.fates[flag][0] != "unsupported"


def test_slims_defaults_are_filled_in():
    config = config_of(*translated("--dataset_dir=.").arguments)
    assert config.optimizer.model_dump() == {
        "name": "rmsprop",
        "learning_rate": 0.01,
        "decay": 0.9,
        "momentum": 0.9,
        "epsilon": 1,
    }
    assert (config.schedule.factor, config.schedule.decay_epochs) == (0.94, 2)
    assert (config.train.batch_size, config.train.log_every) == (32, 10)
    slims = {
        "weight_decay": 4e-5,
        "label_smoothing": 0,
        "batch_norm_momentum": 0.9997,
        "dropout": 0.2,
        "auxiliary_weight": 0.4,
    }
    assert slims.items() <= config.model.items()
    assert config.data["labels_offset"] is None


@pytest.mark.parametrize(
    ("flags", "section", "expected"),
    [
        ("--optimizer=adadelta --adadelta_rho=.5", "optimizer", {"rho": 0.5, "epsilon": 1}),
        ("--optimizer=adagrad", "optimizer", {"initial_accumulator_value": 0.1}),
        ("--optimizer=adam --adam_beta2=.5", "optimizer", {"beta2": 0.5, "epsilon": 1}),
        (
            "--optimizer ftrl --ftrl_learning_rate_power -1",
            "optimizer",
            {"learning_rate_power": -1},
        ),
        ("--optimizer=momentum --momentum=.5", "optimizer", {"momentum": 0.5}),
        ("--optimizer=sgd --momentum=.5", "optimizer", {"learning_rate": 0.01}),
        ("--momentum=.5", "optimizer", {"momentum": 0.5}),
        ("--rmsprop_momentum=.2 --momentum=.5", "optimizer", {"momentum": 0.2}),
        ("--learning_rate_decay_type=polynomial", "schedule", {"power": 1, "decay_epochs": 2}),
        ("--moving_average_decay=.99", "train", {"moving_average_decay": 0.99}),
        (
            "--trainable_scopes='InceptionV3/Mixed_7, InceptionV3/Logits'",
            "train",
            {"trainable": [*(f"InceptionV3/Mixed_7{x}" for x in "abc"), "InceptionV3/Logits"]},
        ),
    ],
)
def test_flags_reach_the_configuration(flags, section, expected):
    config = config_of(*translated(f"--dataset_dir=. {flags}").arguments)
    assert expected.items() <= config.model_dump()[section].items()


@pytest.mark.parametrize(
    "command",
    [
        "--batch_size=8 --clone_on_cpu --nosync_replicas",
        "python -u a/train_image_classifier.py -batch_size 8 --clone_on_cpu=1 --sync_replicas=f",
        "--batch_size=4 --batch_size 8 --clone_on_cpu True '\\' ' --sync_replicas=False'",
        "'train_image_classifier.py --batch_size=8 \\\n --clone_on_cpu ^\n--nosync_replicas'",
    ],
)
def test_absls_spellings_are_read(command):
    given = read_slim_command(shlex.split(command)).given
    assert given == {"batch_size": 8, "clone_on_cpu": True, "sync_replicas": False}


def test_every_mistake_is_named_at_once(tfrig):
    flags = "--learning_rte=1 --batch_size=many stray --optimizer=adamw --eval_dir=e --task"
    finished = tfrig("from-slim", *flags.split(), expect=2)
    assert finished.stdout == ""
    for expected in (
        "Did you mean --learning_rate?",
        "It should be a whole number.",
        "stray is neither",
        "Choose from: adadelta",
        "It belongs to eval_image_classifier.py",
        "--task has no value",
    ):
        assert expected in finished.stderr


def test_clones_become_replicas_of_one_batch(tfrig):
    flags = f"--num_clones=2 --batch_size=8 --num_epochs_per_decay=3 --dataset_dir={tfrig.folder}"
    config = config_of(*translated(flags).arguments)
    assert config.device.name == "gpu:0+gpu:1"
    assert (config.train.batch_size, config.schedule.decay_epochs) == (16, 6)


def test_only_the_command_is_on_standard_output(tfrig):
    flags = "CUDA_VISIBLE_DEVICES=1 --num_ps_tasks=2 --num_readers=8 --clone_on_cpu"
    finished = tfrig("from-slim", *flags.split())
    assert len(finished.stdout.splitlines()) == 1
    assert [line.split()[:3] for line in finished.stderr.splitlines()[:3]] == [
        ["--num_ps_tasks", "unsupported", "there"],
        ["--num_readers", "not", "needed"],
        ["--clone_on_cpu", "translated", "device=cpu"],
    ]
    assert "Add data.path=FOLDER" in finished.stderr
    assert "CUDA_VISIBLE_DEVICES=1 is no flag" in finished.stderr


@pytest.mark.parametrize("name", ["卫星 data", "null", "'a'", "a,b=$(c)", "${seed}", "007"])
def test_names_stay_text(tfrig, monkeypatch, name):
    (tfrig.folder / name).mkdir()
    monkeypatch.chdir(tfrig.folder)
    data = config_of(*printed(tfrig, f"--dataset_dir={name}", f"--dataset_split_name={name}")).data
    assert (Path(data["path"]).name, data["train_split"]) == (name, name)


@pytest.mark.parametrize(
    ("name", "network"),
    [
        ("vgg_16", "VGG16"),
        ("mobilenet_v1_050", "MobileNet"),
        ("inception_resnet_v2", "InceptionResNetV2"),
        ("nasnet_mobile", "NASNetMobile"),
    ],
)
def test_a_network_that_keras_has_is_that_network(name, network):
    result = translated(f"--model_name={name} --dataset_dir=. --checkpoint_path=r.ckpt")
    model = config_of(*result.arguments).model
    assert (model["source"], model["weights"]) == (network, "imagenet")
    assert model["arguments"] == ({"alpha": 0.5} if "050" in name else {})
    assert result.fates["model_name"][0] == "translated"
    assert "does not fit" in result.fates["checkpoint_path"][1]


def test_another_model_gets_a_stand_in_and_says_so():
    result = translated(
        "--model_name=resnet_v1_50 --checkpoint_path=r.ckpt --trainable_scopes=resnet_v1_50/logits"
    )
    wanted = {"model=resnet50", "model.weights=imagenet", "train.trainable=head"}
    assert wanted <= set(result.arguments)
    assert result.fates["model_name"][0] == result.fates["checkpoint_path"][0] == "unsupported"


@pytest.mark.parametrize(
    ("disk", "start", "folder"),
    [
        ({}, "first.ckpt", "run"),
        ({"run": Holds.SLIM_CHECKPOINT}, "run", "run_2"),
        ({"run": Holds.UNTRAINED_RUN}, "first.ckpt", "run_2"),
        ({"run": Holds.TRAINED_RUN, "run_2": Holds.TRAINED_RUN}, "run_2", "run_3"),
        ({"run": Holds.TRAINED_RUN, "run_2": Holds.UNTRAINED_RUN}, "run", "run_3"),
    ],
)
def test_weights_in_train_dir_beat_checkpoint_path(disk, start, folder):
    flags = f"--train_dir=run --checkpoint_path=first.ckpt --checkpoint_exclude_scopes={HEADS}"
    overrides = translated(flags, disk).overrides
    assert (overrides["train.init_from"], overrides["hydra.run.dir"]) == (start, folder)
    assert ("train.exclude_scopes" in overrides) == (start == "first.ckpt")


@pytest.mark.parametrize(
    ("path", "disk", "run"),
    [
        ("None", {}, "latest"),
        ("run/model.ckpt-500", {"run": Holds.TRAINED_RUN}, "run"),
        ("run", {"run": Holds.SLIM_CHECKPOINT, "run_2": Holds.TRAINED_RUN}, "run_2"),
        ("run", {"run": Holds.SLIM_CHECKPOINT}, "RUN"),
    ],
)
def test_eval_flags_become_an_evaluation(path, disk, run):
    result = translated(f"--checkpoint_path={path} --dataset_dir=. --eval_image_size=99", disk)
    assert result.arguments[:2] == ["evaluate", run]
    assert (result.fates["checkpoint_path"][0] == "unsupported") == (run == "RUN")
    saved = config_of("model=inception_v3").model_dump()
    data = apply_overrides(saved, result.arguments[2:])[0].data
    assert (data["validation_split"], data["image_size"]) == ("test", 99)


@pytest.mark.slow
def test_the_textbooks_two_stages_and_its_evaluation_run(tfrig):
    book = tfrig.folder / "satellite"
    write_tfrecords(book / "data", each=2)
    published = write_inception_checkpoint(book / "pretrained" / "inception_v3.ckpt")
    small = [
        "--max_number_of_steps=2",
        "--batch_size=2",
        "--train_image_size=107",
        "--clone_on_cpu",
    ]
    body = "InceptionV3/Conv2d_1a_3x3/weights"
    head = "weights/InceptionV3/Logits/Conv2d_1c_1x1/weights"

    tfrig(*printed(tfrig, *FIRST_STAGE, *small))
    first = Run(book / "train_dir").arrays
    for name in (name for name in published if "/" in name and "Logits/" not in name):
        np.testing.assert_array_equal(first[f"weights/{name}"], published[name])
    assert first[head].shape[-1] == 3

    # Another seed would give other heads, were they reset again.
    tfrig(*printed(tfrig, *SECOND_STAGE, *small), "seed=1")
    second = Run(book / "train_dir_2")
    arrays = second.arrays
    assert second.result["steps"] == 2
    assert not np.array_equal(arrays[f"weights/{body}"], published[body])
    assert np.corrcoef(arrays[head].ravel(), first[head].ravel())[0, 1] > 0.9

    flags = """--checkpoint_path=satellite/train_dir --eval_dir=satellite/eval_dir
    --dataset_name=satellite --dataset_split_name=validation --dataset_dir=satellite/data"""
    evaluation = printed(tfrig, EVAL_SCRIPT, *flags.split())
    assert evaluation[1] == "satellite/train_dir_2"
    loss = tfrig(*evaluation, "--json").json["metrics"]["eval/loss"]
    assert loss == pytest.approx(second.result["metrics"]["eval/loss"], rel=1e-3)
