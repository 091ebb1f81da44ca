"""Translates a command of TF-Slim's classifier scripts. Only the caller looks at the disk."""

import itertools
import re
from collections.abc import Callable
from enum import Enum, auto
from pathlib import PurePath

from .flags import EVAL_SCRIPT, SlimCommand
from .translation import Translation, name_text, path_text


class Holds(Enum):
    NOTHING = auto()  # of interest
    SLIM_CHECKPOINT = auto()
    UNTRAINED_RUN = auto()
    TRAINED_RUN = auto()


Look = Callable[[str], Holds]

_INCEPTION = "inception_v3"
# Slim's networks that Keras has too, with the width of each narrower MobileNet.
_APPLICATIONS: dict[str, tuple[str, float | None]] = {
    "vgg_16": ("VGG16", None),
    "vgg_19": ("VGG19", None),
    "inception_resnet_v2": ("InceptionResNetV2", None),
    "nasnet_mobile": ("NASNetMobile", None),
    "nasnet_large": ("NASNetLarge", None),
    "mobilenet_v1": ("MobileNet", None),
    **{f"mobilenet_v1_0{x}": ("MobileNet", x / 100) for x in (25, 50, 75)},
    "mobilenet_v2": ("MobileNetV2", None),
    "mobilenet_v2_035": ("MobileNetV2", 0.35),
    "mobilenet_v2_140": ("MobileNetV2", 1.4),
    **{f"mobilenet_v3_{x.lower()}": (f"MobileNetV3{x}", None) for x in ("Small", "Large")},
    **{f"resnet_v1_{x}": (f"ResNet{x}", None) for x in (101, 152)},
    **{f"resnet_v2_{x}": (f"ResNet{x}V2", None) for x in (50, 101, 152)},
}
_STEPS_WITHOUT_A_LIMIT = 1_000_000
_OPTIMIZER_KEYS: dict[str, dict[str, str]] = {
    "adadelta": {"adadelta_rho": "rho", "opt_epsilon": "epsilon"},
    "adagrad": {"adagrad_initial_accumulator_value": "initial_accumulator_value"},
    "adam": {"adam_beta1": "beta1", "adam_beta2": "beta2", "opt_epsilon": "epsilon"},
    "ftrl": {
        f"ftrl_{key}": key
        for key in ("learning_rate_power", "initial_accumulator_value", "l1", "l2")
    },
    "momentum": {"momentum": "momentum"},
    "rmsprop": {"rmsprop_decay": "decay", "rmsprop_momentum": "momentum", "opt_epsilon": "epsilon"},
    "sgd": {},
}
_SCHEDULE_KEYS: dict[str, dict[str, str]] = {
    "exponential": {"learning_rate_decay_factor": "factor", "num_epochs_per_decay": "decay_epochs"},
    "polynomial": {
        "end_learning_rate": "end_learning_rate",
        "num_epochs_per_decay": "decay_epochs",
    },
    "fixed": {},
}
_MOST_CLONES = 64
_INCEPTION_HEADS = {"InceptionV3/Logits", "InceptionV3/AuxLogits"}
_INCEPTION_BLOCKS = [
    *(f"InceptionV3/Conv2d_{tag}" for tag in ("1a_3x3", "2a_3x3", "2b_3x3", "3b_1x1", "4a_3x3")),
    *(f"InceptionV3/Mixed_{tag}" for tag in ("5b", "5c", "5d", "7a", "7b", "7c")),
    *(f"InceptionV3/Mixed_6{letter}" for letter in "abcde"),
    *sorted(_INCEPTION_HEADS),
]


def translate(slim: SlimCommand, look: Look) -> Translation:
    result = Translation(slim)
    (_evaluation if slim.script == EVAL_SCRIPT else _training)(result, look)
    for setting in slim.environment:
        result.warnings.append(f"{setting} is no flag: put it before the new command too.")
    return result


def _training(result: Translation, look: Look) -> None:
    slim = result.slim
    _model(result)
    _data(result, "data.train_split", "train_image_size")
    _option(result, "optimizer", "optimizer", _OPTIMIZER_KEYS)
    if slim["optimizer"] == "rmsprop" and "rmsprop_momentum" not in slim.given:
        result.carry("momentum", "optimizer.momentum")  # older copies of the script have only this
    result.carry("learning_rate", "optimizer.learning_rate")
    _option(result, "learning_rate_decay_type", "schedule", _SCHEDULE_KEYS)
    _clones(result)
    steps = slim["max_number_of_steps"] or _STEPS_WITHOUT_A_LIMIT
    result.carry("max_number_of_steps", "train.steps", steps)
    if not slim["max_number_of_steps"]:
        result.differences.append(f"Slim would never stop; this stops at {steps:,} steps.")
    result.carry("log_every_n_steps", "train.log_every")
    if slim["save_interval_secs"]:
        result.carry("save_interval_secs", "train.checkpoint_seconds")
    else:
        result.refuse("save_interval_secs", "a run always saves checkpoints")
    result.carry("moving_average_decay", "train.moving_average_decay")
    if is_partly_frozen := _scopes(result, "trainable_scopes", "train.trainable"):
        result.differences.append("Unlike Slim's, frozen layers keep their batch-norm statistics.")
    if not _continue_in_train_dir(result, look):
        _first_weights(result)
        if slim["train_dir"] and is_partly_frozen:
            result.differences.append(
                "Translate a later stage after this one has run, to go on from it."
            )
    result.differences += [
        "Training evaluates as it goes: on the validation shards, or else on a held-out share.",
        "Random crops and changes of colour are milder than Slim's.",
        "Evaluation shows the whole image, and not its central 87.5%.",
    ]


