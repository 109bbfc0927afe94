"""What `deploy` concludes from what Airflow shows."""

import shutil
from datetime import timedelta

import pytest

from composerkit.operations.deploy.verification import _stand_alone
from tests.operations.deploy.parsing_airflow import ParsingAirflow
from tests.releases.support import by_hand, context_of, dag, everything, live
from tests.support.clock import FastClock
from tests.support.project import ProjectFolder

BOOM = "x = {}['BOOM']\n"


@pytest.fixture
def airflow(project, request):
    project.clock = FastClock()
    with ParsingAirflow(lambda: live(project.bucket), getattr(request, "param", 2), project.clock) as server:
        project.write({"environments/local.yaml": f"bucket: {project.bucket}\nairflow_url: {server.endpoint}"})
        project.write({"dags/a.py": "import lib\n" + dag("a"), "dags/b.py": dag("b"), "dags/lib.py": ""})
        deploy(project)
        yield server


def deploy(project, *flags, exit_code=0, delay=0, timeout=60):
    flags = ("--skip-deep-check", "--copy-delay", delay, "--timeout", timeout, *flags)
    return project.json("deploy", "local", *flags, exit_code=exit_code)


both = pytest.mark.parametrize("airflow", [2, 3], indirect=True)


@both
def test_a_changed_dag_file_is_proven_by_its_code_without_waiting_for_the_copy_delay(project, airflow):
    result = deploy(project.write({"dags/b.py": dag("b", "@hourly")}), delay=3600)
    assert (result["result"], result["airflow"]["parsed"]) == ("live", 1)


def test_pools_and_variables_are_deployed_and_a_role_that_may_not_set_variables_still_deploys(project, airflow):
    definition, answer = (project.root / "environments/local.yaml").read_text(), airflow.answer
    project.write({"environments/local.yaml": definition + "\npools: {warehouse: 4}"})
    assert (deploy(project)["settings"]["applied"], airflow.pools["warehouse"]) == (["pools"], 4)
    assert deploy(project)["result"] == "live"
    deploy(project.write({"environments/local.yaml": definition + "\nvariables: {size: 5}"}))
    assert (airflow.variables, list(airflow.pools)) == ({"size": "5"}, ["default_pool"])
    for size, refused in enumerate((["PATCH"], ["GET", "PATCH"])):

        def refusing(verb, path, *rest, refused=refused):
            return (403, {}) if verb in refused and "variables" in path else answer(verb, path, *rest)

        airflow.answer = refusing
        result = deploy(project.write({"environments/local.yaml": definition + f"\nvariables: {{size: {size}}}"}))
        assert (result["files"]["changed"], result["settings"]["applied"]) == (True, [])


def test_a_rerun_with_nothing_to_do_writes_nothing_and_asks_nothing(project, airflow):
    before, airflow.requests = everything(project.bucket), []
    assert deploy(project)["result"] == "live"
    assert (everything(project.bucket), airflow.requests) == (before, [])


@both
@pytest.mark.parametrize(
    "change", [{"dags/b.py": dag("b") + BOOM}, {"dags/lib.py": BOOM}, {"dags/c.py": dag("c") + BOOM}]
)
def test_a_new_import_error_rolls_the_files_back(project, airflow, change):
    before = live(project.bucket)
    result = deploy(project.write(change), exit_code=1)
    assert (result["result"], result["rollback_release"]) == ("rolled-back", 3)
    assert "does not import: KeyError: 'BOOM'" in result["airflow"]["broken"][0]
    assert live(project.bucket) == before


def test_a_dag_that_vanishes_unexpectedly_rolls_back_and_a_removed_one_does_not(project, airflow):
    result = deploy(project.write({"dags/off.txt": "b"}), exit_code=1)
    assert result["airflow"]["broken"] == ["the DAG b (dags/b.py) has vanished"]
    assert deploy(project, "--allow-vanished")["result"] == "unverified"
    assert deploy(project.write({"dags/b.py": None, "dags/off.txt": None}))["result"] == "unverified"


