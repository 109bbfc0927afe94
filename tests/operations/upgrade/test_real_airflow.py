"""Local upgrades, and the import half of the report, on real Airflow."""

import sqlite3
from contextlib import closing, contextmanager

import msgspec
import pytest
from msgspec.structs import replace

from composerkit.core.errors import Failure
from composerkit.core.progress import SILENT
from composerkit.definitions import Project
from composerkit.definitions.model import Composer
from composerkit.operations.check.venv import venv_for
from composerkit.operations.env.upgrade.composer import pausing
from composerkit.platforms.composer.platform import ComposerPlatform
from composerkit.platforms.local.cluster import prepare_home
from composerkit.platforms.local.database.schema import Database, Schema
from composerkit.platforms.local.home import Home
from composerkit.platforms.local.processes.servers import start_postgres
from composerkit.platforms.local.processes.supervisor import Supervisor
from tests.operations.upgrade.support import found
from tests.support.airflow import IMAGES, LIMIT, Up, dag_file
from tests.support.project import ProjectFolder

pytestmark = pytest.mark.slow

CONSUMER = """
    from datetime import datetime
    from airflow import DAG
    try:
        from airflow.sdk import Asset
    except ImportError:
        from airflow.datasets import Dataset as Asset

    dag = DAG("consumer", schedule=[Asset("orders")], start_date=datetime(2026, 1, 1))
"""


def upgrade(project, to, *flags, exit_code=0):
    return project.json("env", "upgrade", "local", "--to", to, "--yes", *flags, exit_code=exit_code)


def runs_of(up):
    """Each with its state, its task's state, and what that returned."""
    return {
        run.run_id: (run.state, up.api.tasks_of(run)[0].state, up.returned(msgspec.to_builtins(run)))
        for run in up.runs("answer")
    }


def pause_and_verify(up):
    """What an upgrade on Composer asks of Airflow, which the other tests ask of a stub."""
    site = ComposerPlatform(
        replace(Project(up.project.root).load("local"), composer=Composer(project="a", location="b", name="c"))
    )
    site.airflow = up.api
    up.until(lambda: up.api.dag("consumer"))
    up.api.set_paused("consumer", False)
    assert up.api.set_all_paused(["answer", "deleted_meanwhile"], True) == ["deleted_meanwhile"]
    site.wait_for_tasks(LIMIT)
    assert pausing.active_in(up.api) == ["consumer"]
    assert [dag.dag_id for dag in pausing.dags_in(up.api) if pausing.follows_assets(dag)] == ["consumer"]
    dags = {dag.dag_id: pausing.in_dags_folder(dag.file) for dag in pausing.dags_in(up.api)}
    assert dags == {"answer": "answer.py", "consumer": "consumer.py"}
    up.until(up.api.import_errors)
    with pytest.raises(Failure, match=r"does not import: broken.py \(ZeroDivisionError"):
        pausing.Verifier(site, up.ready["airflow"], dags, []).wait(LIMIT, for_dags=True)
    pausing.Verifier(site, up.ready["airflow"], dags, ["broken.py"]).wait(LIMIT, for_dags=True)
    up.api.set_all_paused(["answer"], False)


def dump(project):
    with closing(sqlite3.connect(project.root / ".composerkit/local/airflow/airflow.db")) as database:
        return list(database.iterdump())


def test_history_is_kept_from_2_10_to_2_11_to_3_3_and_a_failed_migration_is_undone(project, monkeypatch):
    base = f"owner: analytics\nimage: {IMAGES['2.10']}\nvariables: {{size: 5}}\n"
    project.write({"environments/base.yaml": base, "dags/answer.py": dag_file("answer", "42")})
    with Up(project) as up:
        assert up.result_of("answer") == "42"
        history = runs_of(up)
        assert "stopped first" in upgrade(project, "2.11", "--skip-deep-check", exit_code=3)["report"]["refusals"][0]

    upgrade(project, "2.11")
    project.write({"dags/broken.py": "# airflow dag\n1 / 0\n", "dags/consumer.py": CONSUMER})
    with Up(project) as up:
        assert (up.ready["airflow"], runs_of(up), up.result_of("answer")) == ("2.11.1", history, "42")
        pause_and_verify(up)
        history = runs_of(up)

    # A table that Airflow 3 is about to create makes its migration fail half way.
    path = project.root / ".composerkit/local/airflow/airflow.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE dag_version (id INTEGER)")
    before = dump(project)
    assert "backup was restored" in upgrade(project, "3.3", "--skip-deep-check", exit_code=1)["error"]
    assert (dump(project), Project(project.root).load("local").image) == (before, IMAGES["2.11"])
    with closing(sqlite3.connect(path)) as database:
        database.execute("DROP TABLE dag_version")

    # One that is killed restores nothing itself: `up` refuses the database, and the next run starts from the backup.
    def wreck(*_):
        with closing(sqlite3.connect(path)) as database:
            database.execute("DROP TABLE task_instance")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("composerkit.platforms.local.database.schema.migrate", wreck)
        patch.setattr("composerkit.platforms.local.database.backups.Backups.put_back", lambda *_: None)
        patch.setattr("composerkit.platforms.local.database.backups.Backups.end", lambda _: None)
        project.run("env", "upgrade", "local", "--to", "3.3", "--skip-deep-check", exit_code=130)
    assert "interrupted upgrade" in project.run("up", "local", "--port", 0, exit_code=3).output

    before_3 = upgrade(project, "3.3", "--skip-deep-check")["outcome"]
    with Up(project) as up:
        up.until(lambda: up.api.dag("answer"))  # Airflow 3 shows neither the DAG nor its runs before it has parsed it
        assert (up.ready["airflow"], runs_of(up), len(history)) == ("3.3.1", history, 2)
        assert (up.result_of("answer"), up.api.variables()) == ("42", {"size": "5"})
        pause_and_verify(up)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA foreign_key_check").fetchall() == []

    assert f"--to {IMAGES['2.11']}" in before_3["way_back"]
    assert upgrade(project, IMAGES["2.11"], "--skip-deep-check")["report"]["route"] == "rollback"
    assert dump(project) == [line for line in before if "dag_version" not in line]


