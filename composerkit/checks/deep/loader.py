"""A tree's report, from kept results and from Airflow for the rest."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import TracebackType

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from composerkit.checks.dags.discovery import Files
from composerkit.checks.deep.kept import Kept, Result
from composerkit.checks.deep.launch import Child, DoesNotStart
from composerkit.checks.deep.records import Job, LoadReport
from composerkit.core.progress import Progress
from composerkit.core.redacting import Redactor
from composerkit.core.wording import counted

_MOST_WARM = 4  # each holds Airflow in memory


class _Warm(Struct, frozen=True):
    child: Child
    read: list[str]  # as it started, and by the libraries that it has imported
    digest: str


class Loader:
    """With `stay_warm`, Airflow waits for the next tree until the `with` block ends."""

    def __init__(self, *, stay_warm: bool = False) -> None:
        self._stay_warm = stay_warm
        self._warm: dict[str, _Warm] = {}
        self._chores: list[Callable[[], object]] = []
        self.not_kept = 0  # how many files the latest load has asked Airflow for

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, kind: object, problem: object, trace: TracebackType | None) -> None:
        while self._warm:
            self._warm.popitem()[1].child.close()

    @contextmanager
    def meanwhile(self, chore: Callable[[], object]) -> Iterator[None]:
        """Calls `chore` once: as soon as the block waits for Airflow, or else at its end."""
        self._chores = [chore]
        try:
            yield
            self._do_chores()
        finally:
            self._chores = []

    def _do_chores(self) -> None:
        while self._chores:
            self._chores.pop()()

    def load(self, python: Path, files: Files, job: Job, redactor: Redactor, progress: Progress) -> LoadReport:
        kept = Kept(python, files, job, redactor)
        start, names, results = kept.start(), kept.dag_files(), kept.results()
        place = repr((kept.key, job.settings, job.their_settings, job.theirs))
        if unchanged := len(results.keys() & set(job.expected)):
            progress.note(f"Unchanged since an earlier check: {unchanged:,} of {counted(len(job.expected), 'file')}")
        self.not_kept = len(job.expected) - unchanged
        warms_up = self._stay_warm and place not in self._warm
        if warms_up or start is None or names is None or not results.keys() >= set(names):
            one_by_one = replace(job, imports_ahead=False)
            try:
                report = self._ask(place, python, files, job, kept, list(results), progress)
            except DoesNotStart:  # or a library ended it
                report = self._ask(place, python, files, one_by_one, kept, list(results), progress)
            start, names, fresh = report["start"], report["names"], {each["path"]: each for each in report["files"]}
            if misled := _misled(fresh).keys() | {name for name, each in fresh.items() if each["in_doubt"]}:
                skip = [name for name in names if name not in misled]
                with closing(Child(python, files, one_by_one)) as child:
                    again = child.load(job.expected, names, skip, progress, self._do_chores)
                fresh |= {each["path"]: each for each in again["files"]}
            for each in fresh.values():  # Airflow tries dozens of options, in three spellings
                each["read"] = each["read"] and [name for name in each["read"] if _may_matter(name, job)]
            for name, written in (still_misled := _misled(fresh)).items():
                _stop_at_leftovers(fresh[name], written)
            kept.add(start, names, (fresh[name] for name in fresh.keys() - still_misled.keys()))
            results |= fresh
        loaded = [results[name] for name in names]
        reads = [each.get("read") for each in (start, *loaded)]
        read = None if None in reads else sorted({name for each in reads for name in each or ()})
        return msgspec.convert({**start, "files": loaded, "read": read}, LoadReport)

    def _ask(
        self, place: str, python: Path, files: Files, job: Job, kept: Kept, skip: list[str], progress: Progress
    ) -> Result:
        warm, inputs = self._warm.pop(place, None), kept.inputs
        if warm and not (warm.child.is_running and inputs.digest(warm.read) == warm.digest):
            warm.child.close()
            warm = None
        child = warm.child if warm else Child(python, files, replace(job, stays=self._stay_warm))
        try:
            child.update(files)
            report = child.load(job.expected, kept.dag_files(), skip, progress, self._do_chores)
            start, ahead = report["start"]["inputs"], report["ahead"]
            is_clean = not any(each["inputs"]["wrote"] for each in (report["start"], *report["files"]))
            if self._stay_warm and is_clean and start["whole"] and ahead["whole"]:
                read = start["read"] + ahead["read"]
                self._warm[place] = _Warm(child, read, inputs.digest(read))
        finally:
            if place not in self._warm:
                child.close()
        if len(self._warm) > _MOST_WARM:
            self._warm.pop(next(iter(self._warm))).child.close()
        return report


def _may_matter(variable: str, job: Job) -> bool:
    return not variable.startswith("AIRFLOW__") or variable in job.settings or variable in job.their_settings


def _misled(results: dict[str, Result]) -> dict[str, set[str]]:
    """The files that looked at what another one wrote, each with that. A worker that loads only them would lack it."""
    written = {name for result in results.values() for name in result["inputs"]["wrote"]}

    def seen_by(inputs: Result) -> set[str]:
        return {name for name in written.difference(inputs["wrote"]) if reads_of(name).intersection(inputs["read"])}

    def reads_of(name: str) -> set[str]:
        return {f"f{name}", f"l{name}", f"l{name.rpartition('/')[0]}", f"m{name.removesuffix('.py')}"}

    return {path: seen for path, result in results.items() if (seen := seen_by(result["inputs"]))}


def _stop_at_leftovers(result: Result, written: set[str]) -> None:
    """A second Airflow gets a new tree, but what a file wrote elsewhere on this machine is still there."""
    read = [name for name in sorted(written) if f"f{name}" in result["inputs"]["read"]]
    if not result["problems"] and (left := [name for name in read if name.startswith("/") and os.path.isfile(name)]):
        result["problems"] = [{"kinds": ["Leftover"], "text": "another DAG file wrote it as it loaded", "frame": None}]
        result["lacked"] = left[:1]
