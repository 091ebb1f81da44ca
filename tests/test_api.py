"""The Python API, as docs/python-api.md lists it."""

import inspect
import pkgutil
import re

import pytest

import tfrig
from tests.harness import ROOT

LISTED = re.findall(
    r"^\| `(tfrig\.[\w.]+)", (ROOT / "docs/python-api.md").read_text(), re.MULTILINE
)


def test_the_page_lists_all_that_the_package_exports():
    assert {f"tfrig.{name}" for name in tfrig.__all__} <= set(LISTED)


@pytest.mark.parametrize("name", LISTED)
def test_all_that_it_lists_has_a_docstring(name):
    found = pkgutil.resolve_name(name)
    members = {k: x for k, x in vars(found).items() if inspect.isfunction(x) or type(x) is property}
    members = {k: x for k, x in members.items() if k not in inspect.get_annotations(found)}
    public = {name: found} | {k: x for k, x in members.items() if not k.startswith("_")}
    assert [k for k, x in public.items() if not x.__doc__] == []


def test_each_mistake_arrives_with_its_cause_and_remedy():
    with pytest.raises(tfrig.RequestError) as raised:
        tfrig.train("train.stpes=1", "seed=Error: none")
    assert {(each.cause, each.remedy) for each in raised.value.errors} == {
        ("train.stpes is not a key.", "Did you mean train.steps?"),
        ("seed=Error: none is not allowed.", "It should be a valid integer."),
    }
