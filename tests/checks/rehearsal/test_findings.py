"""What becomes of a task's fault: silencing, deploys, upgrades, and tasks that cannot be checked."""

import socket

import pytest

from tests.checks.rehearsal.cases_templates import HEAD
from tests.support.airflow import IMAGES

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _on_airflow_2(project):
    project.write({"environments/base.yaml": f"owner: analytics\nimage: {IMAGES['2.11']}\n"})


def showing(arguments="", above="", dag_id="d", **texts):
    tasks = "".join(f"    Show(task_id={name!r}, text={text!r})\n" for name, text in texts.items())
    return f"{HEAD}{above}\nwith DAG({dag_id!r}, **ONCE, {arguments}):\n{tasks}"


def of_tasks(findings):
    return sorted(
        (fault["task"], finding["severity"], finding["rule"])
        for finding in findings
        for fault in finding.get("affects", ())
    )


def test_a_deploy_is_refused_only_for_faults_that_the_live_release_lacks(project):
    project.write({"dags/d.py": showing(old="q.sql"), "dags/q.sql": "{{ typo }}"})
    assert "template-undefined" in project.run("deploy", "local", exit_code=3).stderr
    project.run("sync", "local")

    project.write({"dags/d.py": showing(above="\n\n", old="q.sql", fine="{{ ds }}"), "dags/q.sql": "\n{{ typo }}"})
    assert "The live release has the same problem" in project.run("deploy", "local").output

    project.write({"dags/d.py": showing(old="q.sql", new="q.sql")})
    assert "It is new for `d.new`" in project.run("deploy", "local", exit_code=3).stderr
    project.write({"dags/q.sql": "{{ typo }} {# composerkit: ignore[template-undefined] #}"}).run("deploy", "local")


def test_a_template_that_the_dag_file_reads_itself_is_named_with_its_line(project):
    read = "    Show(task_id='t', text=open(os.path.dirname(__file__) + '/q.sql').read())\n"
    project.write({"dags/d.py": showing() + read, "dags/q.sql": "select\r\n{{ typo }}\r\n"})
    (finding,) = project.json("check", "--deep", exit_code=3)["findings"]
    assert (finding["location"]["file"], finding["location"]["line"]) == ("dags/q.sql", 2)


def test_silencing_one_place_of_a_shared_cause_leaves_the_other(project):
    comment = "  # composerkit: ignore[template-undefined]\n"
    project.write({f"dags/{name}.py": showing(dag_id=name, t="{{ macros.nope() }}") for name in "ab"})
    project.write({"dags/a.py": (project.root / "dags/a.py").read_text().rstrip() + comment})
    findings = project.json("check", "--deep", exit_code=3)["findings"]
    assert [each["location"]["file"] for each in findings] == ["dags/b.py"]
    project.write({"dags/b.py": (project.root / "dags/b.py").read_text().rstrip() + comment}).run("check", "--deep")


def test_a_fault_that_a_changed_setting_causes_is_new(project):
    settings = f"owner: analytics\nimage: {IMAGES['2.11']}\nenv: {{KEY: %s}}"
    dag = showing("params={os.environ['KEY']: 1}", t="{{ params.size }}")
    project.write({"environments/base.yaml": settings % "size", "dags/d.py": dag}).run("sync", "local")
    project.write({"environments/base.yaml": settings % "count"})
    assert "params.size" in project.run("deploy", "local", exit_code=3).stderr


def test_an_upgrade_is_stopped_by_each_name_that_the_target_lacks_and_not_by_old_faults(project):
    project.write({"dags/d.py": showing(removed="{{ execution_date }} {{ prev_ds }}", old="{{ typo }}")})
    project.run("sync", "local")
    report = project.json("env", "upgrade", "local", "--to", IMAGES["3.3"], "--dry-run", "--yes", exit_code=3)
    assert of_tasks(report["findings"]) == [
        ("old", "warning", "template-undefined"),
        ("removed", "error", "template-undefined"),
        ("removed", "error", "template-undefined"),
    ]


