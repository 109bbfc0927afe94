"""The command that runs after a switch. What it last heard is kept on disk, so no crash makes it miss a change."""

import os
import signal
import subprocess
from contextlib import suppress

from msgspec.structs import replace

from composerkit.core.errors import Failure
from composerkit.worker.trees.folder import Folder
from composerkit.worker.trees.record import (
    READ_AT_START,
    TreeRecord,
    changed_parts,
    read_document,
    read_record,
    write_document,
)
from composerkit.worker.trees.system import locked

TIME_LIMIT = 600  # seconds
_STANDARD_ERROR = 2  # standard output is for results


class Hook:
    def __init__(self, command: str, folder: Folder) -> None:
        self._command, self._folder = command, folder
        self._heard = folder.private / "hook.json"
        # Not the folder's own lock: the command may restart an Airflow that first runs `pull`.
        self._lock = folder.private / "hook.lock"

    def start_from(self, record: TreeRecord | None) -> None:
        """A hook that is new to the folder hears of what changes from now on."""
        if not self._heard.exists():
            write_document(self._heard, record or TreeRecord())

    def packages_changed(self) -> None:
        """Also where the requirements are the same, as in a new container."""
        write_document(
            self._heard, replace(read_document(self._heard, TreeRecord) or TreeRecord(), packages="installed")
        )

    def catch_up(self) -> None:
        with locked(self._lock):
            heard, record = read_document(self._heard, TreeRecord) or TreeRecord(), read_record(self._folder.current)
            if record and replace(record, held=heard.held) != heard:
                self._run(heard, record)
                with self._folder.turn():
                    write_document(self._heard, record)

    def _run(self, heard: TreeRecord, record: TreeRecord) -> None:
        changed = {f"{part.upper()}_CHANGED": part in changed_parts(heard, record) for part in READ_AT_START}
        facts = {name: str(int(value)) for name, value in {**changed, "RESTART": any(changed.values())}.items()}
        facts |= {"VERSION": record.version, "CURRENT": str(self._folder.current)}
        environ = os.environ | {f"COMPOSERKIT_{name}": value for name, value in facts.items()}
        process = subprocess.Popen(
            self._command, shell=True, env=environ, stdin=subprocess.DEVNULL, stdout=_STANDARD_ERROR, process_group=0
        )
        try:
            problem = process.wait(TIME_LIMIT) and f"ended with status {process.returncode}"
        except subprocess.TimeoutExpired:
            problem = f"was stopped after {TIME_LIMIT} seconds"
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if problem:
            raise Failure(f"Version {record.version} is in place, but the hook {problem}. The next poll runs it again.")
