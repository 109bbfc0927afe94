"""From the child's report to findings and DAG records."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from composerkit.checks.analysis.facts import read_facts
from composerkit.checks.analysis.imports import top_level_names
from composerkit.checks.dags.discovery import Files
from composerkit.checks.dags.inventory import declared_at, default_zone
from composerkit.checks.dags.rules.schedules import duplicate_id
from composerkit.checks.dags.rules.tasks import CLOCK_CALLS
from composerkit.checks.deep.child.credentials import SECRET
from composerkit.checks.deep.child.rehearsal.names import UNSET
from composerkit.checks.deep.faults import count_tasks, faults_of, task_findings
from composerkit.checks.deep.others import modules_of, shadow_findings
from composerkit.checks.deep.pools import LivePools, pool_faults
from composerkit.checks.deep.records import Description, Fault, ImportedDag, LoadedFile, LoadReport, Problem
from composerkit.checks.deep.references import is_supplied_by_a_trigger, reference_faults
from composerkit.checks.definitions.silence import entries_of
from composerkit.core.data.names import IMPORT_ROOTS
from composerkit.core.findings import Finding, Location, error, has_errors, in_order, warning
from composerkit.core.wording import counted, some
from composerkit.definitions.model import Environment
from composerkit.definitions.requirements.image import how_to_get_the_list, image_list
from composerkit.definitions.secrets import redactor_for
from composerkit.releases.formats.manifest import Dag

NO_START = "airflow-does-not-start"
_AIRFLOWS_OWN = r"airflow\.(?!providers\b)"  # the modules that no other package can bring

_LONGEST_TEXT = 500
_NO_CREDENTIALS = {"DefaultCredentialsError", "NoCredentialsError", "RefreshError", "TransportError"}
_NO_NETWORK = {"ConnectionError", "URLError", "gaierror", "ConnectError", "ConnectTimeout", "OperationalError"}
_WRONG_ANYWHERE = {"SyntaxError", "NameError", "ImportError"}  # whatever a secret or a file in data/ holds
_MOUNTED = r"[\"']/(etc|mnt|opt|run|secrets|srv|var(?!/folders))/"  # where images and volumes put files
_IN_THE_CODES_FOLDERS = r"'/home/airflow/gcs/((?:dags|plugins)/[^']+)'"
_READS_A_SETTING = {"AirflowNotFoundException": "AIRFLOW_CONN_", "AirflowConfigException": "AIRFLOW__"}
_ADVICE = {
    r"Variable .* (does not exist|not found)|VARIABLE_NOT_FOUND": (
        "Declare it under `variables:`, or under `stand_ins:` if it is kept elsewhere."
    ),
    r"conn_id .* isn't defined|CONNECTION_NOT_FOUND": "Declare it under `connections:` or `stand_ins:`.",
    r"^BdbQuit": "A `breakpoint()` just before this line stopped for a debugger. Remove it.",
}


class Neighbour(Struct, frozen=True):
    """Someone else's DAG in the same bucket."""

    file: str
    owner: str | None


class Coverage(Struct, frozen=True):
    files_checked: int = 0
    files_not_checked: int = 0
    dags: int = 0
    tasks_checked: int = 0
    tasks_not_checked: int = 0
    files_failed: int = 0  # among those checked. Their DAGs and tasks are unknown


class Probe(Struct, frozen=True, kw_only=True):
    findings: list[Finding]
    dags: dict[str, Dag] = {}  # as a release records them
    details: dict[str, ImportedDag] = {}  # timetable, zone and any preview, by DAG id
    descriptions: dict[str, Description] = {}  # by DAG id, if they were asked for
    failed: list[str] = []  # the files that Airflow could not load
    unchecked: list[str] = []  # the files that need something that only the real environment has
    stopped_by: dict[str, Finding] = {}  # for each file of those two kinds
    coverage: Coverage = Coverage()
    timing: str = ""  # the slowest files, in words

    @property
    def failure_to_start(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.rule == NO_START), None)


