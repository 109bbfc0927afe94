from datetime import UTC, datetime, timedelta

import pytest
from croniter import croniter
from hypothesis import given, settings
from hypothesis import strategies as st

from composerkit.checks.dags.cron import parse_cron
from composerkit.checks.dags.discovery import loaded_files
from composerkit.checks.dags.program import Program
from composerkit.checks.dags.rules.schedules import schedule_findings
from tests.checks.dags.helpers import HEAD, dag, environment, findings_of, in_memory, places, rules

COMPOSER_3 = "image: composer-3-airflow-2.11.1-build.21"
IMPORTS = HEAD + (
    "import os, requests as http\n"
    "from airflow.models import Variable as V\n"
    "from airflow.decorators import dag, task, task_group\n"
    "from airflow.hooks.base import BaseHook\n"
    "from airflow.utils.session import create_session\n"
    "from airflow.providers.postgres.hooks.postgres import PostgresHook\n"
    "from airflow.operators.bash import BashOperator\n"
    "from airflow.utils.trigger_rule import TriggerRule\n"
    "from airflow.providers.google.cloud.operators import dataproc as dp\n"
    "from google.cloud import bigquery\n"
)
CLUSTER = (
    'with DAG("d", schedule=None):\n'
    '    up = dp.DataprocCreateClusterOperator(task_id="a")\n'
    '    down = dp.DataprocDeleteClusterOperator(task_id="b")\n'
)

WRONG = [
    ("parse-time-variable", 'V.get("k", 1)'),
    ("parse-time-variable", 'with DAG("d", schedule=None):\n    BashOperator(env={"k": V.get("k", 1)})'),
    ("parse-time-variable", '@dag(schedule=None)\ndef d():\n    V.get("k", 1)\nd()'),
    ("parse-time-variable", '@task_group\ndef g():\n    V.get("k", 1)\ng()'),
    ("parse-time-variable", '@task\ndef t(k=V.get("k", 1)): pass'),
    ("parse-time-variable", 'class C:\n    def __init__(self): self.f()\n    def f(self): V.get("k", 1)\nC()'),
    ("parse-time-connection", 'BaseHook.get_connection("c")'),
    ("parse-time-connection", 'hook = PostgresHook()\nhook.get_records("select 1")'),
    ("parse-time-database", "with create_session() as session: pass"),
    ("parse-time-network", 'http.get("https://example.org").json()'),
    ("parse-time-network", 'bigquery.Client().query("select 1")'),
    ("moving-start-date", 'DAG("d", schedule=None, start_date=datetime.now() - timedelta(1))'),
    (
        "moving-start-date",
        'today = pendulum.today()\nargs = {"start_date": today}\nDAG("d", schedule=None, default_args=args)',
    ),
    ("frequent-schedule", 'd = DAG("d", schedule="*/2 * * * *", catchup=False)'),
    ("frequent-schedule", 'd = DAG("d", schedule=timedelta(minutes=4), catchup=False)'),
    ("catchup-by-default", 'd = DAG("d", schedule="@daily", default_args={"catchup": False})'),
    ("cluster-without-teardown", CLUSTER),
    (
        "fail-stop-trigger-rule",
        'with DAG("d", schedule=None, fail_stop=True):\n    BashOperator(trigger_rule="all_done")',
    ),
    (
        "fail-stop-trigger-rule",
        'd = DAG("d", schedule=None, fail_stop=True)\nBashOperator(dag=d, trigger_rule=TriggerRule.ONE_FAILED)',
    ),
    ("missing-variable", '@task\ndef t(): os.environ["EXPORT_BUCKET"]'),
    ("missing-variable", 'BashOperator(bash_command="echo {{ var.value.region }}")'),
    ("AIR002", 'DAG("d", catchup=False)'),
]
RIGHT = [
    '@dag(schedule=None)\ndef d():\n    @task\n    def t(): V.get("k", 1)\n    t()\nd()',
    'def run(): http.get(V.get("k", 1))\nBashOperator(on_failure_callback=run, x=lambda: V.get("k", 1))',
    'class Op(BashOperator):\n    def execute(self, context): V.get("k", 1)\nOp()',
    'if __name__ == "__main__":\n    V.get("k")',
    'from settings import Variable\nVariable.get("k")',
    'hook = PostgresHook()\nbigquery.Client().dataset("d")',
    'DAG("d", schedule=None, start_date=datetime(2026, 1, 1), params={"start_date": datetime.now()})',
    'd = DAG("d", schedule="*/5 * * * *", catchup=False)',
    'd = DAG("d", schedule="@daily", start_date=datetime(2020, 1, 1), catchup=True)',
    'd = DAG("d", schedule="@daily")\nd.catchup = False',
    'd = DAG("d", schedule="@daily", **shared)',
    'd = DAG("d", schedule="@once")',
    "def make(**kwargs):\n    return [DAG(**kwargs), dag(**kwargs)]",
    '@dag(\n    "d", **shared)\ndef d(): pass',
    'd = DAG("d", "A description", None)',
    CLUSTER + "    down.as_teardown(setups=up)",
    CLUSTER.replace("    down", 'with DAG("e", schedule=None):\n    down'),
    'with DAG("d", schedule=None, fail_stop=True):\n    BashOperator(trigger_rule="all_success")\n'
    'with DAG("e", schedule=None):\n    BashOperator(trigger_rule="all_done")',
    'os.getenv("A"), os.environ["AIRFLOW_HOME"], "{{ var.value.get(\'k\', 1) }}"',
    'if "A" in os.environ:\n    os.environ["A"]',
    'def t():\n    try: V.get("k")\n    except KeyError: pass',
]


