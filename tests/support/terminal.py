"""A command on a real pseudo-terminal, as a person runs it."""

import os
import pty
import select
import signal
import termios
from contextlib import suppress

PATIENCE = 90


class Terminal:
    def __init__(self, project, *args, columns=0):
        """A terminal that gives no width gets no line breaks."""
        self._keyboard, other_end = pty.openpty()
        termios.tcsetwinsize(other_end, (0, columns))
        self._process = project.spawn(*args, stdin=other_end, stdout=other_end, stderr=other_end, process_group=0)
        os.close(other_end)
        self.screen, self._seen = "", 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        os.close(self._keyboard)

    def until(self, text):
        while text not in self.screen[self._seen :]:
            assert self._read(), f"The command ended without {text!r}:\n{self.screen}"
        self._seen = len(self.screen)
        return self

    def type(self, text):
        os.write(self._keyboard, text.encode())
        return self

    def interrupt(self):
        """As Ctrl-C does, which reaches the command's children too."""
        os.killpg(self._process.pid, signal.SIGINT)
        return self

    def exit_code(self):
        while self._read():
            pass
        assert "Traceback" not in self.screen, self.screen
        return self._process.wait(PATIENCE)

    def _read(self):
        assert select.select([self._keyboard], [], [], PATIENCE)[0], f"The command is stuck:\n{self.screen}"
        data = b""
        with suppress(OSError):  # Linux's way of saying that the other end has closed
            data = os.read(self._keyboard, 4096)
        self.screen += data.decode(errors="replace")
        return data
