"""A real device plug-in in TensorFlow, which tfrig must neither trip over nor use."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc"),
]


@pytest.mark.parametrize("kind", ["GPU", "XPU"])
def test_a_job_runs_on_the_cpu_and_does_not_claim_the_plugins_device(tfrig, tmp_path, kind):
    plugin, source = tmp_path / "plugin.so", Path(__file__).with_name("plugin.c")
    flags = ["-shared", "-fPIC", "-std=gnu2x", f"-I{tf.sysconfig.get_include()}"]
    subprocess.run(["gcc", *flags, f'-DDEVICE_TYPE="{kind}"', source, "-o", plugin], check=True)
    variables = {"TF_PLUGGABLE_DEVICE_LIBRARY_PATH": str(plugin), "CUDA_VISIBLE_DEVICES": "-1"}
    process = tfrig.start("-m", "device=cpu,gpu0", "train.steps=20", env=variables)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    uses = [job.result["device"] for job in tfrig.latest.jobs]
    assert [use["actual"] for use in uses] == [["cpu:0"], ["cpu:0"]]
    assert [use["fell_back"] for use in uses] == [False, True]