class Judge:
    def __init__(
        self,
        env: Environment,
        files: Files,
        settings: Mapping[str, str],
        theirs: Files,
        withheld: Collection[str],
        known_data: Collection[str],
    ) -> None:
        """Only problems in `files` count. `theirs` and the `withheld` settings were kept from Airflow.

        `known_data` holds the names under data/ that the bucket has answered for.
        """
        self._env, self._known_data = env, known_data
        self._image_is_unknown = env.follows_composer and not image_list(env).is_own
        self._redactor = redactor_for(env)
        self._files, self._theirs = files, theirs
        self._settings, self._withheld = settings, withheld

    def verdict(self, report: LoadReport, taken: Mapping[str, Neighbour], pools: LivePools | None) -> Probe:
        own = [_unless_made_up(loaded) for loaded in report.files if loaded.path in self._files]
        homes = {(dag.dag_id, loaded.path) for loaded in own for dag in loaded.dags}
        homes |= {(dag_id, theirs.file) for dag_id, theirs in taken.items()}
        borrowed = [finding for loaded in own for finding in self._borrowed(loaded, homes)]
        own = [replace(loaded, dags=[d for d in loaded.dags if not _home_of(d, loaded, homes)]) for loaded in own]
        problems = [(loaded.path, self._finding(loaded, p, report)) for loaded in own for p in loaded.problems]
        failed = {name for name, finding in problems if finding.severity == "error"}
        unchecked = sorted({name for name, _ in problems} - failed)
        faults = [(loaded.path, fault) for loaded in own for fault in faults_of(loaded)]
        faults = [
            (name, self._doubted(fault, name)) for name, fault in faults if not is_supplied_by_a_trigger(fault, own)
        ]
        their_dags = {dag_id: theirs.file for dag_id, theirs in taken.items()}
        faults += reference_faults(own, self._files, their_dags, self._theirs, default_zone(self._env))
        if pools:
            faults += pool_faults(own, self._files, self._env, pools)
        dags = {dag.dag_id: dag for loaded in own for dag in loaded.dags}
        return Probe(
            findings=in_order(
                [
                    *_once_for_each_cause(problems),
                    *self._plugin_findings(report),
                    *task_findings(faults, self._files, self._env, self._redactor),
                    *borrowed,
                    *shadow_findings(self._files, self._theirs),
                    *self._duplicates(own, taken),
                    *self._slow(own, report),
                ]
            ),
            dags={dag_id: dag for loaded in own for dag_id, dag in self._records(loaded)},
            details=dags,
            descriptions={dag_id: described for loaded in own for dag_id, described in loaded.descriptions()},
            failed=sorted(failed),
            unchecked=unchecked,
            stopped_by=dict(sorted(problems, key=lambda problem: problem[1].severity == "error")),
            coverage=Coverage(len(own) - len(unchecked), len(unchecked), len(dags), *count_tasks(own), len(failed)),
            timing=self._timing(own, report),
        )

    def _records(self, loaded: LoadedFile) -> Iterator[tuple[str, Dag]]:
        source = self._files[loaded.path].read()
        moves = bool(re.search(rf"\b(?:{CLOCK_CALLS})\b".encode(), source)) and any(
            finding.rule == "moving-start-date" for finding in read_facts(loaded.path, source).findings
        )
        return ((dag.dag_id, dag.record(loaded.path, start_moves=moves)) for dag in loaded.dags)

    def _at(self, name: str, line: int = 0) -> Location:
        return Location(self._files[name].relative, line)

    def _finding(self, loaded: LoadedFile, problem: Problem, report: LoadReport) -> Finding:
        text = " ".join(self._redactor.redact(problem.text.partition("[SQL:")[0]).split())[:_LONGEST_TEXT].rstrip(".")
        cause, kinds = f"{problem.kinds[0]}: {text}".rstrip(": "), set(problem.kinds)
        if problem.frame and problem.frame[0] in self._files:
            where = self._at(*problem.frame)
        elif kinds & {"Crash", "Timeout"}:
            where = self._at(loaded.path)
        else:
            named = re.search(r"(?i)\bDAG:? '?([\w.-]*\w)", text)
            where = declared_at(self._files, loaded.path, named[1] if named else "")
        if "AirflowDagCycleException" in kinds:
            return error("dag-cycle", f"{text}. Remove one of the dependencies around that task.", where)
        if "NotStorable" in kinds:
            return error("dag-not-stored", f"{text}.", where)
        if problem.kinds[0] in ("Timeout", "AirflowTaskTimeout"):
            message = f"Still loading after the import timeout of {report.limits.timeout:g} s. Move this into a task."
            return error("import-timeout", message, where)
        if "Crash" in kinds:
            return error("import-crash", f"Loading ended the process ({text}). Move this into a task.", where)
        # A value that could not be parsed may be the stand-in for a reference, which the message need not quote.
        read = [self._settings.get(name, "") for name in loaded.read or () if "ValueError" in kinds]
        needs = _only_in_the_environment(kinds, " ".join([text, *(value for value in read if UNSET in value)]))
        unread = [name for name in loaded.data if name not in self._known_data]
        if unread and not kinds & _WRONG_ANYWHERE:
            needs = f"the bucket's {unread[0]}, which could not be read or is too large"
        elif loaded.lacked and not kinds & _WRONG_ANYWHERE:
            needs = needs or loaded.lacked[-1]
        elif "OSError" in kinds and any(name.rstrip("/") in text for name in loaded.data):
            return error("import-error", f"{cause}. Neither the sources nor the bucket hold it.", where)
        elif "FileNotFoundError" in kinds and self._names_an_unshipped_file(text):
            return error("import-error", f"{cause}. No source ships it. Add it to the sources, or build it.", where)
        if needs := needs or self._kept_from_airflow(loaded, problem):
            return warning("import-not-checked", f"Loading needs {needs}, so the check stops here ({cause}).", where)
        if problem.clash:
            return error("import-error", f"{cause}. {self._clash_advice(*problem.clash)}", where)
        if doubt := self._doubt(problem.missing_module, loaded.path):
            return warning("import-not-checked", f"{cause}, so the check stops here. {doubt}", where)
        advice = "".join(f" {advice}" for pattern, advice in _ADVICE.items() if re.search(pattern, cause))
        in_dags = f"dags/{problem.missing_module}/", f"dags/{problem.missing_module}.py"
        if loaded.path.startswith("plugins/") and any(name.startswith(in_dags) for name in self._files):
            advice += " On Airflow 3 a plugin cannot import from dags/. Move what it needs under plugins/."
        elif re.match(_AIRFLOWS_OWN, problem.missing_module or ""):
            advice += " This Airflow has no such module. It may have moved to a provider, or have been removed."
        elif problem.missing_module or "ModuleNotFoundError" in kinds:
            advice += " Add its package to the requirements, or its folder to the sources."
        return error("import-error", f"{cause}.{advice}", where)

    def _names_an_unshipped_file(self, text: str) -> bool:
        """Composer's machines have nothing in these folders but what the bucket holds."""
        if not (self._env.follows_composer and (path := re.search(_IN_THE_CODES_FOLDERS, text))):
            return False
        return not any(name.startswith(posixpath.normpath(path[1])) for name in (*self._files, *self._theirs))

    def _clash_advice(self, module: str, taken: str, hidden: str) -> str:
        def named(place: str) -> str:
            if place in self._files:
                return self._files[place].relative
            if place.startswith(IMPORT_ROOTS):
                return place if place.endswith(".py") else f"{place}/"
            return "an installed package" if "site-packages" in place else "Python's own module"

        return f"Python takes `{module}` from {named(taken)}, which hides {named(hidden)}. Rename yours."

    def _doubt(self, missing: str | None, dag_file: str) -> str | None:
        """Why a module that is missing here may be there in the environment."""
        if missing == "airflow.composer" and self._env.follows_composer:
            return "Only Google's build of Airflow has that module, and this check uses the public one."
        if not (missing and may_be_preinstalled(missing, self._files)):
            return None
        if re.search(rf"sys\.path\.\w+\(.*{_MOUNTED}".encode(), self._files[dag_file].read()):
            return "It may be in the folder that this file adds to `sys.path`, which cannot be seen from here."
        if not self._image_is_unknown:
            return None
        return f"The image may have it, but its packages are not known. {how_to_get_the_list(self._env)}"

    def _doubted(self, fault: Fault, dag_file: str) -> Fault:
        doubt = self._doubt(fault.missing_module, dag_file)
        if fault.cause.startswith("macros.") and any(name.startswith("plugins/") for name in self._theirs):
            doubt = "It may come from another owner's plugin, and those are not loaded here."
        return replace(fault, severity="warning", message=f"{fault.message} {doubt}") if doubt else fault

    def _kept_from_airflow(self, loaded: LoadedFile, problem: Problem) -> str | None:
        if problem.missing_module and (name := modules_of(self._theirs).get(problem.missing_module)):
            return f"the bucket's {name}, which runs here only if your own code imports it"
        if "not registered" in problem.text and any(name.startswith("plugins/") for name in self._theirs):
            return "a plugin, and other owners' plugins are not loaded here"
        for kind, prefix in _READS_A_SETTING.items():
            read = [name for name in loaded.read or () if name.startswith(prefix) and name in self._withheld]
            if kind in problem.kinds and read:
                return f"another owner's {read[0]}, which is not applied here"
        return None

    def _plugin_findings(self, report: LoadReport) -> Iterator[Finding]:
        own = [name for name in self._files if name.startswith("plugins/") and name.endswith(".py")]
        for problem in (problem for loaded in report.plugins for problem in loaded.problems):
            if own and (name := problem.frame[0] if problem.frame else own[0]) in self._files:
                yield self._finding(replace(report.plugins[0], path=name, read=None), problem, report)

    def _duplicates(self, own: list[LoadedFile], taken: Mapping[str, Neighbour]) -> Iterator[Finding]:
        first: dict[str, str] = {}
        for name, dag_id in ((loaded.path, dag.dag_id) for loaded in own for dag in loaded.dags):
            if (other := first.setdefault(dag_id, name)) != name:
                yield duplicate_id(
                    dag_id, str(declared_at(self._files, other, dag_id)), declared_at(self._files, name, dag_id)
                )
            elif theirs := taken.get(dag_id):
                owner = f"deployed by {theirs.owner}" if theirs.owner else "which nobody owns and --prune removes"
                yield duplicate_id(
                    dag_id, f"the bucket's {theirs.file}, {owner}", declared_at(self._files, name, dag_id)
                )

    def _borrowed(self, loaded: LoadedFile, homes: set[tuple[str, str]]) -> Iterator[Finding]:
        for home in filter(None, {_home_of(dag, loaded, homes) for dag in loaded.dags}):
            message = (
                f"This imports the DAG file {home}, so Airflow finds that file's DAGs in both and builds them twice. "
                "Move what they share into a module with no DAG."
            )
            yield warning("imports-dag-file", message, self._at(loaded.path))

    def _slow(self, own: list[LoadedFile], report: LoadReport) -> Iterator[Finding]:
        limits = report.limits
        for loaded in own:
            if loaded.seconds > limits.slow and not loaded.problems:
                message = (
                    f"This file takes {loaded.seconds:.1f} s to load, of an import timeout of {limits.timeout:g} s. "
                    f"Airflow loads it every {limits.interval:g} s and before each task. "
                    "Move heavy imports and look-ups into tasks."
                )
                yield warning("slow-import", message, self._at(loaded.path))

    def _timing(self, own: list[LoadedFile], report: LoadReport) -> str:
        """Empty unless parsing comes near to what Airflow allows."""
        limits, slowest = report.limits, sorted(own, key=lambda loaded: -loaded.seconds)[:3]
        a_round = sum(loaded.seconds for loaded in own) / max(limits.processes, 1)
        if a_round <= limits.interval / 2:
            return ""
        listed = ", ".join(f"{self._files[loaded.path].relative} {loaded.seconds:.2f} s" for loaded in slowest)
        fits = "most of" if a_round <= limits.interval else "longer than"
        return (
            f"On this machine, parsing {counted(len(own), 'DAG file')} takes {a_round:.1f} s, which is {fits} "
            f"the {limits.interval:g} s after which Airflow parses them again. The slowest: {listed}."
        )


