"""The way from any of a script's threads to the launcher."""

import os
import threading

from ...jobs.messages import Message, Notice, Send


class Channel:
    def __init__(self, send: Send) -> None:
        self._send, self._lock, self._pid = send, threading.RLock(), os.getpid()
        self._said: set[str] = set()

    @property
    def is_in_a_fork(self) -> bool:
        """A child that the script forks inherits every hook, and must not speak for the run."""
        return os.getpid() != self._pid

    def send(self, message: Message) -> None:
        if self.is_in_a_fork:
            return
        with self._lock:
            if isinstance(message, Notice):
                if message.text in self._said:
                    return
                self._said.add(message.text)
            self._send(message)

    def say(self, text: str) -> None:
        self.send(Notice(text))

    def warn(self, text: str) -> None:
        self.send(Notice(text, is_warning=True))