def test_a_rehearsals_postgresql_follows_its_definition_and_can_go_back(project):
    def define(version):
        return project.write({"environments/local.yaml": f"bucket: gs://acme\nimage: {IMAGES[version]}\n"})

    @contextmanager
    def schema_of(version):
        env = Project(define(version).root).load("local")
        prepare_home(home := Home(env.root, env.name))
        with Supervisor() as supervisor:
            database = Database(home, "postgres", start_postgres(home, supervisor))
            yield Schema(database, venv_for(env, celery=True), env.target.airflow_version)

    with schema_of("2.11") as schema:
        schema.prepare(SILENT)
    outcome = upgrade(define("3.3"), "3.3.1", "--local", "--skip-deep-check")["outcome"]
    assert (outcome["definition"], schema.database.contents().airflow) == (None, "3.3.1")

    upgrade(define("2.11"), "2.11.1", "--local", "--skip-deep-check")
    with schema_of("2.11") as schema:
        schema.database.forget()
        schema.prepare(SILENT)  # refuses the tables of any other Airflow


WRITTEN_FOR_2_6 = {
    "environments/base.yaml": """
        owner: analytics
        airflow: 2.6.3
        overrides:
          core: {dag_file_processor_timeout: 240}
          webserver: {dag_default_view: graph}
    """,
    "dags/.airflowignore": ".*_draft\\.py\n",
    "dags/new_draft.py": "from airflow import DAG\ndag = DAG('draft', schedule=None)\n",
    "dags/legacy.py": """
        from airflow import DAG
        from airflow.operators.dummy import DummyOperator
        from airflow.utils.dates import days_ago

        with DAG("legacy", schedule_interval="@daily", start_date=days_ago(1)) as dag:
            DummyOperator(task_id="start")
    """,
    "dags/rows.py": """
        from datetime import datetime
        from airflow import DAG

        daily = DAG("daily_rows", schedule="0 0 * * *", start_date=datetime(2023, 1, 1))
        implied = DAG("implied", start_date=datetime(2023, 1, 1), catchup=False)
    """,
}


def test_the_report_on_a_project_written_for_2_6(project, tmp_path):
    finance = ProjectFolder(tmp_path / "finance", owner="finance", bucket=project.bucket)
    ledger = "from airflow import DAG\ndag = DAG('ledger', schedule_interval=None)\n"
    finance.write({"dags/ledger.py": ledger, "dags/reads.py": "# airflow dag\nimport their_own\n"}).run("sync", "local")
    report = upgrade(project.write(WRITTEN_FOR_2_6), "3.3", "--dry-run", exit_code=3)["report"]
    theirs, ours = found(report, "import-error")
    assert ("ledger.py: error" in theirs, "Deployed by finance" in theirs) == (True, True)
    assert ours.startswith("dags/legacy.py: error: ModuleNotFoundError")
    assert "reads.py: warning" in found(report, "import-not-checked")[0]
    assert all(found(report, rule) for rule in ("moved-option", "removed-option", "AIR301", "ignore-flips"))
    assert "`daily_rows`" in found(report, "catchup-changes")[0]
    assert "`implied` changes from `every day` to `manual`" in found(report, "schedule-changes")[0]

    report = upgrade(project, "2.11", "--dry-run")["report"]
    assert (report["schedule_changes"], report["ignore_flips"], found(report, "import-error")) == ([], [], [])