def may_be_preinstalled(module: str, files: Files) -> bool:
    return module.split(".")[0] not in top_level_names(files) and not re.match(_AIRFLOWS_OWN, module)


def nothing_checked(env: Environment, found: Probe) -> list[Finding]:
    """A run that loaded no DAG must not pass, unless the definition says that the project has none to load."""
    if found.dags or has_errors(found.findings) or ("nothing-checked", "") in entries_of(env):
        return []
    if found.unchecked:
        why = f"{counted(len(found.unchecked), 'file')} stopped at something that only the environment has"
    else:
        why = "Airflow finds none in the sources. If the project ships only shared code, list this rule under `silence`"
    return [error("nothing-checked", f"No DAG could be checked: {why}.", env.where("sources"))]


def _unless_made_up(loaded: LoadedFile) -> LoadedFile:
    """A DAG that is named after a placeholder will not exist, so a deploy must not wait for it."""
    made_up = re.compile(SECRET.replace("-", "."), re.IGNORECASE)
    if loaded.lacked and any(made_up.search(dag.dag_id) for dag in loaded.dags):
        return replace(loaded, dags=[], problems=[Problem(["Placeholder"], "a DAG's id is made from it", None)])
    return loaded


def _home_of(dag: ImportedDag, loaded: LoadedFile, homes: set[tuple[str, str]]) -> str | None:
    """Another DAG file, which the loaded one imports and so got this DAG from."""
    others = (name for name in loaded.modules if name != loaded.path)
    return next((name for name in others if (dag.dag_id, name) in homes), None)


def _only_in_the_environment(kinds: set[str], text: str) -> str | None:
    if unset := re.search(rf"{UNSET}(\w+)", text):
        return f"a value for {unset[1]}, which this check does not have"
    if kinds & _NO_CREDENTIALS:
        return "cloud credentials"
    if kinds & _NO_NETWORK:
        return "a database or the network"
    if "FileNotFoundError" in kinds and re.search(_MOUNTED, text):
        return "a file that the environment's machines may have"
    return "a path that only Composer has" if "OSError" in kinds and "/home/airflow" in text else None


def _once_for_each_cause(problems: list[tuple[str, Finding]]) -> Iterator[Finding]:
    """A shared module that fails takes many DAG files with it."""
    victims: dict[Finding, list[str]] = {}
    for name, finding in problems:
        victims.setdefault(finding, []).append(name)
    for finding, names in victims.items():
        if len(names) > 1 or not finding.location.file.endswith(names[0].rpartition("/")[2]):
            message = f"{finding.message} This stops {some(names)}."
            finding = replace(finding, message=message)
        yield finding