@pytest.mark.parametrize(("rule", "code"), WRONG)
def test_wrong(project, rule, code):
    assert rules(findings_of(project, {"dags/a.py": IMPORTS + code})) == [rule]


@pytest.mark.parametrize("code", RIGHT)
def test_right(project, code):
    assert findings_of(project, {"dags/a.py": IMPORTS + code}) == []


@pytest.mark.parametrize(("base", "found"), [(COMPOSER_3, []), ("airflow: 2.11.2", ["missing-variable"])])
def test_only_composer_sets_its_variables(project, base, found):
    assert rules(findings_of(project, {"dags/a.py": IMPORTS + 'os.environ["GCS_BUCKET"]'}, base)) == found


def test_a_stand_in_may_stand_for_what_another_environments_backend_holds(project):
    files = {
        "dags/a.py": IMPORTS + 'def t(): V.get("key")',
        "environments/local.yaml": "bucket: ./b\nstand_ins: {variables: {key: x}}",
        "environments/prod.yaml": "bucket: gs://acme\noverrides: {secrets-backend: a.B}",
    }
    assert findings_of(project, files) == []


def test_an_option_counts_with_its_reference_filled_in(project, monkeypatch):
    monkeypatch.setenv("SYNTAX", "glob")
    files = {"dags/a.py": dag(), "dags/a_old.py": dag(), "dags/.airflowignore": "*_old.py"}
    assert (
        findings_of(project, files, 'airflow: 2.11.2\noverrides: {core-dag_ignore_file_syntax: "${env:SYNTAX}"}') == []
    )


def test_a_comment_above_a_line_of_sql_silences_it(project):
    query = "-- composerkit: ignore[missing-variable]\nselect {{ var.value.one }}"
    project.write({"dags/a.py": dag(body="run(sql='q.sql')"), "dags/q.sql": query})
    assert project.json("check")["findings"] == []
    assert project.write({"dags/q.sql": query.partition("\n")[2]}).json("check")["findings"]


def test_an_option_counts_also_as_a_variable(project):
    files = {"dags/a.py": dag(), "dags/a_old.py": dag(), "dags/.airflowignore": "*_old.py"}
    assert findings_of(project, files, "airflow: 2.11.2\nenv: {AIRFLOW__CORE__DAG_IGNORE_FILE_SYNTAX: glob}") == []


def test_parse_time_follows_calls_into_shared_modules(project):
    helper = "from airflow.models import Variable as V\ndef early():\n    V.get('k', 1)\ndef late(): V.get('k', 1)"
    files = {
        "dags/a.py": "import lib\nlib.early()\n" + dag(body="run(python_callable=lib.late)"),
        "dags/lib/__init__.py": "from .settings import early, late",
        "dags/lib/settings.py": helper,
        "dags/lib/unused.py": helper + "\nearly()",
    }
    found = findings_of(project, files)
    assert places(found) == [("parse-time-variable", "dags/lib/settings.py", 3)]
    assert "every parse of dags/a.py" in found[0].message