def test_an_upgrade_calls_no_dag_as_before_whose_tasks_may_fail(project):
    templates = {
        "on_the_first": "{% if logical_date.day == 1 %}{{ prev_ds }}{% endif %}",
        "template_pull": "{{ ti.xcom_pull(key='a') }}",
        "asks_first": "{% if logical_date.day == 1 and prev_ds is defined %}{{ prev_ds }}{% endif %}",
    }
    functions = {
        "default": "c.get('execution_date')",
        "formatted": "'{next_ds}'.format(**c)",
        "schedule": "c['dag'].schedule_interval",
        "gone": "airflow.utils.dates.days_ago(1)",
        "pull": "c['ti'].xcom_pull(key='a')",
        "right": "'{ds} {{next_ds}}'.format(**c), airflow.utils.dates.cron_presets, c['ti'].xcom_pull('t')",
    }
    project.write({f"dags/{name}.py": showing("catchup=False", "", name, t=text) for name, text in templates.items()})
    for name, code in functions.items():
        text = showing("catchup=False", "import airflow.utils.dates", name)
        project.write({f"dags/{name}.py": f"{text}    task(task_id='t')(lambda **c: ({code}))()"})
    report = project.json("env", "upgrade", "local", "--to", IMAGES["3.3"], "--dry-run", exit_code=3)["report"]
    assert {each["dag_id"]: each["status"] for each in report["outcomes"]} == {
        **dict.fromkeys(["formatted", "schedule", "gone"], "fails"),
        **dict.fromkeys(["on_the_first", "template_pull", "default", "pull"], "differs"),
        **dict.fromkeys(["asks_first", "right"], "as_before"),
    }


def test_a_module_from_beyond_the_sources_is_no_error(project):
    def importing(name, folder):
        above = f"import sys\nsys.path.append({folder!r})"
        return showing(above=above, dag_id=name) + f"    @task\n    def late():\n        import {name}\n    late()\n"

    for name in ("early", "stored"):
        (project.bucket / "data/libs").mkdir(parents=True, exist_ok=True)
        (project.bucket / f"data/libs/{name}.py").write_text("")
    project.write(
        {
            "dags/a.py": importing("stored", "/home/airflow/gcs/data/libs") + "import early\n",
            "dags/b.py": importing("company", "/opt/company"),
            "dags/c.py": importing("airflow.composer.utils", "."),
            "dags/d.py": f"{HEAD}open('/var/secrets/key.json')",
        }
    )
    findings = project.json("check", "--deep")["findings"]
    assert [(each["location"]["file"], each["rule"]) for each in findings] == [
        ("dags/b.py", "task-import"),
        ("dags/c.py", "task-import"),
        ("dags/d.py", "import-not-checked"),
    ]


def test_what_cannot_be_known_is_neither_an_error_nor_a_pass_and_no_macro_connects(project, tmp_path):
    other = project.__class__(tmp_path / "other", owner="other", bucket=project.bucket)
    other.write({"plugins/theirs.py": "", "dags/theirs.txt": ""}).run("sync", "local")
    with socket.create_server(("127.0.0.1", 0)) as server:
        macros = f"""user_defined_macros={{
            "fetch": lambda: __import__("socket").create_connection({server.getsockname()}),
            "secret": lambda: __import__("airflow.models").models.Variable.get("secret"),
        }}"""
        project.write(
            {
                "dags/a.py": showing(macros, reaches="{{ fetch().body }} {{ secret() }} {{ typo }}"),
                "dags/b.py": showing("template_searchpath='/opt/sql'", dag_id="b", elsewhere="q.sql"),
                "dags/c.py": showing("user_defined_macros={'end': os.abort}", dag_id="c", ends="{{ end() }}"),
                "dags/e.py": showing(dag_id="e", theirs="{{ macros.theirs.f() }}"),
                "dags/f.py": showing("template_searchpath='/home/airflow/gcs/dags/q'", dag_id="f", mounted="m.sql"),
                "dags/q/m.sql": "\n{{ ds }",
            }
        )
        findings = project.json("check", "--deep", exit_code=3)["findings"]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert of_tasks(findings) == [
        ("", "warning", "task-not-checked"),
        ("elsewhere", "warning", "task-not-checked"),
        ("mounted", "error", "template-syntax"),
        ("reaches", "error", "template-undefined"),
        ("theirs", "warning", "template-undefined"),
    ]
    assert {"file": "dags/q/m.sql", "line": 2, "column": 0} in [finding["location"] for finding in findings]
