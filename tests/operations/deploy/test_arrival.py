"""A deploy is live only where something shows that the release has arrived."""

import pytest

from composerkit.releases.journal import Journal
from composerkit.storage import open_store
from composerkit.worker.nodes.reports import NodeReport, Reporter
from composerkit.worker.trees.contents import version_of, with_releases
from tests.operations.deploy.test_verification import BOOM, airflow, deploy  # noqa: F401
from tests.releases.support import dag, live
from tests.support.project import ProjectFolder

NOT_PROVEN = "parsed with no new error; arrival not proven"
HOURLY = {"dags/b.py": dag("b", "@hourly")}


def test_a_parse_under_a_dead_poller_proves_nothing_and_says_so_everywhere(project, airflow):  # noqa: F811
    airflow.copying = False
    for _ in range(2):
        result = deploy(project.write({"dags/lib.py": BOOM}))
        assert (result["result"], result["airflow"]["proof"]) == ("unverified", None)
        assert NOT_PROVEN in result["conclusion"]
    for command in (["deploy", "local", "--skip-deep-check"], ["status", "local"]):
        assert NOT_PROVEN in project.run(*command).stdout
    assert project.json("history", "local")["events"][0]["message"] == f"Release 2 {NOT_PROVEN}"


@pytest.mark.usefixtures("airflow")
@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"environments/base.yaml": "owner: analytics\nvariables: {size: '2'}"}, "variables.size"),
        (
            {"environments/base.yaml": "owner: analytics\nrequirements: r.txt", "r.txt": "x"},
            "requirements/analytics.txt",
        ),
        ({"plugins/p.py": ""}, "plugins/p.py"),
    ],
)
def test_new_code_does_not_prove_what_takes_a_restart_nor_does_the_next_deploy(project, change, name):
    for files in (change | HOURLY, {"dags/b.py": dag("b", "@weekly")}):
        result = deploy(project.write(files))
        assert (result["result"], result["airflow"]["unproven"]) == ("unverified", [name])


def test_one_dag_file_proves_a_whole_release_unless_its_code_looks_as_before(project, airflow):  # noqa: F811
    assert deploy(project.write(HOURLY | {"dags/lib.py": "y = 1"}))["airflow"]["proof"] == "source"
    airflow.copying = False
    project.write({"dags/b.py": dag("b", "@weekly")}).run("sync", "local")
    assert deploy(project.write(HOURLY | {"dags/lib.py": "y = 2"}))["result"] == "unverified"


def test_a_time_out_names_the_release_whose_code_airflow_shows(project, airflow):  # noqa: F811
    airflow.copying = False
    project.write(HOURLY).run("sync", "local")
    result = deploy(project.write({"dags/b.py": dag("b", "@weekly")}), exit_code=1, timeout=5)
    assert "It serves release 1." in result["conclusion"]


def test_a_bundle_that_holds_this_owner_back_proves_nothing_whatever_its_number(project, airflow):  # noqa: F811
    journal = Journal(open_store(str(project.bucket)))
    first = journal.head().state.owner("analytics").live
    project.write({"dags/lib.py": "y = 1"}).run("sync", "local")
    ProjectFolder(project.root.parent / "sales", "sales", project.bucket).write({"dags/s.sql": ""}).run("sync", "local")
    state = journal.head().state
    airflow.bundle_version = version_of(with_releases(state, {"analytics": first, "sales": state.owner("sales").live}))
    assert deploy(project, exit_code=1, timeout=5)["airflow"]["serving"] == 1
    airflow.bundle_version = version_of(state)
    assert deploy(project)["airflow"]["proof"] == "bundle"


@pytest.mark.parametrize(("seconds", "recovered"), [(30, True), (900, False)])
def test_after_its_rollback_a_deploy_waits_for_airflow_to_recover(project, airflow, seconds, recovered):  # noqa: F811
    last_broken = []

    def read_bucket():
        found, now = live(project.bucket), project.clock.steady()
        if found["dags/lib.py"]:
            last_broken[:] = [now]
        return found | {"dags/lib.py": b"BOOM"} if last_broken and now < last_broken[0] + seconds else found

    airflow.read_bucket = read_bucket
    result = deploy(project.write({"dags/lib.py": BOOM}), exit_code=1, timeout=120)
    assert (result["result"], result["recovered"], not airflow.errors) == ("rolled-back", recovered, recovered)


