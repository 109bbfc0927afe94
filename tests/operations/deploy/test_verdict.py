"""What one look at Airflow says about a release, case by case."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import asdict, replace

from composerkit.airflow.rest.parsing import ParseSnapshot
from composerkit.airflow.rest.records import ImportFailure, dag_from
from composerkit.core.guards import Waivers
from composerkit.operations.deploy.verdict import Evidence, Expectation, judge
from composerkit.releases.formats.manifest import Dag

ARRIVAL = datetime(2026, 1, 1, tzinfo=UTC)
EARLY, LATE = ARRIVAL - timedelta(seconds=1), ARRIVAL + timedelta(seconds=1)
OURS, THEIRS = "dags/a.py", "dags/theirs.py"


def dag(dag_id="a", parsed=LATE, file=OURS, bundle=None):
    return dag_from({"dag_id": dag_id, "fileloc": file, "last_parsed_time": str(parsed), "bundle_version": bundle})


def error(time=LATE, file=OURS, cause="KeyError: 1"):
    return ImportFailure(file=file, message=f"Traceback\n{cause}\nSome advice", time=time)


def shows(*records, time=LATE):
    errors = {one.file: one for one in records if isinstance(one, ImportFailure)}
    return ParseSnapshot({one.dag_id: one for one in records if not isinstance(one, ImportFailure)}, errors, time)


def seen(*records, time=LATE, **known):
    return Evidence(
        bundled={"4-0123456789ab": 4, "5-0123456789ab": 5}, seen=shows(*records, time=time), arrival=ARRIVAL, **known
    )


# A module has changed, in a release whose one DAG was live and sound.
RELEASE = Expectation(
    release=5,
    files=frozenset({OURS, "dags/lib.py"}),
    changed=frozenset(),
    affects_all=True,
    dags={"a": Dag(file=OURS)},
    dropped=frozenset(),
    before=shows(dag(parsed=EARLY)),
    caught_up=True,
    accepted=frozenset(),
    imported=False,
    waivers=Waivers(),
)
CHANGED = {"changed": {OURS}}
ALONE = CHANGED | {"affects_all": False}
UNASKED = {"before": None}
FAILED = {"before": shows(error(EARLY))}
ACCEPTED = FAILED | {"accepted": {OURS}}
HAD_TWO = {"before": shows(dag(), dag("b"))}
GENERATED = {"dags": RELEASE.dags | {"b": Dag(file=OURS, generated=True)}}
LIBRARY = {"dags": {}, "before": shows()}


def waived(flag):
    return {"waivers": Waivers(flags=frozenset({flag}))}


CASES = {
    "parsed after the copy": ({}, seen(dag()), "parsed"),
    "parsed before the copy": ({}, seen(dag(parsed=EARLY)), "pending"),
    "parsed at that very moment": ({}, seen(dag(parsed=ARRIVAL)), "pending"),
    "parsed late, from the old code": (CHANGED, seen(dag(), old_code={OURS}), "pending"),
    "parsed late, from an older bundle": ({}, seen(dag(bundle="4-0123456789ab")), "pending"),
    "parsed from this bundle": ({}, seen(dag(bundle="5-0123456789ab")), "parsed"),
    "new code that stands alone": (ALONE, seen(dag(parsed=EARLY), new_code={OURS}), "parsed"),
    "new code beside a changed module": (CHANGED, seen(dag(parsed=EARLY), new_code={OURS}), "pending"),
    "error after the copy": ({}, seen(error()), "broken failing"),
    "error before the copy": ({}, seen(error(EARLY)), "pending failing"),
    "error with no time": ({}, seen(error(None)), "pending failing"),
    "error, and nobody looked before": (UNASKED, seen(error()), "doubtful failing"),
    "old error": (FAILED, seen(error()), "doubtful failing"),
    "old error, waived": (FAILED | waived("--allow-old-errors"), seen(error()), "warnings failing"),
    "new error, waived": (waived("--allow-old-errors"), seen(error()), "broken failing"),
    "accepted error": (ACCEPTED, seen(error(EARLY)), "warnings failing"),
    "accepted error in a changed file": (ACCEPTED | CHANGED, seen(error()), "doubtful failing"),
    "another error in a changed file": (ACCEPTED | CHANGED, seen(error(cause="NameError: x")), "broken failing"),
    "their error after a shared change": ({}, seen(dag(), error(file=THEIRS)), "broken parsed"),
    "their early error": ({}, seen(dag(), error(EARLY, THEIRS)), "pending parsed"),
    "their error after an unrelated change": (ALONE, seen(dag(), error(file=THEIRS)), "warnings parsed"),
    "their early error, unrelated": (ALONE, seen(dag(), error(EARLY, THEIRS)), "parsed"),
    "their old error": ({"before": shows(error(file=THEIRS))}, seen(dag(), error(file=THEIRS)), "parsed"),
    "their error, and nobody looked before": (UNASKED, seen(dag(), error(file=THEIRS)), "parsed"),
    "their error, just deployed": ({}, seen(dag(), error(file=THEIRS), excused={THEIRS}), "parsed"),
    "gone after the copy": ({}, seen(), "broken"),
    "gone before the copy": ({}, seen(time=EARLY), "pending"),
    "gone, waived": (waived("--allow-vanished"), seen(), "warnings"),
    "a new file that is not found yet": ({"before": shows()}, seen(), "pending"),
    "moved to another file": (HAD_TWO, seen(dag(), dag("b", file=THEIRS)), "parsed"),
    "left active by a parse that lacked it": (HAD_TWO, seen(dag(), dag("b", EARLY)), "broken parsed"),
    "removed on purpose": (HAD_TWO | {"dropped": {"b"}}, seen(dag()), "parsed"),
    "unrecorded, gone from a changed file": (HAD_TWO | CHANGED, seen(dag()), "warnings parsed"),
    "unrecorded, gone while Airflow lagged": (HAD_TWO | {"caught_up": False}, seen(dag()), "warnings parsed"),
    "generated, never live": (GENERATED, seen(dag()), "warnings parsed"),
    "generated, gone": (GENERATED | HAD_TWO, seen(dag()), "broken parsed"),
    "generated, gone from a changed file": (GENERATED | HAD_TWO | CHANGED, seen(dag()), "warnings parsed"),
    "the same, but it was imported": (GENERATED | HAD_TWO | CHANGED | {"imported": True}, seen(dag()), "broken parsed"),
    "missing, and nobody looked before": (UNASKED, seen(dag("b")), "doubtful parsed"),
    "a library whose users are parsed": (LIBRARY, seen(dag("t", file=THEIRS)), "parsed"),
    "a library whose users are not": (LIBRARY, seen(dag("t", EARLY, THEIRS)), "pending parsed"),
    "a library whose users hold an older release": (
        LIBRARY,
        seen(dag("t", file=THEIRS, bundle="4-0123456789ab")),
        "pending parsed",
    ),
    "a library in an empty Airflow, early": (LIBRARY, seen(time=EARLY), "pending"),
    "a library in an empty Airflow": (LIBRARY, seen(), ""),
}


@pytest.mark.parametrize(("release", "evidence", "filled"), CASES.values(), ids=CASES)
def test_the_verdict(release, evidence, filled):
    verdict = judge(replace(RELEASE, **release), evidence)
    assert {field for field, value in asdict(verdict).items() if value} == set(filled.split())


def test_a_fault_names_its_file_and_the_exception():
    assert judge(RELEASE, seen(error())).faults == ["dags/a.py does not import: KeyError: 1"]
    assert judge(RELEASE, seen()).faults == ["the DAG a (dags/a.py) has vanished"]
