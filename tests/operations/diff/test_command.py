"""`diff` through the command line: contents with no Airflow, and DAGs under a real one."""

import pytest

from tests.support.airflow import IMAGES


def lines(document):
    return {file["name"]: file["lines"] for file in document["files"]}


def test_files_are_compared_with_the_bucket_as_it_is_or_with_a_kept_release(project):
    project.write({"dags/a.sql": "one\n", "dags/b.sql": "kept\n"}).run("sync", "local")
    project.write({"dags/a.sql": "two\n"}).run("sync", "local")
    assert "No file differs" in project.run("diff", "local", "--files", "--exit-code").stdout
    (project.bucket / "dags/b.sql").write_text("password = 'by-hand-1'\n")
    project.write({"dags/c.bin": b"\0"})
    assert lines(project.json("diff", "local", "--files", "--exit-code", exit_code=4)) == {
        "dags/b.sql": ["-password = '***'", "+kept"],
        "dags/c.bin": [" (binary, or too large to show)"],
    }
    assert lines(project.json("diff", "local", "--files", "--release", 1))["dags/a.sql"] == ["-one", "+two"]
    assert "does not exist" in project.run("diff", "local", "--files", "--release", 9, exit_code=2).stderr


def test_a_new_mode_and_a_byte_that_is_no_utf_8_are_shown(project):
    project.write({"dags/a.sh": "run", "dags/b.txt": b"caf\xe9"}).run("sync", "local")
    (project.write({"dags/b.txt": b"caf\xe8"}).root / "dags/a.sh").chmod(0o755)
    shown = {"dags/a.sh": [" (now executable)"], "dags/b.txt": [r"-caf\xe9", r"+caf\xe8"]}
    assert lines(project.json("diff", "local", "--files")) == shown


def test_the_base_is_the_merge_base_and_needs_no_bucket(project):
    project.commit({"dags/a.sql": "one\n", "environments/prod.yaml": "bucket: gs://nowhere"})
    project.git("branch", "feature")
    project.commit({"dags/later.sql": "on main\n"})
    project.git("checkout", "-q", "feature")
    project.write({"dags/a.sql": "two\n"})
    assert lines(project.json("diff", "prod", "--files", "--base", "main")) == {"dags/a.sql": ["-one", "+two"]}
    assert "no commit `--all`" in project.run("diff", "prod", "--base=--all", exit_code=2).stderr


def test_a_base_that_cannot_be_read_replaces_the_pipelines_report(project):
    base = project.commit({"dags/a.sql": "one\n", "environments/prod.yaml": "bukket: gs://nowhere"})
    project.commit({"environments/prod.yaml": "bucket: gs://nowhere"})
    assert "Nothing was compared" in project.run("diff", "prod", "--base", base, exit_code=1).stderr
    project.run(
        "ci", "diff", "", "prod", env={"GITLAB_CI": "true", "CI_MERGE_REQUEST_DIFF_BASE_SHA": base}, exit_code=1
    )
    assert "Nothing was compared" in (project.root / ".composerkit/reports/diff.md").read_text()


