import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.devices.machines import (
    GIB,
    card,
    forbidden_card,
    full_card,
    machine,
    sized_card,
    sliced_card,
    without_driver,
    without_nvml,
)
from tfrig.devices.machine.visibility import visible_slots
from tfrig.devices.names import HOST, Device
from tfrig.devices.selection import assign, auto_candidates

THREE = (card(0), card(1), card(2))
GPU0, GPU1, GPU2 = (Device("gpu", index) for index in range(3))


def shown(assignment):
    return assignment.environment["CUDA_VISIBLE_DEVICES"]


@pytest.mark.parametrize(
    ("mask", "indices"),
    [
        (None, [0, 1, 2]),
        ("2,0", [2, 0]),
        (" 1, 2,", [1, 2]),
        ("GPU-22aa-2,GPU-00", [2, 0]),
        ("0,-1,1", [0]),
        ("1,9,0", [1]),
        ("GPU-", []),
        ("0,1,0", []),
        ("all", []),
        ("-1", []),
        ("", []),
    ],
)
def test_cards_are_numbered_within_the_mask(mask, indices):
    assert [slot.card.index for slot in visible_slots(machine(*THREE, mask=mask))] == indices


def test_a_job_sees_only_its_card():
    assignment = assign("gpu:1", machine(*THREE, mask="0,2"))
    assert (assignment.device, assignment.card, assignment.missing) == (GPU1, card(2), None)
    assert assignment.environment == {
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "CUDA_VISIBLE_DEVICES": card(2).uuid,
    }
    assert pickle.loads(pickle.dumps(assignment)) == assignment


@given(
    st.lists(st.sampled_from(["0", "1", "2", "3", "-1", "", "x"]), max_size=4),
    st.sampled_from(["auto", "gpu:0", "gpu:1", "gpu:2"]),
)
def test_the_mask_is_never_widened(entries, request):
    allowed = {each.uuid for each in THREE if str(each.index) in entries}
    assert shown(assign(request, machine(*THREE, mask=",".join(entries)))) in {"-1", *allowed}


@pytest.mark.parametrize("device", ["cpu:0", "cpu:3", "xla_cpu:0"])
def test_a_cpu_job_sees_no_card(device):
    assignment = assign(device, machine())
    assert (str(assignment.device), assignment.missing, shown(assignment)) == (device, None, "-1")


def test_an_absent_card_is_not_replaced_by_another():
    assignment = assign("gpu:2", machine())
    assert (assignment.device, assignment.card, shown(assignment)) == (GPU2, None, "-1")
    assert assignment.missing.code == "no-such-card"


def test_a_lost_card_keeps_its_number():
    facts = machine(card(0, uuid="", error="NVML_ERROR_GPU_IS_LOST"), card(1))
    assert shown(assign("gpu:0", facts)) == "-1"
    assert shown(assign("gpu:1", facts)) == card(1).uuid
    assert auto_candidates(facts) == [GPU1]


@pytest.mark.parametrize(
    ("facts", "entry"),
    [
        (without_nvml(), "1"),
        (without_nvml(nvidia_pci_cards=None), "1"),
        (without_nvml(cuda_visible_devices="3,GPU-abc"), "GPU-abc"),
        (machine(mask="MIG-aaa,MIG-bbb"), "MIG-bbb"),
    ],
)
def test_what_only_cuda_can_resolve_is_narrowed_not_hidden(facts, entry):
    assignment = assign("gpu:1", facts)
    assert (shown(assignment), assignment.card, assignment.missing) == (entry, None, None)


def test_a_suspicion_does_not_keep_a_job_from_its_card():
    assert shown(assign("gpu:0", machine(driver_version="470.1"))) == card(0).uuid


def test_auto_passes_over_a_full_card_but_a_request_for_it_stands():
    facts = machine(full_card(0), card(1))
    assignment = assign("auto", facts)
    assert (assignment.device, shown(assignment)) == (GPU1, card(1).uuid)
    assert "pid 4242" in assignment.note
    assert auto_candidates(facts) == [GPU1]
    assert shown(assign("gpu:0", facts)) == card(0).uuid


@pytest.mark.parametrize(
    ("total", "free", "chosen"),
    [(8 * GIB, GIB, HOST), (2 * GIB, GIB, GPU0), (80 * GIB, 10 * GIB, GPU0), (None, None, GPU0)],
)
def test_what_counts_as_full(total, free, chosen):
    facts = machine(card(0, memory_total_bytes=total, memory_free_bytes=free))
    assert auto_candidates(facts) == [chosen]


def test_auto_takes_the_cpu_silently_only_where_there_is_no_card():
    assignment = assign("auto", without_driver(nvidia_pci_cards=0))
    assert (assignment.device, assignment.missing, assignment.note) == (HOST, None, "")
    assert "hides every GPU" in assign("auto", machine(mask="")).note
    assert "driver is not loaded" in assign("auto", without_driver()).note


@pytest.mark.parametrize(
    ("sizes", "order"),
    [
        ((2, 24), [1]),
        ((3.9, 6), [1]),
        ((8, 80, 80), [1, 2, 0]),
        ((23.6, 24), [0, 1]),
        ((4, 4), [0, 1]),
    ],
)
def test_auto_prefers_large_gpus_and_leaves_the_displays_alone(sizes, order):
    facts = machine(*(sized_card(index, gib) for index, gib in enumerate(sizes)))
    assert [gpu.index for gpu in auto_candidates(facts)] == order
    assignment = assign("auto", facts)
    assert assignment.device.index == order[0]
    assert ("gpu0 is smaller" in assignment.note) == (order[0] != 0)


def test_a_small_gpu_beats_a_full_one():
    assert auto_candidates(machine(full_card(0), sized_card(1, 2))) == [GPU1]


@pytest.mark.parametrize(
    ("mask", "uuid"),
    [
        ("MIG-bbb", "MIG-bbb"),
        ("MIG-GPU-11aa-1/7/0", "MIG-GPU-11aa-1/7/0"),
        ("1", "MIG-aaa"),
    ],
)
def test_a_mig_slice_has_its_own_uuid_and_its_gpus_capability(mask, uuid):
    assignment = assign("gpu:0", machine(card(0), sliced_card(1), mask=mask))
    assert (shown(assignment), assignment.card.uuid) == (uuid, uuid)
    assert (assignment.card.index, assignment.card.compute_capability) == (1, (8, 9))
    assert assignment.card.memory_total_bytes != card(1).memory_total_bytes


def test_a_container_that_was_given_a_slice_needs_no_mask():
    assert assign("auto", machine(sliced_card(0))).card.uuid == "MIG-aaa"


def test_a_forbidden_gpu_is_passed_over_and_a_mask_does_not_count_it():
    cards = forbidden_card(0), card(1)
    assert assign("gpu:0", machine(*cards)).missing.code == "no-access"
    assert assign("auto", machine(*cards)).device == GPU1
    assert shown(assign("gpu:0", machine(*cards, mask="0"))) == card(1).uuid
