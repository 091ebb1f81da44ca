"""What only shows on a terminal, or in a pipe."""

import contextlib
import os
import pty
import subprocess
import sys

from tests.harness import MISSING_GPU, ROOT

ERASE_LINE = "\x1b[2K"


def test_a_warning_is_not_written_behind_the_progress_bar(tfrig):
    screen, terminal = pty.openpty()
    command = [sys.executable, ROOT / "run.py", f"device={MISSING_GPU}", "train.steps=10"]
    environment = {**os.environ, "TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
    shown = b""
    with subprocess.Popen(
        command, cwd=tfrig.folder, env=environment, stdout=terminal, stderr=terminal
    ):
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    lines = [line.rpartition(ERASE_LINE)[2] for line in shown.decode().split("\n")]
    warnings = [line for line in lines if "Warning" in line]
    assert "━" in shown.decode()
    assert len(warnings) == 2
    assert not any("━" in line for line in warnings)


def test_a_reader_that_leaves_costs_no_training_and_draws_no_traceback(tfrig):
    def unread(*arguments):
        reader, writer = os.pipe()
        os.close(reader)
        with os.fdopen(writer) as pipe:
            command = [sys.executable, ROOT / "run.py", *arguments]
            done = subprocess.run(command, cwd=tfrig.folder, stdout=pipe, stderr=subprocess.PIPE)
        return done.returncode, done.stderr

    assert unread("train.steps=10") == (0, b"")
    assert tfrig.latest.result["status"] == "finished"
    assert unread("--help") == (141, b"")