def _clones(result: Translation) -> None:
    """Slim's batch is that of one clone, and so is the batch by which it counts epochs."""
    slim = result.slim
    if slim["clone_on_cpu"]:
        result.carry("clone_on_cpu", "device", "cpu")
    else:
        result.skip("clone_on_cpu", "a GPU is used if there is one")
    if not 1 < (clones := slim["num_clones"]) <= _MOST_CLONES:
        result.carry("batch_size", "train.batch_size")
        if clones == 1:
            result.skip("num_clones", "one device is the default")
        else:
            result.refuse("num_clones", f"it must be from 1 to {_MOST_CLONES}")
        return
    kind, remark = "cpu" if slim["clone_on_cpu"] else "gpu", f"for all {clones} clones"
    result.carry("num_clones", "device", "+".join(f"{kind}{n}" for n in range(clones)))
    result.carry("batch_size", "train.batch_size", clones * slim["batch_size"], remark)
    if "schedule.decay_epochs" in result.overrides:
        epochs = clones * slim["num_epochs_per_decay"]
        result.carry("num_epochs_per_decay", "schedule.decay_epochs", epochs, remark)


def _model(result: Translation) -> None:
    if (name := result.slim["model_name"]) in _APPLICATIONS:
        _application(result, *_APPLICATIONS[name])
        return
    result.carry("model_name", "model", "resnet50" if name.startswith("resnet") else _INCEPTION)
    if name != _INCEPTION:
        stand_in = result.overrides["model"]
        result.refuse("model_name", f"tfrig has no {name}; the command trains {stand_in} instead")
    result.carry("weight_decay", "model.weight_decay")
    result.carry("label_smoothing", "model.label_smoothing")
    if name == _INCEPTION:
        result.overrides["model.batch_norm_momentum"] = "0.9997"
        result.differences.append(
            "model.batch_norm_momentum is Slim's, whose statistics take many thousand steps to "
            "settle. For a short run of all layers, leave it out."
        )


def _application(result: Translation, network: str, width: float | None) -> None:
    result.overrides["model"] = "keras"
    result.carry("model_name", "model.source", network, "with model=keras")
    if width is not None:
        result.overrides["model.arguments.alpha"] = str(width)
    for flag in ("weight_decay", "label_smoothing"):
        if result.slim[flag]:
            result.refuse(flag, f"{network} trains without it")
        else:
            result.skip(flag, "at this value it does nothing")
    result.differences.append(
        f"The network is Keras's {network}, with its own preprocessing, no weight decay, and a "
        "head of one layer on the pooled features. A TF-Slim checkpoint does not fit it."
    )


def _data(result: Translation, split_key: str, size_flag: str) -> None:
    slim = result.slim
    result.overrides["data"] = "tfrecord"
    result.carry("dataset_dir", "data.path", path_text(slim["dataset_dir"]))
    if slim["dataset_dir"] is None:
        result.warnings.append("There is no --dataset_dir. Add data.path=FOLDER to the command.")
    result.carry("dataset_split_name", split_key, name_text(slim["dataset_split_name"]))
    if "labels_offset" in slim.given:  # otherwise the reader works it out
        result.carry("labels_offset", "data.labels_offset")
    result.carry(size_flag, "data.image_size")
    if "model.source" in result.overrides:
        result.skip("preprocessing_name", "the network brings its own")
    elif (slim["preprocessing_name"] or "inception").startswith("inception"):
        result.skip("preprocessing_name", "Inception's preprocessing is the one that tfrig uses")
    else:
        result.refuse("preprocessing_name", "every model is augmented as Inception is")


def _option(result: Translation, flag: str, group: str, keys: dict[str, dict[str, str]]) -> None:
    chosen = result.slim[flag]
    result.carry(flag, group)
    for other in itertools.chain(*keys.values()):
        result.skip(other, f"{group}={chosen} does not use it")
    for own, key in keys[chosen].items():
        result.carry(own, f"{group}.{key}")


