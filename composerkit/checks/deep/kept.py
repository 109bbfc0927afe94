"""Keeps a file's result for as long as nothing that it read has changed.

A read is a letter and a name: `f` a file or folder, there or not; `l` a folder's listing; `m` a module that was looked
for in a folder; `v` a variable; `n` the names of all variables; `d` the date. What Airflow and the plugins read as they
start counts for every file.
"""

import base64
import hashlib
import json
import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from composerkit.checks.dags.discovery import Files
from composerkit.checks.deep.records import Job
from composerkit.core.data.cache import keep, recall
from composerkit.core.data.names import folded, folders_above
from composerkit.core.redacting import Redactor

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

Result = dict[str, Any]  # as the child wrote it

_MOST_VERSIONS = 4  # of a file's result, for several environments or branches
_MOST_STARTS = 32
_PACKAGE_DATA = re.compile(r"\.(dist-info|egg-info|egg)(/|$)", re.IGNORECASE)


class Inputs:
    """What each read would find in this tree."""

    def __init__(self, files: Files, job: Job, redactor: Redactor) -> None:
        self._variables, self._redactor = job.settings | job.their_settings, redactor
        self._found: dict[str, str] = {}
        self._today = _today()
        theirs = set(job.theirs)
        self.contents = {name: f"{f.content.sha256} {f.executable} {name in theirs}" for name, f in files.items()}
        # By folded names, since a Mac's disk takes several spellings for one file.
        self._states: dict[str, set[str]] = {"fdags": {"dags/"}, "l": {"dags/"}}
        for name, content in self.contents.items():
            if not name.endswith("/"):
                self._states.setdefault(f"f{folded(name)}", set()).add(f"{name} {content}")
                self._enter(name, name)
        for folder in {folder for name in self.contents for folder in folders_above(name)}:
            self._states.setdefault(f"f{folded(folder)}", set()).add(f"{folder}/")
            self._enter(folder, f"{folder}/")

    def _enter(self, name: str, shown: str) -> None:
        folder, slash, last = folded(name).rpartition("/")
        self._states.setdefault(f"l{folder}", set()).add(shown)
        self._states.setdefault(f"m{folder}{slash}{last.partition('.')[0]}", set()).add(shown)

    def digest(self, reads: Iterable[str], purpose: str = "") -> str:
        return _digest([purpose, *map(self._state, reads)])

    def is_secret(self, read: str) -> bool:
        value = self._variables.get(read[1:], "") if read.startswith("v") else ""
        return bool(value) and self._redactor.redact(value) != value

    def _state(self, read: str) -> str:
        if read not in self._found:
            if read == "n":
                state: object = sorted(self._variables)
            elif read == "d":
                state = self._today
            elif self.is_secret(read):
                state = _sealed(self._variables[read[1:]])
            elif read.startswith("v"):
                state = self._variables.get(read[1:])
            else:
                state = sorted(self._states.get(folded(read), ()))
            self._found[read] = f"{read!a} {state!a}"
        return self._found[read]


