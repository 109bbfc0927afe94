"""`check --deep` and `schedule` on real Airflow."""

import time
from io import BytesIO
from pathlib import Path
from textwrap import dedent
from zipfile import ZipFile

import psutil
import pytest

from composerkit.checks.dags.discovery import loaded_files
from composerkit.checks.dags.inventory import static_dags
from composerkit.core.progress import Progress
from composerkit.definitions import Project
from composerkit.operations.check.imports import probe
from composerkit.operations.check.operation import deep_findings
from composerkit.platforms.local.processes.reaper import is_alive
from composerkit.sources.scan import scan
from tests.checks.dags.helpers import HEAD, dag, places
from tests.support.airflow import IMAGES
from tests.support.project import ProjectFolder

pytestmark = pytest.mark.slow

TASK = "from airflow.decorators import task\n"
ONE_TASK = 'task(task_id="t")(lambda: None)()'
MOUNTED = """
import glob, pathlib, sys
sys.path.append("/home/airflow/gcs/dags/conf")
import tools
(path,) = glob.glob("/home/airflow/gcs/dags/*/*.txt")
name = open(path).read()
assert pathlib.Path(path).is_file() and pathlib.Path(path).read_text() == name
"""


@pytest.fixture(params=["2.11", "3.3"])
def version(request):
    return request.param


def define(project, version, more=""):
    project.write({"environments/base.yaml": f"owner: analytics\nimage: {IMAGES[version]}\n{more}"})
    return Project(project.root).load("local")


def probed(env):
    return probe(env, scan(env.root, env.sources).files)