def test_a_dag_that_moves_to_another_file_has_not_vanished(project, airflow):
    looks = []

    def find_the_new_file_late():
        looks.append(1)
        airflow.read_bucket = lambda: {
            n: d for n, d in live(project.bucket).items() if n != "dags/c.py" or len(looks) > 6
        }

    airflow.on_parse = find_the_new_file_late
    assert deploy(project.write({"dags/b.py": None, "dags/c.py": dag("b")}))["result"] == "live"
    assert len(looks) > 6


def test_an_error_while_the_files_are_still_arriving_proves_nothing(project, airflow):
    looks = []
    airflow.read_bucket = lambda: (
        looks.append(1) or live(project.bucket) | ({"dags/lib.py": b"BOOM"} if 1 < len(looks) < 6 else {})
    )
    assert deploy(project.write({"dags/a.py": "import lib\n" + dag("a", "@hourly")}), delay=3600)["result"] == "live"
    assert len(looks) >= 6


def test_old_errors_of_others_and_of_files_that_did_not_change_do_not_count(project, airflow):
    by_hand(project.bucket, "dags/theirs.py", (dag("theirs") + BOOM).encode())
    project.write({"dags/b.py": dag("b") + BOOM}).run("sync", "local")
    deploy(project, "--allow-old-errors")
    result = deploy(project.write({"dags/lib.py": "y = 1"}))
    assert result["airflow"]["warnings"] == [
        "dags/b.py does not import: KeyError: 'BOOM' (it failed before this deploy too)"
    ]


def test_an_error_that_another_owner_deploys_meanwhile_is_not_ours(project, airflow):
    sales = ProjectFolder(project.root.parent / "sales", "sales", project.bucket).write({"dags/s.py": dag("s") + BOOM})
    pending = [sales]
    airflow.on_parse = lambda: (
        live(project.bucket)["dags/lib.py"] and pending and pending.pop().spawn("sync", "local").communicate()
    )
    assert deploy(project.write({"dags/lib.py": "y = 1"}))["result"] == "unverified"
    assert "dags/s.py" in airflow.errors


def test_a_release_that_is_no_longer_live_is_not_rolled_back(project, airflow):
    newer = ProjectFolder(project.root.parent / "newer", bucket=project.bucket).write({"dags/a.py": dag("a") + BOOM})
    pending = [newer]
    airflow.on_parse = lambda: (
        live(project.bucket).get("dags/lib.py") and pending and pending.pop().spawn("sync", "local").communicate()
    )
    result = deploy(project.write({"dags/lib.py": BOOM}), exit_code=1)
    assert (result["result"], result["rollback_release"]) == ("unknown", None)
    assert list(live(project.bucket)) == ["dags/a.py"]


@pytest.mark.parametrize("stuck", ["copying", "parsing"])
def test_when_it_cannot_tell_in_time_it_fails_without_rolling_back_and_a_rerun_resumes(project, airflow, stuck):
    setattr(airflow, stuck, False)
    project.write({"dags/b.py": dag("b", "@hourly")})
    for _ in range(2):
        result = deploy(project, exit_code=1, timeout=5)
        assert result["result"] == "unknown"
        assert "dags/b.py" in result["airflow"]["pending"]
    assert "No deploy has verified that Airflow parses" in project.run("status", "local").stdout
    assert b"@hourly" in live(project.bucket)["dags/b.py"]
    setattr(airflow, stuck, True)
    assert deploy(project)["result"] == "live"


def test_a_rerun_that_finds_the_release_broken_fails_but_cannot_blame_it(project, airflow):
    project.write({"dags/lib.py": BOOM}).run("sync", "local")
    assert deploy(project, exit_code=1)["result"] == "broken"
    assert live(project.bucket)["dags/lib.py"] == BOOM.encode()


