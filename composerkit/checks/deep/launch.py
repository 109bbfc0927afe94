"""Lays a tree out as it will be in the bucket, and runs the child on it."""

import hashlib
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from composerkit.airflow.venvs.venv import require_posix
from composerkit.checks.dags.discovery import Files
from composerkit.checks.deep import child
from composerkit.checks.deep.kept import Result
from composerkit.checks.deep.records import Job
from composerkit.checks.deep.settings import sandbox
from composerkit.core.errors import Failure
from composerkit.core.progress import Progress

_PACKAGE = "composerkit_probe"
_LARGEST_COPY = 20_000_000
_MANY_FILES = 200
_STEP = "Importing DAG files"


class DoesNotStart(Exception):
    """Holds the last thing that Airflow said."""


class Child:
    """A running Airflow, which loads files until it is closed. Paths in the job and in a report are object names."""

    def __init__(self, python: Path, files: Files, job: Job) -> None:
        require_posix()
        self._scratch = scratch = Path(tempfile.mkdtemp(prefix="composerkit-")).resolve()
        self._root, home = scratch / "gcs", scratch / "home"
        home.mkdir()
        self._files = files
        shutil.copytree(Path(child.__file__).parent, scratch / _PACKAGE)
        environ = sandbox(python, self._root, home, job.settings)
        self._done, tell = os.pipe()
        with (scratch / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [python, "-m", _PACKAGE, str(tell)],
                cwd=scratch,
                env=environ,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[tell],
                start_new_session=True,
            )
        os.close(tell)
        try:
            lay_out(files, self._root)  # while Python starts; it looks there only once it has the job
        except BaseException:
            self.close()
            raise
        # Settings go by standard input: they may hold secrets, and be too long for a new process's environment.
        self._send(msgspec.to_builtins(replace(job, root=str(self._root), settings=job.settings | environ)))

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def update(self, files: Files) -> None:
        def state(tree: Files, name: str) -> object:
            return name in tree and (tree[name].content, tree[name].executable)

        changed = {name for name in {*files, *self._files} if state(files, name) != state(self._files, name)}
        for path in (self._root / name for name in changed if _is_plain(name)):
            # Python would take compiled code for current after an edit of the same size, in the same second.
            shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
            with suppress(OSError):
                path.unlink()
            with suppress(OSError):
                os.removedirs(path if path.is_dir() else path.parent)
        lay_out({name: file for name, file in files.items() if name in changed or name.endswith("/")}, self._root)
        self._files = files

    def load(
        self,
        expected: list[str],
        names: list[str] | None,
        skip: list[str],
        progress: Progress,
        meanwhile: Callable[[], object],
    ) -> Result:
        """The DAG files in `names`, or else all that Airflow finds, but those in `skip`."""
        (tally := self._scratch / "tally").write_bytes(b"")  # the child adds a byte for each file, and loads some twice
        (report := self._scratch / "report.json").unlink(missing_ok=True)
        began = tally.stat().st_mtime_ns
        self._send({"expected": expected, "names": names, "skip": skip})
        meanwhile()
        total = len(set(expected) - set(skip))
        while self.is_running:
            progress.count(_STEP, max(min(tally.stat().st_size, total - 1), 0), total)
            if select.select([self._done], [], [], 0.25)[0]:
                os.read(self._done, 1)
                break
        progress.count(_STEP, total, total)
        if not report.exists():
            lines = (self._scratch / "log").read_text(encoding="utf-8", errors="replace").strip().splitlines()
            raise DoesNotStart(lines[-1].replace(f"{self._root}/", "") if lines else "it ended without a message")
        found: Result = json.loads(report.read_text(encoding="utf-8").replace(json.dumps(f"{self._root}/")[1:-1], ""))
        if unseen := [each["inputs"] for each in found["files"] if not each["inputs"]["whole"]]:
            changed = self._changed_since(began)  # by a program that one of these started, say
            for inputs in unseen:
                inputs["wrote"] += changed
        return found

    def _changed_since(self, moment: int) -> list[str]:
        paths = (path for path in self._root.rglob("*") if "__pycache__" not in path.parts and not path.is_dir())
        times = {path.relative_to(self._root).as_posix(): path.lstat().st_mtime_ns for path in paths}
        gone = [name for name in self._files if _is_plain(name) and not os.path.lexists(self._root / name)]
        return [*gone, *(name for name, at in times.items() if at > moment or name not in self._files)]

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # also whatever a DAG file started
        with suppress(BrokenPipeError), self._process:
            os.close(self._done)
            if len(self._files) < _MANY_FILES:
                shutil.rmtree(self._scratch, ignore_errors=True)
            else:  # removing them can take as long as the check did, and nobody need wait for it
                subprocess.run(["/bin/sh", "-c", 'rm -rf "$0" >/dev/null 2>&1 &', self._scratch], check=False)

    def _send(self, message: object) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()


def _is_plain(name: str) -> bool:
    return not {"", ".", ".."} & set(name.removesuffix("/").split("/"))


def lay_out(files: Files, root: Path) -> None:
    (root / "dags").mkdir(parents=True, exist_ok=True)
    folders: set[str] = set()
    for name, file in files.items():
        if not _is_plain(name):
            continue
        path = root / name
        # In a bucket, a file and a folder can share a name. The project's own files come first, and win.
        with suppress(FileExistsError, NotADirectoryError, IsADirectoryError):
            if name.endswith("/"):
                path.mkdir(parents=True, exist_ok=True)
                continue
            if (folder := name.rpartition("/")[0]) not in folders:
                path.parent.mkdir(parents=True, exist_ok=True)
                folders.add(folder)
            if file.data is None and file.content.size > _LARGEST_COPY:
                path.symlink_to(file.path)
                continue
            path.write_bytes(data := file.read())
            # Its result would be kept under the hash of other bytes.
            if file.data is None and hashlib.sha256(data).hexdigest() != file.content.sha256:
                raise Failure(f"{file.relative} changed while this command ran. Run it again.")
            if file.executable:
                path.chmod(0o755)
