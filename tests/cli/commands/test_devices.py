import json
import re
from dataclasses import replace

from tests.devices.machines import CUDNN, card, full_card, machine, probe, wheel
from tfrig.cli.commands.devices import show_devices
from tfrig.cli.main import main


def test_this_machines_cpus_are_listed_and_usable(capsys, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert main(["devices", "--json"]) == 0
    listing = json.loads(capsys.readouterr().out)
    assert [(d["device"], d["tensorflow_name"], d["problem"]) for d in listing["devices"]] == [
        ("cpu0", "/device:CPU:0", None),
        ("xla_cpu", "/device:XLA_CPU:0", None),
    ]
    assert listing["auto"] == "cpu0"
    assert listing["no_gpu"]


def test_cards_are_listed_in_the_users_numbering_with_their_users(capsys):
    show_devices(machine(card(0, name="[b]T4"), full_card(1), mask="1,0"), as_json=False)
    output = capsys.readouterr().out
    assert re.search(r"gpu0 +/device:GPU:0 +RTX 4090 +24.0 GiB +0.5 GiB +yes", output)
    assert re.search(r"gpu1 +/device:GPU:1 +\[b\]T4", output)
    assert "gpu0: nvidia-smi's GPU 1, compute capability 8.9, bus 00000000:01:00.0, " in output
    assert "used by python (pid 4242" in output
    assert "device=auto selects gpu1" in output
    assert "cpu1" in output


def test_a_card_that_tensorflow_does_not_find_is_listed_with_the_cause(capsys):
    lacking = wheel(libraries=(replace(CUDNN, loader_path=None, pip_path=None),))
    facts = machine(card(0), wheel=lacking, probes=(probe("gpu0", "find", "no"),))
    show_devices(facts, as_json=True)
    cpu, gpu, _ = json.loads(capsys.readouterr().out)["devices"]
    assert cpu["problem"] is None
    assert "libcudnn.so.9" in gpu["problem"]


def test_nothing_is_usable_without_tensorflow(capsys):
    show_devices(machine(probes=(probe("cpu0", "import", "ImportError"),)), as_json=True)
    problems = {each["problem"] for each in json.loads(capsys.readouterr().out)["devices"]}
    assert problems == {"TensorFlow does not import: ImportError"}
