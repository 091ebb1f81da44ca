"""The processes that a script starts. Nothing in them can be seen, and none may outlive it."""

import contextlib
import multiprocessing.process
import os
import subprocess

import psutil

from ..channel import Channel
from ..user_code import callers, is_a_librarys, is_the_users, users_line
from ..wrapping import before
from .seen import Seen

_PATIENCE_SECONDS = 2


def watch_children(seen: Seen, channel: Channel) -> None:
    def started(*_: object, **__: object) -> None:
        if not channel.is_in_a_fork:
            line = users_line(callers()) or "The script"
            seen.miss(f"{line} started another process. What that ran is not in the report.")

    def started_a_command(*_: object, **__: object) -> None:
        """Libraries run git, uname and the like."""
        outside = (x for x, _ in callers() if is_the_users(x) or is_a_librarys(x))
        if is_the_users(next(outside, "")):
            started()

    os.register_at_fork(after_in_parent=started)
    before(multiprocessing.process.BaseProcess, "start", started)
    before(subprocess.Popen, "__init__", started_a_command)
    before(os, "system", started_a_command)


def end_children() -> None:
    """Also those that have left the process group, which the launcher ends."""
    children = psutil.Process().children(recursive=True)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for child in children:
            with contextlib.suppress(psutil.Error):
                end(child)
        _, children = psutil.wait_procs(children, _PATIENCE_SECONDS)