def _scopes(result: Translation, flag: str, key: str) -> bool:
    """Whether the key was set."""
    scopes = [each.strip() for each in (result.slim[flag] or "").split(",") if each.strip()]
    if not scopes:
        result.skip(flag, "it is unset")
    elif result.slim["model_name"] != _INCEPTION:
        if all(re.search(r"(logits|fc8)/?$", scope, re.IGNORECASE) for scope in scopes):
            result.carry(flag, key, "head")
        else:
            network = result.overrides.get("model.source", result.overrides["model"])
            result.refuse(flag, f"{network} has other scopes; set {key}")
    elif set(scopes) == _INCEPTION_HEADS:  # the word also fits images too small for AuxLogits
        result.carry(flag, key, "head", "which stands for these two")
    else:
        # To Slim a scope is any prefix, such as InceptionV3/Mixed_7. To tfrig it is whole names.
        blocks = ([b for b in _INCEPTION_BLOCKS if b.startswith(scope)] for scope in scopes)
        whole = (each or [scope] for each, scope in zip(blocks, scopes, strict=True))
        result.carry(flag, key, path_text(",".join(itertools.chain(*whole))))
    return key in result.overrides


def _first_weights(result: Translation) -> None:
    slim = result.slim
    if slim["checkpoint_path"] and slim["model_name"] != _INCEPTION:
        result.overrides["model.weights"] = "imagenet"
        result.refuse(
            "checkpoint_path",
            "it does not fit: only InceptionV3's do; model.weights=imagenet stands in",
        )
        result.skip("checkpoint_exclude_scopes", "heads of another size are reset anyway")
        return
    result.carry("checkpoint_path", "train.init_from", path_text(slim["checkpoint_path"]))
    if slim["checkpoint_path"]:
        _scopes(result, "checkpoint_exclude_scopes", "train.exclude_scopes")
    else:
        result.skip("checkpoint_exclude_scopes", "there is no --checkpoint_path")


def _continue_in_train_dir(result: Translation, look: Look) -> bool:
    """Whether the weights come from there, as Slim's do once the folder has a checkpoint."""
    if (train_dir := result.slim["train_dir"]) is None:
        result.skip("train_dir", "the run gets a folder under outputs/")
        return False
    earlier, unused = _stages(train_dir, look)
    remark = "" if unused == train_dir else f"{train_dir} is taken, and a folder holds one run"
    result.carry("train_dir", "hydra.run.dir", path_text(unused), remark)
    if earlier is None:
        return False
    result.overrides["train.init_from"] = str(path_text(earlier))
    for flag in ("checkpoint_path", "checkpoint_exclude_scopes"):
        result.skip(flag, f"as in Slim, training goes on from the weights in {earlier}")
    resuming = " To finish that run instead, use `tfrig resume`."
    result.differences.append(
        f"Only the weights come from {earlier}: steps, schedule and optimizer start anew."
        + resuming * (look(earlier) is Holds.TRAINED_RUN)
    )
    return True


def _stages(train_dir: str, look: Look) -> tuple[str | None, str]:
    """Of DIR, DIR_2, DIR_3 and so on: the last with weights, and the first that is free."""
    folder, with_weights, number = train_dir, None, 1
    while (held := look(folder)) is not Holds.NOTHING:
        with_weights = with_weights if held is Holds.UNTRAINED_RUN else folder
        number += 1
        is_named = PurePath(train_dir).name not in ("", "..", "~")
        folder = f"{PurePath(train_dir)}{'' if is_named else '/stage'}_{number}"
    return with_weights, folder


def _evaluation(result: Translation, look: Look) -> None:
    result.words = ["evaluate", _run_to_evaluate(result, look)]
    _data(result, "data.validation_split", "eval_image_size")
    result.carry("batch_size", "train.batch_size")
    result.skip("model_name", "the run knows its model")
    result.skip("moving_average_decay", "a run that kept moving averages is evaluated with them")
    result.differences.append("Each image counts once; Slim's last batch can repeat some.")


def _run_to_evaluate(result: Translation, look: Look) -> str:
    path = result.slim["checkpoint_path"] or "latest"
    if PurePath(path).name.startswith("model.ckpt") and look(path) is Holds.NOTHING:
        path = str(PurePath(path).parent)  # the name that Slim would have given a checkpoint
    run = _stages(path, look)[0] or path
    if look(run) is Holds.SLIM_CHECKPOINT:
        result.refuse(
            "checkpoint_path",
            "evaluate takes a tfrig run. Make one by training from this checkpoint, with "
            "train.init_from, and put its folder in place of RUN",
        )
        return "RUN"
    result.fates["checkpoint_path"] = "translated", f"the run {run}"
    return f"./{run}" if run.startswith("-") else run