def test_the_next_commit_does_not_bless_what_an_unconfirmed_deploy_broke(project, airflow):
    project.write({"dags/lib.py": BOOM}).run("sync", "local")
    result = deploy(project.write({"dags/b.py": dag("b", "@hourly")}), exit_code=1)
    assert result["airflow"]["doubtful"] == ["dags/a.py does not import: KeyError: 'BOOM'"]


def test_an_old_error_in_a_file_that_is_being_adopted_does_not_count(project, airflow):
    shutil.rmtree(project.bucket)
    by_hand(project.bucket, "dags/old.py", broken := (dag("old") + BOOM).encode())
    assert deploy(project.write({"dags/old.py": broken}))["result"] == "live"


def test_an_error_that_another_owner_deployed_just_before_is_not_ours(project, airflow):
    ProjectFolder(project.root.parent / "sales", "sales", project.bucket).write({"dags/s.py": dag("s") + BOOM}).run(
        "sync", "local"
    )
    airflow.copying = False
    airflow.on_parse = lambda: setattr(airflow, "copying", bool(live(project.bucket)["dags/lib.py"]))
    assert deploy(project.write({"dags/lib.py": "y = 1"}))["result"] == "unverified"


def test_a_dag_file_that_others_import_makes_all_of_them_wait(project, airflow):
    deploy(project.write({"dags/c.py": "from b import (\n    dag,\n)\n" + dag("c")}))
    assert deploy(project.write({"dags/b.py": dag("b", "@hourly")}))["airflow"]["parsed"] == 3
    assert deploy(project.write({"dags/b.py": None}))["airflow"]["parsed"] == 2


def test_workers_that_hold_an_older_release_prove_nothing(project, airflow):
    airflow.bundle_version = "1-0123456789ab"
    assert deploy(project.write({"dags/lib.py": "y = 1"}), exit_code=1, timeout=5)["result"] == "unknown"
    airflow.bundle_version = "2-0123456789ab"
    assert deploy(project)["result"] == "live"


def test_a_referenced_secret_in_an_import_error_is_masked(project, airflow, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "KeyError")  # what the stand-in's errors quote
    project.write(
        {"environments/base.yaml": 'owner: analytics\nenv: {API_TOKEN: "${env:API_TOKEN}"}', "dags/lib.py": BOOM}
    )
    assert deploy(project, exit_code=1)["airflow"]["broken"] == ["dags/a.py does not import: ***: 'BOOM'"]
    project.run("sync", "local")
    deploy(project, exit_code=1)
    assert "***: 'BOOM'" in project.run("status", "local").stdout


@pytest.mark.parametrize(
    ("other", "alone"),
    [
        ("NAME = 'b'", True),
        ("try: import b\nexcept ImportError: pass", False),
        ("def later():\n    from team import \\\n        b", False),
        ("import b, (", False),
    ],
)
def test_a_dag_file_stands_alone_unless_another_may_import_it(project, other, alone):
    project.write({"dags/b.py": dag("b"), "dags/other.py": other}).run("sync", "local", "--skip-syntax-check")
    context = context_of(project)
    [manifest] = context.bucket.live_manifests(context.state()).values()
    assert _stand_alone(context.bucket, manifest, {"dags/b.py"}) == alone


def test_a_deploy_that_rolls_itself_back_gives_the_warnings_of_that_rollback(project, airflow):
    definition = (project.root / "environments/local.yaml").read_text() + "\nrequirements: requirements.txt"
    project.write({"environments/local.yaml": definition, "requirements.txt": "humanize==4.9.0\n"})
    project.write({"dags/b.py": dag("b") + BOOM})
    said = project.run("deploy", "local", "--skip-deep-check", "--copy-delay", 0, exit_code=1).stderr
    assert "The restored release had other requirements" in said


