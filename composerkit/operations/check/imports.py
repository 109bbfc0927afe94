"""Importing a tree under the Airflow that an environment names."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from composerkit.airflow.venvs.venv import Venv
from composerkit.checks.dags.discovery import Files, loaded_files
from composerkit.checks.dags.inventory import static_dags
from composerkit.checks.deep.kept import always_counts
from composerkit.checks.deep.launch import DoesNotStart
from composerkit.checks.deep.loader import Loader
from composerkit.checks.deep.others import importable
from composerkit.checks.deep.records import Job, LoadReport, PreviewRequest
from composerkit.checks.deep.settings import declared_settings, withheld_settings
from composerkit.checks.deep.verdict import NO_START, Judge, Neighbour, Probe, may_be_preinstalled
from composerkit.core.findings import error
from composerkit.core.progress import SILENT, Progress
from composerkit.core.wording import some
from composerkit.definitions import Environment
from composerkit.definitions.secrets import redactor_for
from composerkit.operations.check.data_files import DataFiles
from composerkit.operations.check.other_owners import Neighbours
from composerkit.operations.check.venv import recipe_for, target_for, venv_for
from composerkit.sources.model import Source

_MOST_ROUNDS = 4  # a file under data/ may name others


def probe(
    env: Environment,
    files: Files,
    progress: Progress = SILENT,
    *,
    beside: Neighbours | None = None,
    preview: PreviewRequest | None = None,
) -> Probe:
    """Imports any tree under the environment's Airflow, with its settings. `preview` asks for the next runs too."""
    return Prober(progress, tells_timing=False).probe(env, files, beside or Neighbours(), preview)


class Prober:
    """Remembers its runs. One stands for another if only variables that no file read are different."""

    def __init__(
        self, progress: Progress, *, tells_timing: bool = True, describe: bool = False, loader: Loader | None = None
    ) -> None:
        self._describe, self._loader = describe, loader or Loader()
        self.scanned: dict[tuple[Path, tuple[Source, ...]], Files] = {}  # what the caller has, by root and sources
        self._progress, self._tells_timing = progress, tells_timing
        self._runs: dict[object, list[tuple[dict[str, str], LoadReport]]] = {}

    def probe(
        self, env: Environment, files: Files, beside: Neighbours, preview: PreviewRequest | None = None, side: str = ""
    ) -> Probe:
        """In a comparison, `side` says where the files are from."""
        data, scanned = DataFiles(beside.store, files), self.scanned.get((env.root, env.sources))

        def with_data(venv: Venv) -> tuple[LoadReport, bool]:
            for round_number in range(1, _MOST_ROUNDS + 1):
                others = replace(beside, files=beside.files | data.files)
                report, is_new = self._report(venv, env, files, others, preview, side)
                asked = (name for loaded in (*report.plugins, *report.files) for name in loaded.data)
                if round_number == _MOST_ROUNDS or not data.fetch(asked):
                    break
            return report, is_new

        try:
            report, is_new = with_data(venv_for(env, self._progress, scanned=scanned))
            recipe = partial(recipe_for, env, scanned=scanned)
            if _misses_a_module(report, files) and recipe(image=True) != recipe():
                report, is_new = with_data(venv_for(env, self._progress, image=True, scanned=scanned))
        except DoesNotStart as problem:
            said = redactor_for(env).redact(str(problem))
            message = (
                f"{target_for(env)} does not start with these settings: {said.rstrip('.')}. "
                "Check the overrides, the requirements and any airflow_local_settings.py."
            )
            return Probe(findings=[error(NO_START, message, env.where("overrides"))])
        judge = Judge(
            env, files, declared_settings(env, beside.configs), beside.files, _withheld(env, beside), data.known
        )
        verdict = judge.verdict(report, _their_dags(env, files, beside), beside.pools)
        if is_new:
            if self._tells_timing and verdict.timing:
                self._progress.note(verdict.timing)
            if unrun := sorted(loaded_files({**beside.files, **files}, env) - files.keys()):
                self._progress.note(
                    f"Other files in the bucket are not run, unless this project imports them: {some(unrun)}. "
                    "A DAG id that they compute is checked for duplicates only if a deploy has recorded it."
                )
        return verdict

    def _report(
        self, venv: Venv, env: Environment, files: Files, beside: Neighbours, preview: PreviewRequest | None, side: str
    ) -> tuple[LoadReport, bool]:
        theirs = importable(files, beside.files)
        tree = {**files, **theirs}
        settings, withheld = declared_settings(env, beside.configs), _withheld(env, beside)
        options = frozenset((name, always_counts(name) and value) for name, value in settings.items())
        contents = frozenset((name, file.content.sha256) for name, file in tree.items())
        earlier = self._runs.setdefault(
            (venv.path, contents, frozenset(theirs), frozenset(withheld), options, preview), []
        )
        for used, report in earlier:
            if all(used.get(name) == settings.get(name) for name in (settings if report.read is None else report.read)):
                return report, False
        self._progress.note(f"Importing the DAGs of {side or env.name} under {target_for(env)}")
        expected = sorted(name for name in loaded_files(tree, env) if name.startswith("dags/") and name in files)
        given = {name: value for name, value in settings.items() if name not in withheld}
        job = Job(
            given,
            expected,
            sorted(theirs),
            withheld,
            preview,
            on_composer=env.follows_composer,
            describe=self._describe,
        )
        report = self._loader.load(venv.python, tree, job, redactor_for(env), self._progress)
        earlier.append((settings, report))
        return report, True


def _withheld(env: Environment, beside: Neighbours) -> dict[str, str]:
    return {} if beside.trusted else withheld_settings(env, beside.configs)


def _their_dags(env: Environment, files: Files, beside: Neighbours) -> dict[str, Neighbour]:
    """From the records of releases, and from the text of the files that those do not cover."""
    if not beside.files:
        return beside.dags
    tree = {**beside.files, **files}
    unrecorded = loaded_files(tree, env) - files.keys() - {dag.file for dag in beside.dags.values()}
    written = static_dags(tree, unrecorded, env)
    return {key: Neighbour(dag.file, beside.owners.get(dag.file)) for key, dag in written.items()} | beside.dags


def _misses_a_module(report: LoadReport, files: Files) -> bool:
    """One that the image may have. A small environment is tried first, since the whole image is a large download."""
    missing = [
        problem.missing_module or ""  # a library that raises the error itself may name none
        for loaded in (*report.plugins, *(loaded for loaded in report.files if loaded.path in files))
        for problem in loaded.problems
        if problem.missing_module or "ModuleNotFoundError" in problem.kinds
    ]
    faults = (fault for loaded in report.files if loaded.path in files for fault in loaded.rehearsal.faults)
    missing += [fault.missing_module for fault in faults if fault.missing_module]
    return any(may_be_preinstalled(module, files) for module in missing)
