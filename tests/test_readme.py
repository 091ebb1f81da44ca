"""The README's commands run, and the manual's links lead somewhere."""

import re
import shlex
import signal
import subprocess
import sys

import pytest

from tests.harness import ROOT, read_until, write_images

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MAKE, TOUR = (
    [shlex.split(line, comments=True) for line in block.splitlines()]
    for block in re.findall(r"```sh\n(.*?)```", PAGES[0].read_text(encoding="utf-8"), re.DOTALL)
)
# Added where a command would train for minutes.
SHORTER = {
    "model=inception_v3": ["train.steps=1", "train.trainable=head", "data.validation_fraction=.02"],
    "experiment=finetune": ["model=resnet18", "data.image_size=32", "tracking.log_model=false"],
}


def test_the_make_commands(tfrig):
    (tfrig.folder / "run.py").symlink_to(ROOT / "run.py")
    (tfrig.folder / ".venv").symlink_to(sys.prefix)
    (tfrig.folder / "test_one.py").write_text("def test_one(): import tfrig; assert tfrig.train")
    # In the environment that is there already, and on a suite that does not hold this test.
    make = ["make", f"--file={ROOT / 'Makefile'}", "--assume-old=env", "ARGS="]
    printed = [
        subprocess.check_output([*make, target], cwd=tfrig.folder, text=True) for _, target in MAKE
    ]
    assert "finished after 100,000 steps" in printed[0]
    assert "1 passed" in printed[1]


def test_the_tour(tfrig):
    write_images(tfrig.folder / "photos")
    rows = "".join(f"{price},{3 * price + 5}\n" for price in range(50))
    (tfrig.folder / "sales.csv").write_text(f"price,revenue\n{rows}")
    for python, script, *arguments in TOUR:
        assert (python, script) == ("python", "run.py")
        if arguments == ["ui"]:
            ui = tfrig.start("ui", "--port=0")
            read_until(ui, "http://127.0.0.1")
            ui.send_signal(signal.SIGINT)
            ui.wait()
        else:
            tfrig(*arguments, *SHORTER.get(arguments[0], []))
    assert (tfrig.folder / "served" / "saved_model.pb").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]