class Kept:
    """The results for one Airflow with one set of options."""

    def __init__(self, python: Path, files: Files, job: Job, redactor: Redactor) -> None:
        self._redactor, self._is_wanted = redactor, job.preview is None  # a preview starts from now
        self.inputs = inputs = Inputs(files, job, redactor)
        venv = python.parents[1]
        packages = sorted(path.name for path in venv.glob("lib/*/site-packages/*") if path.name != "__pycache__")
        names = sorted(name for name in job.settings | job.their_settings if not name.startswith("AIRFLOW_VAR_"))
        self.key = _digest(
            [
                [venv.name, os.path.realpath(python), packages, os.environ.get("LANG"), os.environ.get("LC_ALL")],
                [names, sorted(job.their_settings)],
                inputs.digest(f"v{name}" for name in names if always_counts(name)),
                [item for item in sorted(inputs.contents.items()) if _PACKAGE_DATA.search(item[0])],
                msgspec.to_builtins(replace(job, settings={}, their_settings={}, expected=[], theirs=[])),
            ]
        )
        found_by = {n: c for n, c in inputs.contents.items() if n.endswith((".py", ".zip", ".airflowignore"))}
        if not any("MIGHT_CONTAIN_DAG_CALLABLE" in name for name in names):
            # Safe mode asks only for a few words, which each of these has.
            found_by |= {name: "has the words" for name in job.expected if name.endswith(".py")}
        self._tree = _digest([sorted(files), sorted(found_by.items())])
        self._store: dict[str, Any] = recall(self.key) or {"starts": {}, "lists": {}, "files": {}}
        starts = self._store["starts"]
        self._starts = [digest for digest, start in starts.items() if inputs.digest(start["inputs"]["read"]) == digest]

    def start(self) -> Result | None:
        """The limits, and how the plugins loaded."""
        return self._store["starts"][self._starts[-1]] if self._starts else None

    def dag_files(self) -> list[str] | None:
        """As Airflow's own walk found them."""
        return self._store["lists"].get(self._tree) if self._starts else None

    def results(self) -> dict[str, Result]:
        return {
            name: self._opened(start, reads, result)
            for name, versions in self._store["files"].items()
            for start, reads, digest, result in versions
            if start in self._starts and self.inputs.digest(reads) == digest
        }

    def add(self, start: Result, dag_files: list[str], results: Iterable[Result]) -> None:
        if not (self._is_wanted and _is_whole(start) and not self._shows_a_secret(start)):
            return
        store, digest = self._store, self.inputs.digest(start["inputs"]["read"])
        store["starts"] = _with_newest(store["starts"], digest, start, _MOST_STARTS)
        store["lists"] = _with_newest(store["lists"], self._tree, dag_files, _MOST_VERSIONS)
        files = store["files"] = {name: store["files"].get(name, []) for name in dag_files}
        start_is_secret = any(map(self.inputs.is_secret, start["inputs"]["read"]))
        for result in results:
            reads = result["inputs"]["read"]
            # These may be this machine's doing, or this moment's.
            is_timeout = any("AirflowTaskTimeout" in problem["kinds"] for problem in result["problems"])
            by_chance = is_timeout or result["by_chance"] or ("d" in reads and result["problems"])
            if _is_whole(result) and not by_chance and not self._shows_a_secret(reads):
                # A secret that was read may be in the result in any disguise.
                is_secret = any(map(self.inputs.is_secret, reads)) or start_is_secret or self._shows_a_secret(result)
                stored = self._cipher(digest, reads).encrypt(json.dumps(result).encode()) if is_secret else result
                version = digest, reads, self.inputs.digest(reads), stored
                files[result["path"]] = [*files[result["path"]], version][-_MOST_VERSIONS:]
        keep(self.key, store)

    def _shows_a_secret(self, value: object) -> bool:
        return self._redactor.redact(text := json.dumps(value)) != text

    def _opened(self, start: str, reads: list[str], stored: Result | bytes) -> Result:
        return json.loads(self._cipher(start, reads).decrypt(stored)) if isinstance(stored, bytes) else stored

    def _cipher(self, start: str, reads: list[str]) -> "Fernet":
        """Its key is made of all that the result was made from, so only one who has the secrets can read it."""
        from cryptography.fernet import Fernet

        key = self.inputs.digest([*self._store["starts"][start]["inputs"]["read"], *reads], purpose=self.key)
        return Fernet(base64.urlsafe_b64encode(key.encode()))


def always_counts(variable: str) -> bool:
    """Whether its value bears on every load, although no read of it is seen."""
    return variable.startswith("AIRFLOW__") or variable == "TZ"


def _is_whole(result: Result) -> bool:
    return result["inputs"]["whole"] and not result["inputs"]["wrote"]


def _today() -> str:
    return datetime.now(UTC).date().isoformat()


def _with_newest(entries: dict[str, Any], key: str, value: object, most: int) -> dict[str, Any]:
    return dict([*(item for item in entries.items() if item[0] != key), (key, value)][-most:])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


@cache
def _sealed(secret: str) -> str:
    """Slow, so that a digest is no quick way to try passwords."""
    return hashlib.pbkdf2_hmac("sha256", secret.encode(errors="surrogatepass"), b"composerkit", 100_000).hex()
