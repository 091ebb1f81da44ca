"""The README's commands run, and the manual's links lead somewhere."""

import re
import shlex
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.harness import ROOT, read_until, write_images

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MAKE, WAYS_IN, TOUR = (
    list(filter(None, (shlex.split(line, comments=True) for line in block.splitlines())))
    for block in re.findall(r"```sh\n(.*?)```", PAGES[0].read_text(encoding="utf-8"), re.DOTALL)
)


def make(target, *arguments, cwd=ROOT):
    """In the environment that is there already."""
    command = ["make", f"--file={ROOT / 'Makefile'}", "--assume-old=env", f"BIN={sys.prefix}/bin"]
    options = f"ARGS={shlex.join(arguments)}"
    return subprocess.check_output([*command, target, options], cwd=cwd, text=True)


@pytest.mark.slow
def test_make_run(tfrig):
    assert ["make", "run"] in MAKE
    (tfrig.folder / "run.py").symlink_to(ROOT / "run.py")
    assert "finished after 100,000 steps" in make("run", cwd=tfrig.folder)


@pytest.mark.slow
def test_the_test_targets_share_out_the_whole_suite():
    def collected(target, *arguments):
        listing = make(target, "--collect-only", "--quiet", *arguments)
        return [line for line in listing.splitlines() if line.startswith("tests/")]

    assert ["make", "test"] in MAKE
    targets = re.findall(r"^make (test\S*)", (ROOT / ".ci/run").read_text(), re.MULTILINE)
    in_ci = [test for target in targets for test in collected(target)]
    assert len(in_ci) > 800
    assert sorted(in_ci) == sorted(collected("test", "-m", ""))


@pytest.mark.slow
@pytest.mark.timeout(1800)  # it trains three networks at their full size
def test_the_tour(tfrig):
    import keras

    write_images(tfrig.folder / "photos")
    rows = "".join(f"{price},{3 * price + 5}\n" for price in range(50))
    (tfrig.folder / "sales.csv").write_text(f"price,revenue\n{rows}")
    (tfrig.folder / "examples").symlink_to(ROOT / "examples")
    np.savez(tfrig.folder / "data.npz", x=np.eye(50), y=np.arange(50.0))
    model = keras.Sequential([keras.Input((50,)), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    model.save(tfrig.folder / "model.keras")
    for python, script, *arguments in [*WAYS_IN, *TOUR]:
        assert (python, script) == ("python", "run.py")
        if arguments == ["ui"]:
            ui = tfrig.start("ui", "--port=0")
            read_until(ui, "http://127.0.0.1")
            ui.send_signal(signal.SIGINT)
            ui.wait()
        else:
            tfrig(*arguments)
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
