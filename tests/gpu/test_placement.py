"""Pins and transfers on a GPU, real or simulated."""

import re

import pytest

from tests.harness import OWN

pytestmark = pytest.mark.gpu
LINE = (OWN, "model=line", "train.steps=3")
PINNED = (*LINE, "model._target_=tests.gpu.models.Pinned")


def transfers(run):
    row = r"<code>(.*?)</code><td>(\S+?)<td>(\S+?)<td>(every step|once a call)<td.*?>(.*)"
    return re.findall(row, run.text("placement.html"))


def test_a_pinned_layer_runs_on_the_host_and_its_tensors_are_copied(tfrig):
    run = tfrig.train(*LINE, "device=gpu0", "device.pin.line=cpu", "train.batch_size=10")
    assert run.result["device"]["actual"] == ["gpu:0", "cpu:0"]
    assert not run.result["device"]["fell_back"]
    assert {row["actual"] for row in run.placement if row["role"] == "variable"} == {"cpu:0"}
    copies = transfers(run)
    assert any(
        "line/" in name and rest == ["cpu:0", "gpu:0", "every step", "40 Bytes"]
        for name, *rest in copies
    )
    assert [x for x in copies if x[1] == x[2] or x[4] in ("unknown", "0 Bytes")] == []
    assert [name for name, *_ in copies if re.search(r"(^|/)_|edge_|PartitionedCall", name)] == []


def test_the_codes_own_request_for_the_host_is_met(tfrig):
    run = tfrig.train(*PINNED, "+model.where=/cpu:0", "device=gpu0")
    (squash,) = [row for row in run.placement if row["type"] == "Tanh"]
    assert (squash["requested"], squash["actual"]) == ("cpu:0", "cpu:0")
    assert run.result["metrics"]["placement/share_on_requested"] == 1


def test_an_op_without_a_gpu_kernel_moves_or_is_refused(tfrig):
    string_op = (*LINE, "model.fault=string_op", "device=gpu0")
    moved = [row for row in tfrig.train(*string_op).placement if row["type"] == "AsString"]
    assert [(row["requested"], row["actual"]) for row in moved] == [("gpu:0", "cpu:0")]
    assert "has no kernel for GPU" in tfrig(*string_op, "session=strict", expect=2).stderr