def test_duplicate_ids_are_an_error_unless_one_file_is_ignored(project):
    found = findings_of(project, {"dags/a.py": dag(), "dags/b.py": dag()})
    assert places(found) == [("duplicate-dag-id", "dags/b.py", 4)]
    assert (found[0].severity, "dags/a.py:4" in found[0].message) == ("error", True)
    assert findings_of(project, {"dags/.airflowignore": "b.py"}) == []


def test_migration_rules_apply_to_airflow_3_only(project):
    files = {"dags/a.py": 'from airflow import DAG\nd = DAG("d", schedule_interval=None)'}
    assert findings_of(project, files) == []
    found = findings_of(project, files, "airflow: 3.3.1")
    assert [(finding.rule, finding.severity) for finding in found] == [("AIR311", "warning"), ("AIR301", "error")]


PLUGIN = "from airflow.plugins_manager import AirflowPlugin\nclass P(AirflowPlugin):\n    name = 'p'\n    "


@pytest.mark.parametrize(
    ("files", "base", "expected"),
    [
        ({"plugins/p.py": PLUGIN + "operators = [Mine]"}, COMPOSER_3, ["plugin-registers-operators"]),
        ({"plugins/p.py": PLUGIN + "operators = []\n    macros = [f]"}, COMPOSER_3, []),
        ({"plugins/p.py": PLUGIN + "timetables = [Workdays]"}, COMPOSER_3, ["plugin-not-on-scheduler"]),
        ({"plugins/p.py": PLUGIN + "timetables = [Workdays]"}, "image: composer-2.17.15-airflow-2.11.1", []),
        ({"plugins/p.py": PLUGIN + "listeners = [x]  # on_dag_run_failed"}, COMPOSER_3, ["plugin-not-on-scheduler"]),
        ({"plugins/p.py": PLUGIN + "listeners = [x]  # on_task_instance_failed"}, COMPOSER_3, []),
        ({"plugins/lib/a.py": "X = 1", "plugins/lib/b.py": "import os"}, COMPOSER_3, ["plugin-shared-code"]),
        ({"plugins/lib/a.py": "X = 1", "plugins/.airflowignore": "lib", "plugins/__init__.py": ""}, COMPOSER_3, []),
    ],
)
def test_plugins(project, files, base, expected):
    assert rules(findings_of(project, files, base)) == expected


@pytest.fixture
def two_stages(project):
    return project.write(
        {
            "environments/local.yaml": None,
            "environments/staging.yaml": "composer: {project: acme-staging, location: europe-west1, name: airflow}",
            "environments/prod.yaml": """
                composer: {project: acme-prod, location: europe-west1, name: airflow}
                env: {EXPORT_BUCKET: acme-exports}
                variables: {region: eu}
            """,
        }
    )


def test_a_variable_that_one_environment_lacks(two_stages):
    files = {
        "dags/a.py": IMPORTS + '@task\ndef t(): os.getenv("EXPORT_BUCKET")\nBashOperator(bash_command="run.sh")',
        "dags/run.sh": "set -e\necho {{ var.value.region }}",
    }
    found = findings_of(two_stages, files, COMPOSER_3, only=["staging"])
    assert places(found) == [("missing-variable", "dags/a.py", 15), ("missing-variable", "dags/run.sh", 2)]
    assert "`EXPORT_BUCKET` is read with no default, and is set in prod but not in staging" in found[0].message
    assert findings_of(two_stages, files, COMPOSER_3, only=["prod"]) == []


def test_an_environment_that_lacks_them_all_does_not_bury_a_real_gap(project):
    shared = ", ".join(f"v{number}: x" for number in range(8))
    reads = "; ".join(f'V.get("{key}")' for key in ("region", *(f"v{number}" for number in range(8))))
    files = {
        "environments/staging.yaml": f"bucket: ./staging\nvariables: {{{shared}}}",
        "environments/prod.yaml": f"bucket: ./prod\nvariables: {{{shared}, region: eu}}",
        "dags/a.py": f"{IMPORTS}@task\ndef t(): {reads}",
    }
    real, many = findings_of(project, files)
    assert "`region` is read with no default, and is set in prod but not in local, staging" in real.message
    assert (many.location.file, many.message[:11]) == ("environments/local.yaml", "8 Variables")