@pytest.mark.usefixtures("airflow")
def test_history_tells_a_deploy_from_a_sync_and_marks_what_broke(project):
    deploy(project.write({"dags/lib.py": BOOM}), exit_code=1)
    project.write({"dags/lib.py": "y = 1"}).run("sync", "local")
    events = [event for event in project.json("history", "local")["events"] if event["release"]]
    assert [(event["action"], event["release"]["by_deploy"], event["broke"]) for event in events] == [
        ("sync", False, False),
        ("rollback", True, False),
        ("sync", True, True),
        ("sync", True, False),
    ]
    assert "deploy (broke)" in project.run("history", "local").stdout


def test_where_nodes_report_they_prove_a_setting_or_fail_the_deploy_by_name(project, airflow):  # noqa: F811
    store = open_store(str(project.bucket))

    def report(name, runs):
        release = Journal(store).head().state.owner("analytics").live
        serves, manifests = {"analytics": release.number}, {"analytics": release.manifest}
        lacks = ["settings"] if runs < release.number else []
        said = NodeReport(
            name=name, state="running", serves=serves, manifests=manifests, runs={"analytics": runs}, restart_for=lacks
        )
        Reporter(store, said).update()

    report("dead", runs=1)
    project.write({"environments/base.yaml": "owner: analytics\nvariables: {size: '2'}"}).run("sync", "local")
    report("stale", runs=1)
    report("sound", runs=2)
    result = deploy(project, exit_code=1, timeout=5)
    assert (result["result"], result["nodes"]["ready"]) == ("unknown", ["sound"])
    dead, stale = result["nodes"]["problems"]
    assert "dead is behind: it has release 1" in dead
    assert "stale needs a restart" in stale
    report("dead", runs=2)
    report("stale", runs=2)
    result = deploy(project)
    assert (result["result"], result["airflow"]["proof"]) == ("live", "nodes")
    report("stale", runs=1)
    assert deploy(project, exit_code=1, timeout=5)["result"] == "unknown"
    assert deploy(project, "--forget-node", "stale")["result"] == "live"


def test_status_does_not_take_a_lost_historys_release_for_the_live_one_of_its_number(project, airflow):  # noqa: F811
    numbers, manifests = {"analytics": 1}, {"analytics": ".composerkit/owners/analytics/lost.manifest"}
    said = NodeReport(name="old", state="running", serves=numbers, manifests=manifests, runs=numbers)
    Reporter(open_store(str(project.bucket)), said).update()
    assert "does not have the live release" in project.run("status", "local").stdout


@pytest.mark.parametrize("top", ["dags", "data"])
def test_a_dag_file_does_not_speak_for_a_package_that_ships_beside_it(project, airflow, top):  # noqa: F811
    base = "owner: analytics\nrequirements: r.txt\nsources: [{from: dags, to: dags}, {from: data, to: data}]"
    wheel, store = f"{top}/tool-1-py3-none-any.whl", open_store(str(project.bucket))
    project.write({"environments/base.yaml": base, "r.txt": f"./{wheel}", wheel: "1", "data/x": ""}).run(
        "sync", "local"
    )
    numbers, manifests = {"analytics": 2}, {"analytics": Journal(store).head().state.owner("analytics").live.manifest}
    node = Reporter(store, NodeReport(name="n", state="running", serves=numbers, runs=numbers, manifests=manifests))
    node.update()
    assert deploy(project)["result"] == "live"
    node.withdraw()
    result = deploy(project.write({wheel: "2", "dags/b.py": dag("b", "@hourly")}))
    assert (result["result"], wheel in result["airflow"]["unproven"]) == ("unverified", True)
    assert f"other requirements ({wheel})" in project.run("rollback", "local", "--dry-run").output
