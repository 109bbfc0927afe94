"""Running git, and finding the repository that a folder lies in."""

import os
import subprocess
from collections.abc import Collection
from io import BufferedReader
from pathlib import Path
from typing import cast

from composerkit.core.errors import Failure

# Set by a git hook, for the project's own repository. They would mislead git in any other.
HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
# English for the one message that is matched, no lock that a user's own git could run into, and answers at once.
_SETTINGS = {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_FLUSH": "1", "GIT_LITERAL_PATHSPECS": "0"}


def git_root(folder: Path) -> Path | None:
    """Asked of the disk, so that a repository which git refuses to read is never taken for none."""
    folder = folder.resolve()
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)


def in_repository(folder: Path) -> bool:
    return "GIT_DIR" in os.environ or git_root(folder) is not None


def repository_prefix(folder: Path) -> str:
    """The folder's path in its repository with a final slash, or nothing at the top and outside git."""
    folder = folder.resolve()
    return "".join(f"{part}/" for part in folder.relative_to(git_root(folder) or folder).parts)


class Git:
    """A git command that starts at once, so that several can run side by side. `unset` names variables to hide."""

    def __init__(self, folder: Path | str, *args: str, given: str = "", unset: Collection[str] = ()) -> None:
        environ = {name: value for name, value in os.environ.items() if name not in unset} | _SETTINGS
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                ["git", *args], cwd=folder, env=environ, stdin=pipe, stdout=pipe, stderr=pipe
            )
        except FileNotFoundError:
            raise Failure(
                "This project is in git, so its ignore rules and the commit guards need the `git` program. Install it."
            ) from None
        self._given, self._output, self.complaint = given, b"", ""

    def status(self) -> int:
        """Waits for the command to end."""
        if self._process.returncode is None:
            self._output, complaint = self._process.communicate(self._given.encode())
            self.complaint = complaint.decode(errors="replace")
        return self._process.returncode

    def data(self, *accepted: int) -> bytes:
        if self.status() not in (accepted or (0,)):
            raise self.failure()
        return self._output

    def output(self, *accepted: int) -> str:
        return self.data(*accepted).decode(errors="replace")

    def ask(self, question: str, fields: int) -> list[bytes]:
        """One answer from a command that runs on with `--stdin -z`."""
        assert self._process.stdin
        os.write(self._process.stdin.fileno(), os.fsencode(f"{question}\0"))
        answer = b""
        while answer.count(b"\0") < fields:
            if not (more := cast(BufferedReader, self._process.stdout).read1()):
                raise self.failure()
            answer += more
        return answer.split(b"\0")[:fields]

    def failure(self) -> Failure:
        self.status()
        return Failure(
            "git cannot read this project, so it is not known which files it ignores, and the commit guards "
            f"cannot run:\n{self.complaint.strip()}"
        )