@pytest.mark.parametrize(
    ("code", "flagged"),
    [
        ('table = "select * from acme-prod.sales.orders"', True),
        ('path = f"gs://acme-exports/{day}"', True),
        ('run(project_id="acme-prod")', True),
        ('"""Ran in acme-prod."""  # acme-prod', False),
        ('PROJECTS = {"prod": "acme-prod", "staging": "acme-staging"}', False),
        ('if project == "acme-prod": print("we are in acme-prod now")', False),
        ('other = "acme-prod-archive"', False),
    ],
)
def test_one_environments_place_in_code(two_stages, code, flagged):
    found = findings_of(two_stages, {"dags/a.py": dag(body=code)}, COMPOSER_3)
    assert rules(found) == ["environment-in-code"] * flagged


def schedule_messages(arguments, env=None):
    files, env = in_memory({"dags/a.py": dag(f'"d", {arguments}')}), env or environment()
    found = schedule_findings(Program(files, loaded_files(files, env), {}), env, datetime(2027, 1, 2, 12, tzinfo=UTC))
    return [finding.message for finding in found]


def test_catchup_counts_the_runs_that_it_would_start():
    daily = 'schedule="@daily", start_date=datetime(2026, 1, 1)'
    assert "start 366 runs" in schedule_messages(daily)[0]
    assert "start 36 runs" in schedule_messages("schedule=timedelta(hours=1), start_date=datetime(2027, 1, 1)")[0]
    assert schedule_messages(daily, environment("3.3.1")) == []
    assert schedule_messages(daily, environment(overrides={"scheduler": {"catchup_by_default": "False"}})) == []


def test_a_time_that_clock_changes_skip_and_repeat():
    berlin = 'catchup=False, start_date=pendulum.datetime(2026, 1, 1, tz="Europe/Berlin")'
    (message,) = schedule_messages(f'schedule="30 2 * * *", {berlin}')
    assert "02:30 does not exist on 2027-03-28 and 02:30 comes twice on 2027-10-31" in message
    for harmless in ("30 3 * * *", "30 2 * * 1", "30 * * * *"):
        assert schedule_messages(f'schedule="{harmless}", {berlin}') == []
    assert schedule_messages('schedule="30 2 * * *", catchup=False, start_date=datetime(2026, 1, 1)') == []


@settings(max_examples=40)
@given(
    st.tuples(
        st.sampled_from(["0", "10,40"]),
        st.sampled_from(["0", "9-11", "*/8"]),
        st.sampled_from(["*", "1,15", "28"]),
        st.sampled_from(["*", "*/2"]),
        st.sampled_from(["*", "mon-fri", "7"]),
    ).map(" ".join),
    st.datetimes(datetime(2023, 11, 1), datetime(2024, 3, 1)),
)
def test_counting_agrees_with_stepping(expression, first):
    first = first.replace(microsecond=0)
    last, steps, count = first + timedelta(days=45), croniter(expression, first - timedelta(seconds=1)), 0
    while steps.get_next(datetime) <= last:
        count += 1
    assert parse_cron(expression).count(first, last) == count


def test_the_repositorys_own_project_is_clean(project, pytestconfig):
    project.root = pytestconfig.rootpath
    assert project.json("check", "--strict")["findings"] == []
    assert project.json("generate", "--check")["changes"] == []


def test_what_still_works_in_airflow_3_is_not_called_removed(project):
    code = "from airflow.datasets import Dataset\nDataset('dag')"
    (found,) = findings_of(project, {"dags/a.py": code}, "airflow: 3.3.1")
    assert "is deprecated. It still works" in found.message


def test_a_leftover_breakpoint_is_found(project):
    text = "def f():\n    breakpoint()\n    import pdb; pdb.set_trace()\nif __name__ == '__main__':\n    breakpoint()"
    found = findings_of(project, {"dags/a.py": f"import lib\n{dag()}", "dags/lib.py": text})
    assert places(found) == [("leftover-breakpoint", "dags/lib.py", line) for line in (2, 3)]


def test_the_ssh_hook_of_compute_engine_looks_nothing_up_when_it_is_made(project):
    hooks = "from airflow.providers.google.cloud.hooks import compute_ssh, gcs\n"
    found = findings_of(
        project, {"dags/a.py": hooks + dag(body="compute_ssh.ComputeEngineSSHHook()\n    gcs.GCSHook()")}
    )
    assert places(found) == [("parse-time-connection", "dags/a.py", 7)]