def test_each_failure_is_one_finding_at_the_users_line(project, version, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2-hunter2")
    cycle = 'a, b = (task(task_id=name)(lambda: None)() for name in "ab"); a >> b >> a'
    project.write(
        {
            "dags/fine.py": dag('"fine", schedule=None'),
            "dags/lib/rates.py": "\nRATE = 1 / 0",
            "dags/uses_a.py": "import lib.rates\n" + dag(),
            "dags/uses_b.py": "import lib.rates\n" + dag(),
            "dags/cycle.py": TASK + dag('"loop", schedule=None', cycle),
            "dags/crash.py": dag(body="import ctypes; ctypes.string_at(0)"),
            "dags/exits.py": dag(body="import sys; sys.exit(0)"),
            "dags/gone.py": dag(body="import os; os._exit(0)"),
            "dags/hang.py": dag(body="import time; time.sleep(600)"),
            "dags/spin.py": dag(body="sum(range(10**15))"),
            "dags/leak.py": dag(body="import os; int(os.environ['TOKEN'])"),
            "dags/unset.py": dag(body="import json, os; json.loads(os.environ['PORT'])"),
            "dags/moved.py": dag(body="import airflow.long_gone"),
            "dags/not_built.py": dag(body="open('/home/airflow/gcs/dags/config.json')"),
            "dags/offline.py": dag(body="open('/home/airflow/config.json')"),
            "dags/twin.py": HEAD + "for name in ['fine']:\n    twin = DAG(name, schedule=None)",
            "dags/variable.py": dag(body="from airflow.models import Variable; Variable.get('REGION_CODE')"),
            "dags/wrong_cron.py": dag('"c", schedule="61 * * * *", start_date=datetime(2026, 1, 1)'),
            "plugins/broken.py": "\n\nraise ValueError('no')",
        }
    )
    settings = (
        'overrides: {core: {dagbag_import_timeout: 10}}\nenv: {TOKEN: "${env:API_TOKEN}", PORT: "${env:NO_PORT}"}'
    )
    result = probed(define(project, version, settings))
    findings = [finding for finding in result.findings if finding.rule != "slow-import"]
    assert places(findings) == [
        ("import-crash", "dags/crash.py", 5),
        ("dag-cycle", "dags/cycle.py", 5),
        ("import-error", "dags/exits.py", 5),
        ("import-crash", "dags/gone.py", 0),
        ("import-timeout", "dags/hang.py", 5),
        ("import-error", "dags/leak.py", 5),
        ("import-error", "dags/lib/rates.py", 2),
        ("import-error", "dags/moved.py", 5),
        ("import-error", "dags/not_built.py", 5),
        ("import-not-checked", "dags/offline.py", 5),
        ("import-timeout", "dags/spin.py", 5),
        ("duplicate-dag-id", "dags/twin.py", 5),
        ("import-not-checked", "dags/unset.py", 5),
        ("import-error", "dags/variable.py", 5),
        ("import-error", "dags/wrong_cron.py", 4),
        ("import-error", "plugins/broken.py", 3),
    ]
    says = {finding.location.file: finding.message for finding in findings}
    assert "stops dags/uses_a.py, dags/uses_b.py" in says["dags/lib/rates.py"]
    assert says["dags/moved.py"].endswith("or have been removed.")
    assert "REGION_CODE" in says["dags/variable.py"]
    assert "under `variables:`" in says["dags/variable.py"]
    assert "hunter2" not in says["dags/leak.py"]
    assert (list(result.dags), result.unchecked) == (["fine"], ["dags/offline.py", "dags/unset.py"])


def test_dags_built_from_settings_load_with_nothing_of_this_machine(project, version, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "/somewhere/key.json")
    monkeypatch.setenv("CI_JOB_TOKEN", "x")
    project.write(
        {
            "dags/many.py": HEAD
            + f"""
import os
from airflow.hooks.base import BaseHook
from airflow.models import Variable
assert not {{"GOOGLE_APPLICATION_CREDENTIALS", "CI_JOB_TOKEN"}} & set(os.environ)
assert os.environ["AWS_SECRET_ACCESS_KEY"] != "x"
assert os.path.expanduser("~") != {str(Path.home())!r}
names = [*Variable.get("tables", deserialize_json=True), Variable.get("kept"), BaseHook.get_connection("db").host]
for name in names:
    with DAG(f"{{os.environ['TEAM']}}_{{name}}", schedule=None):
        pass
""",
            "plugins/dies.py": "import os\nos.abort()",
        }
    )
    settings = """
env: {TEAM: x, AWS_SECRET_ACCESS_KEY: "${env:CI_JOB_TOKEN}"}
variables: {tables: [a, b]}
stand_ins: {variables: {kept: c}, connections: {db: "postgres://d"}}
overrides: {secrets: {backend: not.installed.Backend}}
"""
    result = probed(define(project, version, settings))
    assert sorted(result.dags) == ["x_a", "x_b", "x_c", "x_d"]
    assert [place for place in places(result.findings) if place[0] != "slow-import"] == [
        ("import-crash", "plugins/dies.py", 2)
    ]


def test_reading_and_importing_agree(project, version):
    berlin = 'start_date=pendulum.datetime(2026, 1, 1, 6, tz="Europe/Berlin")'
    arguments = [
        f'schedule="@daily", {berlin}, catchup=True',
        'schedule="0  6 * * MON", default_args={"start_date": datetime(2026, 1, 1)}, catchup=False',
        f"schedule=timedelta(hours=36), {berlin}, catchup=False",
        f'schedule="@once", {berlin}, catchup=False',
        f"schedule=None, {berlin}, catchup=False",
        f'schedule=CronTriggerTimetable("@hourly", timezone="UTC"), {berlin}, catchup=False',
    ]
    timetable = "from airflow.timetables.trigger import CronTriggerTimetable\n"
    project.write({f"dags/d{n}.py": timetable + dag(f'"d{n}", {given}') for n, given in enumerate(arguments)})
    hidden = ["a_draft.py", "lib/x.py", "sub/lib/x.py", "sub/keep_draft.py", "sub/old.py", "old.py"]
    project.write({f"dags/{name}": dag(f'"h{n}", {arguments[4]}') for n, name in enumerate(hidden)})
    project.write({"dags/.airflowignore": "*_draft.py\n^old\n/lib/\n", "dags/sub/.airflowignore": "!keep*\nlib/ # x"})
    env = define(project, version)
    files = scan(env.root, env.sources).files
    assert static_dags(files, loaded_files(files, env), env) == probed(env).dags


def test_another_owners_modules_and_ids_are_seen(project, tmp_path):
    other = ProjectFolder(tmp_path / "other", owner="billing", bucket=project.bucket)
    theirs = dag('"daily_load", schedule=None')
    other.write({"dags/theirs.py": theirs, "dags/shared.py": "ID = 'daily_load'", "dags/bad.py": dag(body="1 / 0")})
    other.run("sync", "local")
    (project.bucket / "dags/old_name.py").write_text(dag('"renamed", schedule=None'))
    project.write({"dags/ours.py": "import shared\n" + dag("shared.ID"), "dags/new_name.py": dag('"renamed"')})
    renamed, clash = (finding for finding in deep_findings([define(project, "2.11")])[0] if finding.severity == "error")
    assert (clash.location.file, renamed.location.file) == ("dags/ours.py", "dags/new_name.py")
    assert "dags/theirs.py, deployed by billing" in clash.message
    assert "dags/old_name.py, which nobody owns" in renamed.message


def test_nothing_from_the_bucket_runs_but_what_the_project_imports(project, tmp_path, version):
    (ran := tmp_path / "ran").mkdir()

    def marking(name):
        return f"open({str(ran / name.replace('/', ' '))!r}, 'w').close()  # airflow dag\n"

    unasked = ["plugins/theirs.py", "dags/their_dag.py", "dags/sitecustomize.py", "dags/hooks.py"]
    unasked += ["dags/airflow_local_settings.py", "plugins/airflow_local_settings.py"]
    unasked += ["dags/helpers/__init__.py", "dags/colorsys.py", "dags/chardet.py", "dags/simplejson.py"]
    imported = ["dags/lib/__init__.py", "dags/lib/shared.py", "plugins/their_tools.py"]
    other = ProjectFolder(tmp_path / "other", owner="billing", bucket=project.bucket)
    other.write({name: marking(name) for name in unasked + imported})
    settings = f"env: {{PYTHONPATH: {project.bucket}/dags, REGION: west}}\nvariables: {{size: 3}}\n"
    overrides = "overrides: {core: {might_contain_dag_callable: hooks.check}}\n"
    other.write({"environments/base.yaml": f"owner: billing\n{settings}{overrides}"}).run("sync", "local")
    with ZipFile(project.bucket / "dags/stray.zip", "w") as members:
        members.writestr("inside.py", marking("zip"))
    (project.bucket / "dags/stray.py").write_text(marking("stray"))
    (points := project.bucket / "dags/hooks-1.dist-info").mkdir()
    (points / "METADATA").write_text("Name: hooks\nVersion: 1\n")
    (points / "entry_points.txt").write_text("[airflow.plugins]\nhooks = hooks:Plugin\n")

    ours = """
        import os, subprocess, sys
        sys.path.insert(0, os.path.dirname(__file__))
        import colorsys, helpers, requests, their_tools
        from airflow.models import Variable
        from lib import mine, shared
        subprocess.run([sys.executable, "-c", ""], check=True)
        assert (os.environ["REGION"], os.getenv("REGION"), Variable.get("size")) == ("west", "west", "3")
    """
    indirect = "import logging.config\nlogging.config._resolve('hooks')\n"
    project.write({"dags/helpers.py": "X = 1", "dags/lib/mine.py": "", "dags/indirect.py": indirect + dag('"i"')})
    project.write({"dags/ours.py": dedent(ours) + dag('"ours", schedule=None')})
    findings = [finding for finding in deep_findings([define(project, version)])[0] if finding.rule != "slow-import"]
    assert sorted(path.name.replace(" ", "/") for path in ran.iterdir()) == imported
    assert sorted((finding.rule, finding.location.file) for finding in findings) == [
        ("import-not-checked", "dags/indirect.py"),
        ("shadowed-module", "dags/helpers.py"),
    ]


def test_environments_share_a_run_unless_a_value_that_was_read_differs(project):
    define(project, "2.11", "variables: {size: 1, unread: 1}")
    project.write(
        {
            "dags/a.py": dag(body="from airflow.models import Variable; int(Variable.get('size'))"),
            "environments/same.yaml": "bucket: ./same\nvariables: {unread: 2}",
            "environments/wrong.yaml": "bucket: ./wrong\nvariables: {size: big}",
        }
    )
    result = project.run("check", "--deep", exit_code=3)
    assert result.stderr.count("Importing the DAGs") == 2
    assert "invalid literal for int() with base 10: 'big'. (In wrong.)" in result.stdout


def test_files_that_work_in_airflow_are_no_error(project):
    with ZipFile(archive := BytesIO(), "w") as members:
        members.writestr("inside.py", dag('"zipped", schedule=None'))
    query = "from airflow.models import Pool; Pool.get_pools()"
    project.write(
        {
            "dags/a.py": "from b import LIMIT\n" + dag('"a", schedule=None'),
            "dags/b.py": "LIMIT = 1\n" + dag('"b", schedule=None'),
            "dags/pools.py": dag('"pools", schedule=None', query),
            "dags/packed.zip": archive.getvalue(),
            "dags/mounted.py": MOUNTED + dag("name, schedule=None"),
            "dags/conf/name.txt": "mounted",
            "dags/conf/tools.py": "",
        }
    )
    result = probed(define(project, "2.11"))
    assert [place for place in places(result.findings) if place[0] != "slow-import"] == [
        ("imports-dag-file", "dags/a.py", 0)
    ]
    files = {dag_id: found.file for dag_id, found in result.dags.items()}
    assert files == {name: f"dags/{name}.py" for name in ("a", "b", "pools", "mounted")} | {"zipped": "dags/packed.zip"}


def test_the_newest_airflow_lists_and_loads_files(project):
    project.write({"environments/base.yaml": "owner: analytics\nairflow: 3.4.1", "dags/.airflowignore": "c.py"})
    project.write({"dags/a.py": dag(), "dags/b.py": dag(body="1 / 0"), "dags/c.py": dag(body="1 / 0")})
    result = probed(Project(project.root).load("local"))
    assert (list(result.dags), places(result.findings)) == (["d"], [("import-error", "dags/b.py", 5)])


def test_a_killed_command_leaves_no_process(project):
    marker = project.root / "pid"
    body = f"import os, time; open({str(marker)!r}, 'w').write(str(os.getppid())); time.sleep(1)"
    project.write({f"dags/d{number}.py": dag(body=body) for number in range(2000)})
    define(project, "2.11")
    with project.spawn("schedule", "local") as command:
        while not (pid := marker.exists() and marker.read_text()):
            assert command.poll() is None
            time.sleep(0.05)
        child = psutil.Process(int(pid))
        command.kill()
    deadline = time.monotonic() + 100
    while is_alive(child):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_slow_file_is_named(project):
    project.write({"dags/slow.py": dag(body="import time; time.sleep(1.6)")})
    env, counts, progress = define(project, "2.11", "overrides: {core: {dagbag_import_timeout: 15}}"), [], Progress()
    progress.count = lambda label, done, total: counts.append((done, total))
    result = probe(env, scan(env.root, env.sources).files, progress)
    assert (counts[0], counts[-1]) == ((0, 1), (1, 1))
    assert places(result.findings) == [("slow-import", "dags/slow.py", 0)]


def test_settings_that_stop_airflow_are_a_finding(project):
    project.write({"dags/a.py": dag()})
    (finding,) = probed(define(project, "2.11", "overrides: {core: {dagbag_import_timeout: soon}}")).findings
    assert (finding.rule, "soon" in finding.message) == ("airflow-does-not-start", True)


def test_dag_factory(project):
    tasks = "{a: {operator: airflow.operators.bash.BashOperator, bash_command: 'true'}}"
    project.write(
        {
            "requirements.txt": "dag-factory==1.1.0",
            "dags/load.py": "import airflow\nfrom dagfactory import load_yaml_dags\nload_yaml_dags(globals())",
            "dags/made.yml": f"made: {{schedule: '@daily', start_date: 2026-01-01, tasks: {tasks}}}",
        }
    )
    project.write({"environments/base.yaml": "owner: analytics\nairflow: 2.11.2\nrequirements: requirements.txt"})
    result = probed(Project(project.root).load("local"))
    assert (result.failed, result.dags["made"].schedule) == ([], "0 0 * * *")


def scheduled(dag_id, schedule, zone="UTC", catchup=False):
    start = f'pendulum.datetime(2026, 1, 1, tz="{zone}")'
    return TASK + dag(f'"{dag_id}", schedule={schedule}, start_date={start}, catchup={catchup}', ONE_TASK)


def test_a_preview_of_no_dag_fails(project):
    define(project.write({"dags/helper.py": ""}), "2.11")
    assert "nothing-checked" in project.run("schedule", "local", exit_code=3).stderr


def test_the_preview_marks_clock_changes_and_shows_intervals(project, version):
    project.write(
        {
            "dags/night.py": scheduled("night", '"30 2 * * *"', "Europe/Berlin"),
            "dags/delta.py": scheduled("delta", "timedelta(days=10)", catchup=True),
            "dags/manual.py": scheduled("manual", "None"),
            "dags/once.py": scheduled("once", '"@once"'),
        }
    )
    define(project, version)
    delta, manual, night, once = project.json("schedule", "local", "--from", "2026-03-28")["dags"]
    assert [(run["utc"], run["local"]) for run in night["runs"]] == [
        ("2026-03-28T01:30:00Z", "2026-03-28T02:30:00+01:00"),
        ("2026-03-29T01:30:00Z", "2026-03-29T03:30:00+02:00"),
        ("2026-03-30T00:30:00Z", "2026-03-30T02:30:00+02:00"),
    ]
    assert [run["note"] for run in night["clock_changes"]] == [
        "clocks go forward: 02:30 does not exist on 2026-03-29",
        "clocks go back: 02:30 comes twice on 2026-10-25",
        "clocks go forward: 02:30 does not exist on 2027-03-28",
    ]
    assert (
        night["runs"][0]["interval_start"] == {"2.11": "2026-03-27T01:30:00Z", "3.3": "2026-03-28T01:30:00Z"}[version]
    )
    assert [run["utc"][:10] for run in delta["runs"]] == ["2026-04-01", "2026-04-11", "2026-04-21"]
    assert (manual["runs"], once["runs"], night["at_once"]) == ([], [], [])
    (once,) = project.json("schedule", "local", "once")["dags"]
    assert [run["utc"] for run in once["at_once"]] == ["2026-01-01T00:00:00Z"]


def test_the_chart_counts_a_week_of_runs_by_their_hour(project, version):
    schedules = {
        "daily": '"@daily"',
        "sunday": '"0 0 * * 0"',
        "monday": '"0 0 * * 1"',
        "minutely": '"* * * * *"',
        "delta": "timedelta(minutes=20)",
        "manual": "None",
    }
    project.write({f"dags/{name}.py": scheduled(name, schedule) for name, schedule in schedules.items()})
    project.write({"dags/office.py": scheduled("office", '"*/10 9-10 * * 1-5"', "Europe/Berlin")})
    define(project, version)
    when = "--from", "2027-03-24T12:30"  # a Wednesday; Berlin's clocks go forward on the Sunday
    chart = project.json("schedule", "local", *when)["runs_by_hour"]
    assert (chart["end"], chart["without_runs"], chart["not_counted"]) == ("2027-03-31T12:30:00Z", ["manual"], [])
    steady = 60 + 3
    extra = {each["hour"]: (each["runs"] - 7 * steady, each["most_in_a_day"] - steady) for each in chart["hours"]}
    assert {hour: counts for hour, counts in extra.items() if counts != (0, 0)} == {
        0: (7 + 1 + 1, 2),
        7: (3 * 6, 6),
        8: (5 * 6, 6),
        9: (2 * 6, 6),
    }
    rows = project.run("schedule", "local", "daily", "sunday", "manual", *when).stdout.split("\n\n")[1].splitlines()
    assert [row.split() for row in rows[2:4]] == [["00:00-00:59", "2", "8", "██████", "2"], ["01:00-23:59", *"000"]]


def test_a_run_fires_on_unpause_although_catchup_is_off(project):
    project.write({"dags/a.py": scheduled("weekly", '"0 22 * * 6"'), "dags/b.py": dag(body="1 / 0")})
    define(project, "2.11")
    pause = "--paused-since", "2027-01-09T09:00", "--from", "2027-01-12"
    result = project.run("schedule", "local", "weekly", "-n", "1", *pause, exit_code=3)
    _, missed, following = result.stdout.splitlines()
    assert "2027-01-09 22:00" in missed
    assert missed.endswith("starts on unpause, although catchup is off")
    assert "2027-01-09 22:00 to 2027-01-16 22:00" in following
    assert "dags/b.py:5: error import-error" in result.stderr


def test_a_long_pause_shows_the_last_runs_and_no_count_that_was_cut_short(project, version):
    schedules = {"often": '"*/5 * * * *"', "seldom": '"0 0 1 * *"'}
    project.write({f"dags/{name}.py": scheduled(name, cron, catchup=True) for name, cron in schedules.items()})
    project.write({"dags/latest.py": scheduled("latest", schedules["often"])})
    define(project, version)
    pause = "--paused-since", "2026-02-10", "--from", "2027-01-12T10:02"
    latest, often, seldom = (each["at_once"] for each in project.json("schedule", "local", "-n", "2", *pause)["dags"])
    assert [run["utc"] for run in latest] == ["2027-01-12T10:00:00Z"]
    assert [run["utc"] for run in often] == ["2027-01-12T09:55:00Z", "2027-01-12T10:00:00Z"]
    assert [run["utc"][:10] for run in seldom] == ["2026-12-01", "2027-01-01"]
    assert often[0]["note"].endswith("makes up over 1,000 missed")
    assert seldom[0]["note"].endswith("makes up 11 missed")