SALES = """
    import datetime, tempfile, time, uuid, pendulum
    from airflow import DAG
    from airflow.decorators import task
    from airflow.models.baseoperator import BaseOperator
    from lib import tables

    class Query(BaseOperator):
        template_fields = ("sql",)
        def __init__(self, sql, **options):
            super().__init__(**options)
            self.sql = sql

    with DAG("sales", schedule="@daily", start_date=datetime.datetime.now(), catchup=False):
        moving = [datetime.date.today(), pendulum.now(), time.time(), uuid.uuid4(), object(), __file__]
        Query(task_id="moving", sql=f"{moving} {tempfile.mktemp()} {set('abcdefgh')}")
        for region in ("eu", "us"):
            Query(task_id=region, sql=f"insert into {tables.TABLE}.{region} -- {{{{ ds }}}}")
        Query(task_id="branch", sql="{% if dag_run.conf.full %}all{% else %}" + tables.SOME + "{% endif %}")
        Query(task_id="script", sql="run.sh {{ var.value.target }} {{ var.value.db_password }}")

        @task
        def count():
            return tables.count(1)

        count()
"""
TABLES = "TABLE, SOME, LIMIT = 'sales', 'some', 10\ndef count(n):\n    more = n + 1\n    return min(more, LIMIT)\n"
FACTORY = """
    from pathlib import Path
    from airflow import DAG
    for f in (Path(__file__).parent / "conf").glob("*.yml"):
        globals()[f.stem] = DAG(f.stem, schedule=None)
"""
NEW = """
    import datetime
    from airflow import DAG
    start, end = datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 10)
    dag = DAG("new", schedule="@daily", start_date=start, end_date=end, catchup=True)
    other = DAG("next", schedule="@daily", start_date=datetime.datetime(2999, 1, 1))
"""


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2.11", "3.3"])
def test_under_real_airflow(project, version):
    def base(target, password):
        return f"owner: analytics\nimage: {IMAGES[version]}\nvariables: {{target: {target}, db_password: {password}}}"

    files = {"dags/sales.py": SALES, "dags/lib/tables.py": TABLES, "dags/factory.py": FACTORY, "dags/run.sh": "one"}
    files |= {"dags/conf/one.yml": "", "dags/conf/two.yml": "", "dags/breaks.py": FACTORY.replace("conf", "none")}
    project.commit(files | {"environments/base.yaml": base("old", "hunter2")})
    project.run("sync", "local")

    moved = "def total(n: int):\n    'Why.'\n    result = n + 1  # how\n    return min(result, 10)\n"
    refactored = "from lib.sums import total as count\nTABLE, SOME = 'sales', 'some'\n"
    project.write({"dags/lib/sums.py": moved, "dags/lib/tables.py": refactored, "dags/sales.py": SALES + "    # end\n"})
    assert "No change in behaviour" in project.run("diff", "local", "--base", "HEAD", "--exit-code").stdout

    (project.bucket / "dags/run.sh").write_text("by hand")
    said = project.run("diff", "local", "--exit-code", exit_code=4).stdout
    assert ("what the bucket holds for dags/run.sh" in said, "No change" in said) == (True, False)
    (project.bucket / "dags/run.sh").write_text("one")

    edited = TABLES.replace("'sales', 'some', 10", "'orders', 'few', 20")
    project.write({"dags/sales.py": SALES, "dags/lib/tables.py": edited, "dags/conf/two.yml": None, "dags/new.py": NEW})
    project.write({"dags/run.sh": "two", "dags/lib/sums.py": None, "environments/base.yaml": base("new", "sesame42")})
    if version == "3.3":
        planned = project.json("deploy", "local", "--dry-run")["diff"]
        assert planned["summary"].startswith("DAGs: 2 added, 1 changed, 1 removed, 1 as before.")
    found = project.write({"dags/breaks.py": "import airflow.dag_that_is_not"}).json("diff", "local", exit_code=1)
    assert [(dag["dag_id"], dag["status"], dag["indirect"], len(dag["next_runs"])) for dag in found["dags"]] == [
        ("new", "added", False, 0),
        ("next", "added", False, 3),
        ("sales", "changed", True, 0),
        ("two", "removed", True, 0),
    ]
    changes = {
        (*(each["task"] for each in change["affects"]), change["name"]): [x for x in change["lines"] if x[0] == "+"]
        for change in found["changes"]
    }
    assert changes == {
        ("branch", "sql (under other conditions)"): ['+["few"]'],
        ("count", "count"): ["+LIMIT = 20"],
        ("eu", "us", "sql"): [f"+insert into orders.eu -- 2027-01-{14 if version == '2.11' else 15}"],
        ("script", "file dags/run.sh"): ["+two"],
        ("script", "sql"): ["+run.sh new ***"],
    }
    [warning], [gap] = found["warnings"], found["not_compared"]
    assert "with 10 runs since 2024-01-0" in warning["message"]
    assert ("`dags/breaks.py` does not load" in gap, "dag_that_is_not" in gap) == (True, True)
    assert "hunter2" not in str(found)
