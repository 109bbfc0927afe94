"""What is asked of the child process, and what it answers."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from composerkit.checks.dags.inventory import MANUAL, schedule_text, start_text
from composerkit.core.findings import Severity
from composerkit.releases.formats.manifest import Dag


class PreviewRequest(Struct, frozen=True):
    after: datetime
    count: int = 3
    paused_since: datetime | None = None
    until: datetime | None = None  # asks for the `period` that ends then


class Job(Struct, frozen=True):
    settings: dict[str, str]
    expected: list[str]  # the DAG files, by our own reading of the tree
    theirs: list[str]  # files that run only if the project's code imports them
    their_settings: dict[str, str]  # variables that only code in the tree can read
    preview: PreviewRequest | None
    on_composer: bool = False
    imports_ahead: bool = True  # libraries are imported once, and not in each fork
    stays: bool = False  # for further trees
    root: str = ""
    describe: bool = False  # for a diff. The files then see a fixed clock


class PreviewedRun(Struct, frozen=True):
    at: datetime
    interval_start: datetime | None
    interval_end: datetime | None


class Period(Struct, frozen=True):
    starts: list[datetime] = []  # of its runs
    is_whole: bool = True  # else there are more
    is_regular: bool = False  # the cron expression or the timedelta alone says when those are


class Preview(Struct, frozen=True):
    runs: list[PreviewedRun] = []
    first: PreviewedRun | None = None  # in an environment with no history; if its time has passed, it starts at once
    missed: int = 0  # since `paused_since`, if the DAG catches up
    missed_more: bool = False  # than were counted
    last_missed: list[PreviewedRun] = []
    near_clock_changes: list[PreviewedRun] = []
    period: Period = Period()


class ImportedDag(Struct, frozen=True):
    dag_id: str
    timetable: str  # its class
    summary: str
    seconds: float | None  # between runs, if that is fixed
    start: datetime | None
    start_zone: str
    zone: str  # of the schedule
    catchup: bool
    preview: Preview = Preview()

    @property
    def schedule(self) -> str:
        if self.timetable == "NullTimetable":
            return MANUAL
        if self.timetable in ("DatasetTriggeredTimetable", "AssetTriggeredTimetable"):
            return "on assets"  # the same under both names, so that an upgrade is no change
        return schedule_text(timedelta(seconds=self.seconds) if self.seconds else self.summary)

    def record(self, file: str, *, start_moves: bool) -> Dag:
        start = self.start if self.start and not (start_moves or self.start.microsecond) else None
        return Dag(file, self.schedule, start_text(start, self.start_zone) if start else None, self.catchup)


class Problem(Struct, frozen=True):
    kinds: list[str]  # the exception's class and its bases, or Crash or Timeout
    text: str
    frame: tuple[str, int] | None  # the innermost one in the tree
    missing_module: str | None = None  # the name that a ModuleNotFoundError carries
    clash: tuple[str, str, str] | None = None  # see `child/clashes.py`


class Fault(Struct, frozen=True):
    """See `child/rehearsal/subject.py`."""

    rule: str
    severity: Severity
    message: str
    place: tuple[str, int]
    dag: str
    task: str | None
    cause: str = ""
    missing_module: str | None = None
    missing_param: str | None = None


class Unchecked(Struct, frozen=True):
    dag: str
    task: str | None  # None stands for all of them
    place: tuple[str, int]
    reason: str


class PoolUse(Struct, frozen=True):
    """None where a mapped task leaves it to the run."""

    pool: str | None
    pool_slots: int | None


class Outline(Struct, frozen=True):
    tasks: dict[str, PoolUse]  # by task id
    groups: list[str]
    dates_shifted: bool  # a run's logical date lies an interval before the time in its cron expression


class Reference(Struct, frozen=True):
    """A task names a DAG, and perhaps some of what that holds."""

    dag: str
    task: str
    place: tuple[str, int]
    verb: str
    to_dag: str
    to_tasks: list[str]
    to_groups: list[str]
    delta: float | None  # a sensor waits for the run this many seconds before its own
    conf: list[str] | None = []  # the keys that a trigger hands over; None if only a run knows


class Part(Struct, frozen=True):
    """A task, or a DAG apart from its tasks. See `child/rehearsal/description/`."""

    described: bool = False
    operator: str = ""
    upstream: list[str] = []
    arguments: dict[str, str] = {}
    templates: dict[str, str] = {}  # rendered
    written: dict[str, str] = {}  # of each field, the conditions and the expressions on dates
    code: dict[str, str] = {}  # keys of the DAG's `sources`, by function
    shape: list[str] = []  # digests of that code, which a refactoring leaves as they are
    gaps: list[str] = []  # why a template could not be rendered
    given: list[str] = []  # the arguments that the project's code passed, or left to `default_args`


class Description(Struct, frozen=True):
    """Its values may hold secrets."""

    own: Part = Part()
    tasks: dict[str, Part] = {}
    sources: dict[str, str] = {}
    run: PreviewedRun | None = None  # the one that is rendered, if the DAG runs by the clock
    today: str | None = None  # the date, if its file asked for the time
    read: list[str] = []  # as its file loaded; a folder that it listed ends in a slash
    file: str = ""  # object name
    references: list[Reference] = []


class Notes(Struct, frozen=True):
    """What the aspects hand over to be judged across files."""

    outlines: dict[str, Outline] = {}  # by DAG id
    references: list[Reference] = []
    descriptions: dict[str, Description] = {}  # by DAG id


class Rehearsal(Struct, frozen=True):
    tasks: dict[str, int] = {}  # how many, by DAG id
    faults: list[Fault] = []
    unchecked: list[Unchecked] = []
    notes: Notes = Notes()


class Reads(Struct, frozen=True):
    read: list[str] = []  # see `kept.py`


class LoadedFile(Struct, frozen=True):
    path: str  # object name
    problems: list[Problem]
    dags: list[ImportedDag] = []
    seconds: float = 0
    read: list[str] | None = None  # as in LoadReport
    modules: list[str] = []  # of the tree, that loading it ran
    data: list[str] = []  # what it asked for under data/; see `child/bucket_mount.py`
    lacked: list[str] = []  # see `child/credentials.py`
    rehearsal: Rehearsal = Rehearsal()
    inputs: Reads = Reads()

    def descriptions(self) -> Iterator[tuple[str, Description]]:
        notes = self.rehearsal.notes
        paths = (each[1:] + ("/" if each[0] == "l" else "") for each in self.inputs.read if each[0] in "fl")
        read = sorted({self.path, *self.modules, *paths})
        for dag in self.dags:
            if found := notes.descriptions.get(dag.dag_id):
                own = replace(found.own, arguments={"schedule": dag.schedule, **found.own.arguments})
                references = [each for each in notes.references if each.dag == dag.dag_id]
                yield dag.dag_id, replace(found, own=own, read=read, file=self.path, references=references)


class Limits(Struct, frozen=True):
    timeout: float
    slow: float
    interval: float
    processes: float


class LoadReport(Struct, frozen=True):
    limits: Limits
    plugins: list[LoadedFile]
    files: list[LoadedFile]
    read: list[str] | None  # the environment variables that the tree's code read; None if it may be any
