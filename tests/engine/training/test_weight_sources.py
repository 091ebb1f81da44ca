"""Every form of a TF-Slim checkpoint is found and read; anything else is refused with a list."""

import io
import shutil
import tarfile

import numpy as np
import pytest
import tensorflow as tf
from pydantic import TypeAdapter, ValidationError

from tfrig.config.weights import ModelWeights, WeightsSource
from tfrig.engine.training.weight_sources import read_source
from tfrig.errors import RequestError
from tfrig.runs.weights import locate_weights

KERNEL = "Net/conv/weights"


def save(prefix, value, *, old_format=False):
    """As Slim's training does, with a counter, an optimizer's slot and a moving average."""
    v1 = tf.compat.v1
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with tf.Graph().as_default(), v1.Session() as session:
        v1.Variable(np.full((20, 30), value, np.float32), name=KERNEL)
        for slot in ("RMSProp", "ExponentialMovingAverage"):
            v1.Variable(np.zeros((20, 30), np.float32), name=f"{KERNEL}/{slot}")
        v1.train.create_global_step()
        session.run(v1.global_variables_initializer())
        version = v1.train.SaverDef.V1 if old_format else v1.train.SaverDef.V2
        v1.train.Saver(write_version=version).save(session, str(prefix))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slim")
    save(folder / "train" / "model.ckpt-20", 20)
    save(folder / "train" / "model.ckpt-3", 3)  # the state file names this one
    save(folder / "old" / "net.ckpt", 1, old_format=True)
    (folder / "old" / "checkpoint").unlink()
    for name in ("old", "train"):
        shutil.make_archive(folder / name, "gztar", folder, name)
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    """A copy, so that the state file's paths are out of date, as they are on another machine."""
    return shutil.copytree(saved, tmp_path / "模型 [1]")


def value_in(path):
    values = read_source(str(path), model=None, send=lambda message: None).values
    assert list(values) == [KERNEL]
    return values[KERNEL][0, 0]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("train/model.ckpt-20", 20),
        ("train/model.ckpt-20.index", 20),
        ("train/model.ckpt-20.meta", 20),
        ("train/model.ckpt-20.data-00000-of-00001", 20),
        ("train/checkpoint", 3),
        ("train", 3),
        ("train.tar.gz", 3),
        ("old/net.ckpt", 1),
        ("old/net.ckpt.meta", 1),
        ("old", 1),
        ("old.tar.gz", 1),
    ],
)
def test_every_form_is_read(folder, name, value):
    assert value_in(folder / name) == value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_state_file_from_windows_is_read(folder, encoding):
    for file in (folder / "train").glob("model.ckpt-20*"):
        file.rename(file.with_name(file.name.replace("model", "星")))
    text = r'model_checkpoint_path: "D:\\train\\\346\230\237.ckpt-20"' + "\r\n"
    (folder / "train" / "checkpoint").write_bytes(text.encode(encoding))
    assert value_in(folder / "train") == 20


@pytest.mark.parametrize(
    ("removed", "name", "message"),
    [
        ("checkpoint", "train", r"several checkpoints.*\n.*model.ckpt-3, .*model.ckpt-20"),
        ("*-3.*", "train", r"names model.ckpt-3, which is not there.*\n.*model.ckpt-20"),
        ("*-3.*", "train/model.ckpt-3", r"does not exist.*\n.*model.ckpt-20"),
        ("*-3.data*", "train", "lacks its .data file"),
        ("*-3.index", "train/model.ckpt-3.meta", r"index file is missing.*\n.*model.ckpt-20"),
        ("*.index", "train", r"no TF-Slim checkpoint.*\nIt holds checkpoint, model.ckpt-3.meta"),
        ("*", "train", "It is empty"),
        ("*", "trian", "Did you mean .*train"),
        ("*", "latest", "No run was started"),
        ("*", "0abc", "There is no run 0abc"),
    ],
)
def test_what_was_found_is_listed(folder, removed, name, message):
    for file in (folder / "train").glob(removed):
        file.unlink()
    with pytest.raises(RequestError, match=message):
        locate_weights(name, folder)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("old.tar.gz", "cannot be unpacked"),
        ("old/net.ckpt", "cut short"),
        ("train/model.ckpt-3.index", "cut short"),
        ("train/model.ckpt-3.data-00000-of-00001", "is damaged"),
    ],
)
def test_a_file_that_is_cut_short_is_named(folder, name, message):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: len(content) // 4])
    with pytest.raises(RequestError, match=message):
        value_in(folder / name)


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("../escaped", tarfile.REGTYPE, "points outside"),
        ("{folder}/escaped", tarfile.REGTYPE, "points outside"),
        ("net.ckpt", tarfile.SYMTYPE, "no TF-Slim checkpoint"),
    ],
)
def test_an_archive_reaches_nothing_outside_it(folder, monkeypatch, name, kind, message):
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    member = tarfile.TarInfo(name.format(folder=folder))
    member.type, member.linkname = kind, str(folder / "old" / "net.ckpt")
    with tarfile.open(folder / "odd.tar.gz", "w:gz") as archive:
        archive.addfile(member, io.BytesIO())
    with pytest.raises(RequestError, match=message):
        locate_weights("odd.tar.gz", folder)
    assert not (folder / "escaped").exists()


@pytest.mark.parametrize("kind", [WeightsSource, ModelWeights])
def test_a_source_becomes_absolute_and_need_not_outlive_its_run(folder, kind):
    def validate(name, context):
        context |= {"locate_weights": locate_weights}
        return TypeAdapter(kind).validate_python(name, context=context)

    assert validate("train", context={"cwd": folder}) == str(folder / "train" / "model.ckpt-3")
    assert validate("/gone", context={"cwd": folder, "saved": True}) == "/gone"
    with pytest.raises(ValidationError, match="imagenet"):
        validate("imagenet" if kind is WeightsSource else "ImageNet", context={"cwd": folder})