def test_what_was_accepted_and_what_was_live_still_count_after_a_rollback(project, airflow):
    factory = "import airflow\n# DAG('made')\n"
    project.write({"dags/b.py": dag("b") + BOOM, "dags/factory.py": factory}).run("sync", "local")
    deploy(project, "--allow-old-errors")
    assert deploy(project.write({"dags/lib.py": BOOM}), exit_code=1)["result"] == "rolled-back"
    vanished = deploy(project.write({"dags/lib.py": "", "dags/off.txt": "made"}), exit_code=1)
    assert vanished["airflow"]["broken"] == ["the DAG made (dags/factory.py) has vanished"]
    assert deploy(project.write({"dags/lib.py": "fixed = True", "dags/off.txt": None}))["result"] == "unverified"


def test_an_owner_with_no_dags_waits_for_those_that_import_its_files(project, airflow):
    shared = ProjectFolder(project.root.parent / "shared", "shared", project.bucket)
    shared.clock = project.clock
    shared.write({"environments/local.yaml": (project.root / "environments/local.yaml").read_text(), "dags/lib.py": ""})
    assert deploy(shared)["result"] == "unverified"
    deploy(project.write({"dags/lib.py": None}))
    assert deploy(shared.write({"dags/lib.py": BOOM}), exit_code=1, delay=5)["result"] == "rolled-back"


def test_an_airflow_that_refuses_fails_the_deploy_and_says_why(project, airflow):
    airflow.refusing = 403
    result = deploy(project.write({"dags/lib.py": "y = 1"}), exit_code=1, timeout=0.1)
    assert "access was denied" in result["airflow"]["warnings"][0]


def test_without_an_address_it_syncs_and_says_that_nothing_was_verified(project):
    output = project.write({"dags/a.py": dag("a")}).run("deploy", "local", "--skip-deep-check").stdout
    assert "Not verified in Airflow" in output
    assert "--skip-deep-check" in project.run("deploy", "local", exit_code=3).stderr


skewed = pytest.mark.parametrize("hours", [-1, 0, 1])


def lag(project, airflow, seconds, files):
    """From the moment that a new module is in the bucket, Airflow has these files in place of the bucket's."""
    written = []

    def read_bucket():
        found = live(project.bucket)
        if found["dags/lib.py"] and not written:
            written.append(project.clock.steady())
        return found | files if written and project.clock.steady() < written[0] + seconds else found

    airflow.read_bucket = read_bucket


@skewed
def test_an_error_that_ends_within_the_copy_delay_is_not_rolled_back(project, airflow, hours):
    airflow.skew = timedelta(hours=hours)
    lag(project, airflow, 280, {"dags/lib.py": b"BOOM"})
    assert deploy(project.write({"dags/lib.py": "y = 1"}), delay=300, timeout=600)["result"] == "unverified"


@skewed
def test_an_error_that_outlasts_the_copy_delay_is_rolled_back(project, airflow, hours):
    airflow.skew = timedelta(hours=hours)
    lag(project, airflow, 400, {"dags/lib.py": b"BOOM"})
    result = deploy(project.write({"dags/lib.py": "y = 1"}), exit_code=1, delay=300, timeout=600)
    assert result["result"] == "rolled-back"


@skewed
def test_a_clean_parse_of_the_old_module_does_not_make_a_broken_release_live(project, airflow, hours):
    airflow.skew = timedelta(hours=hours)
    lag(project, airflow, 280, {"dags/lib.py": b""})
    result = deploy(project.write({"dags/lib.py": BOOM}), exit_code=1, delay=300, timeout=600)
    assert result["result"] == "rolled-back"


def test_a_time_out_within_the_copy_delay_rolls_nothing_back(project, airflow):
    started = project.clock.steady()
    result = deploy(project.write({"dags/lib.py": BOOM}), exit_code=1, delay=600, timeout=200)
    assert (result["result"], result["airflow"]["broken"]) == ("unknown", [])
    assert 200 <= project.clock.steady() - started < 600
    assert live(project.bucket)["dags/lib.py"] == BOOM.encode()