def test_code_from_the_bucket_runs_only_after_a_yes(project, tmp_path):
    ran = tmp_path / "ran"
    finance = ProjectFolder(tmp_path / "finance", owner="finance", bucket=project.bucket)
    marking = f"open({str(ran)!r}, 'w').close()  # airflow dag\n"
    finance.write({"dags/ledger.py": marking, "plugins/theirs.py": marking, "dags/shared.py": ""}).run("sync", "local")
    ours = "import shared\nfrom airflow import DAG\ndag = DAG('ours', schedule=None)\n"
    project.write({"environments/base.yaml": f"owner: analytics\nimage: {IMAGES['2.11']}\n", "dags/ours.py": ours})
    report = project.json("env", "upgrade", "local", "--to", "3.3", "--dry-run")["report"]
    [skipped] = report["skipped"]
    assert ("dags/ledger.py" in skipped, "--yes" in skipped, ran.exists()) == (True, True, False)
    assert not found(report, "import-error") + found(report, "import-not-checked")
    assert (upgrade(project, "3.3", "--dry-run")["report"]["skipped"], ran.exists()) == ([], True)


TASKS = """
    from datetime import datetime, timedelta
    from airflow import DAG
    from airflow.operators.bash import BashOperator

    def one(name, command, schedule=None, **options):
        with DAG(name, schedule=schedule, start_date=datetime(2023, 1, 1), catchup=False) as globals()[name]:
            BashOperator(task_id="t", bash_command=command, **options)

    one("daily_rows", "load {{ ds }}", "0 0 * * *")
    one("manual", "load {{ run_id }} {{ params }} {{ ti.xcom_pull('t') }}", sla=timedelta(hours=1))
    one("old_name", "load {{ next_ds }}")
"""


def test_airflow_3_gives_other_dates_unless_data_intervals_are_kept(project):
    def outcomes(report):
        return {each["dag_id"] or each["file"]: each["status"] for each in report["outcomes"]}

    base = f"owner: analytics\nimage: {IMAGES['2.11']}\n"
    ahead = "from airflow.sdk import DAG\ndag = DAG('ahead', schedule=None)\n"
    project.write({"environments/base.yaml": base, "dags/rows.py": TASKS, "dags/ahead.py": ahead})
    report = upgrade(project, "3.3", "--dry-run", exit_code=3)["report"]
    expected = {"ahead": "not_compared", "daily_rows": "differs", "manual": "as_before", "old_name": "fails"}
    assert outcomes(report) == expected
    assert [change["lines"] for change in report["changes"]] == [["-load 2027-01-14", "+load 2027-01-15"]]
    assert "`manual`" in found(report, "sla-ignored")[0]
    [change] = report["schedule_changes"]
    before, after = change["before"]["next_run"], change["after"]["next_run"]
    assert before["interval_start"] < before["interval_end"] == after["interval_start"] == after["interval_end"]
    [message] = found(report, "data-interval-changes")
    assert before["interval_start"][:10] in message
    assert "`scheduler-create_cron_data_intervals: true` before upgrading" in message
    text = project.run("env", "upgrade", "local", "--to", "3.3", "--dry-run", exit_code=3).stdout
    assert "Would differ: daily_rows\n    Argument `data interval` differs." in text
    assert "Would fail: old_name\n    See dags/rows.py:" in text

    project.write({"environments/base.yaml": base + "overrides: {scheduler-create_cron_data_intervals: true}"})
    report = upgrade(project, "3.3", "--dry-run", exit_code=3)["report"]
    assert (report["schedule_changes"], outcomes(report)) == ([], expected | {"daily_rows": "as_before"})


def test_another_owners_pin_that_does_not_fit_the_target_is_reported(project, tmp_path):
    finance = ProjectFolder(tmp_path / "finance", owner="finance", bucket=project.bucket)
    files = {"environments/base.yaml": "owner: finance\nrequirements: r.txt\n", "r.txt": "sqlalchemy<2\n"}
    finance.write(files | {"dags/ledger.py": ""}).run("sync", "local")
    project.write({"environments/base.yaml": "owner: analytics\nairflow: 2.11.1\n"})
    [conflict] = found(upgrade(project, "3.3", "--dry-run", exit_code=3)["report"], "package-conflict")
    assert ("other owners" in conflict, "sqlalchemy" in conflict) == (True, True)


def test_a_live_release_that_breaks_is_reported_although_the_project_is_mended(project, gcs_bucket):
    dag = "from airflow import DAG\ndag = DAG('sales', {}=None)\n"
    definition = f"bucket: {gcs_bucket.url}\nimage: {IMAGES['2.11']}\n"
    project.write({"environments/local.yaml": definition, "dags/sales.py": dag.format("schedule_interval")})
    project.run("sync", "local")
    project.write({"dags/sales.py": dag.format("schedule")})
    [broken] = found(upgrade(project, "3.3", "--dry-run", exit_code=3)["report"], "import-error")
    assert (broken.startswith(gcs_bucket.url), "sync it first" in broken) == (True, True)
    upgrade(project, "3.3", "--dry-run", "--allow-broken-dags")
