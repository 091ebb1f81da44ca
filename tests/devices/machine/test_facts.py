import json

import pytest

from tests.devices.machines import full_card, machine, probe, sliced_card
from tfrig.devices.machine.facts import facts_to_json, read_facts
from tfrig.errors import RequestError

FACTS = machine(full_card(0), sliced_card(1), probes=(probe("gpu0", "matmul", "wrong"),))
SAVED = json.dumps(facts_to_json(FACTS), indent=2, ensure_ascii=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_facts_survive_any_shell(tmp_path, encoding, newline):
    path = tmp_path / "facts.json"
    path.write_text(SAVED, encoding, newline=newline)
    assert read_facts(path) == FACTS


def test_facts_may_be_copied_from_a_bug_report(tmp_path):
    path = tmp_path / "facts.json"
    path.write_text(f"```json\n{SAVED}\n```\n", "utf-8")
    assert read_facts(path) == FACTS


def test_a_legacy_code_page_costs_only_its_odd_letters(tmp_path):
    path = tmp_path / "facts.json"
    path.write_text(SAVED, "cp1252")
    assert read_facts(path).cards == FACTS.cards


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is not JSON"),
        (SAVED[:200], "is not JSON"),
        ("[]", "holds no facts"),
        (SAVED.replace('"format": 1', '"format": 2'), "has format 2"),
        (SAVED.replace('"index": 1', '"index": "one"'), "facts.cards.1.index"),
        (SAVED.replace('"driver_version"', '"driver"'), "facts.driver_version"),
        (SAVED.replace('"nvidia_pci_cards": 2', '"nvidia_pci_cards": -2'), "nvidia_pci_cards"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_gets_a_cause_and_a_remedy(tmp_path, content, words):
    path = tmp_path / "facts.json"
    path.write_text(content, "utf-8")
    with pytest.raises(RequestError, match=words) as raised:
        read_facts(path)
    assert raised.value.remedy
