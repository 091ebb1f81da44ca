"""`tfrig devices`: every device, and the value of device= that selects it."""

import argparse
from dataclasses import asdict

from rich.table import Table

from ...console.terminal import err, out, plain, say, show_json
from ...devices.doctor.diagnosis import why_no_gpu
from ...devices.doctor.finding import describe_memory, describe_users
from ...devices.listing import ListedDevice, list_devices
from ...devices.machine.collect import collect_facts
from ...devices.machine.facts import MachineFacts
from ...devices.machine.visibility import visible_slots
from ...devices.names import AUTO
from ...devices.selection import assign
from ...jobs.probing import LISTING_STEPS, probe_devices


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tfrig devices", description="List the devices and the device= value of each."
    )
    parser.add_argument("--json", action="store_true", help="print the list as JSON")
    options = parser.parse_args(arguments)
    with err.status("Asking TensorFlow"):
        facts = probe_devices(collect_facts(), LISTING_STEPS)
    show_devices(facts, as_json=options.json)
    return 0


def show_devices(facts: MachineFacts, *, as_json: bool) -> None:
    devices, auto = list_devices(facts), assign(AUTO, facts)
    no_gpu = None if visible_slots(facts) else why_no_gpu(facts, 0).cause
    if as_json:
        listed = [asdict(each) for each in devices]
        show_json({"devices": listed, "auto": auto.device.option, "no_gpu": no_gpu})
        return
    out.print(_table(devices))
    say("")
    for each in devices:
        if each.compute_capability or each.bus_id:
            say(
                f"{each.device}: nvidia-smi's GPU {each.nvidia_smi_index}, "
                f"compute capability {each.compute_capability or 'unknown'}, "
                f"bus {each.bus_id or 'unknown'}, "
                f"used by {describe_users(each.processes) or 'no visible process'}"
            )
    note = auto.note
    for problem in dict.fromkeys(filter(None, [*(each.problem for each in devices), no_gpu])):
        say(problem, "yellow")
        note = note.replace(problem, "")
    usable = any(each.device == auto.device.option and not each.problem for each in devices)
    verb = "selects" if usable else "would try"
    say(f"device=auto {verb} {auto.device.option}. {note.strip()}".rstrip())
    say("cpu1, cpu2 and so on are logical CPUs on the same cores; xla_cpu runs them through XLA.")
    if no_gpu or any(each.problem for each in devices):
        say("`tfrig doctor` gives the cause and the fix.")


def _table(devices: list[ListedDevice]) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in ("device=", "TensorFlow name", "Model", "Memory", "Free", "Usable"):
        table.add_column(heading, overflow="fold", no_wrap=heading != "Model")
    for each in devices:
        memory = map(describe_memory, (each.memory_total_bytes, each.memory_free_bytes))
        usable = "no" if each.problem else "yes"
        table.add_row(*map(plain, (each.device, each.tensorflow_name, each.model, *memory, usable)))
    return table
