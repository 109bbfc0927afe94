"""Each case is a DAG, in which `OLD` and `NEW` mark an edit. One pair of loads under real Airflow serves them all."""

import io
import json
import re
import zipfile
from textwrap import dedent

import pytest

from tests.support.airflow import IMAGES
from tests.support.project import ProjectFolder

pytestmark = pytest.mark.slow

HEAD = """
import datetime, functools, os, sys
from airflow import DAG
from airflow.decorators import task, task_group
from airflow.models import Variable
from airflow.models.param import Param
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator

dag = DAG("ID", schedule=None)

def run(function, **options):
    return PythonOperator(task_id="t", python_callable=function, dag=dag, **options)

def bash(command, task_id="t", **options):
    return BashOperator(task_id=task_id, bash_command=command, dag=dag, **options)
"""
LOADER = """
class Loader:
    def __init__(self, table):
        self.table = table
    def load(self):
        print(self.table, {})
    def unused(self):
        print({})
"""
# Each shows `after` among its new lines.
CHANGED = {
    "loop_default": "for table in ['<before|after>']:\n    run(lambda table=table: print(table))",
    "closure": "def make(table):\n    return lambda: print(table)\nrun(make('<before|after>'))",
    "partial": "def load(table):\n    print(table)\nrun(functools.partial(load, '<before|after>'))",
    "bound_method": LOADER.format(1, 1) + "run(Loader('<before|after>').load)",
    "object_state": LOADER.format(1, 1) + "LOADER = Loader('<before|after>')\nrun(lambda: LOADER.load())",
    "new_object": LOADER.format(1, 1) + "run(lambda: Loader('<before|after>').load())",
    "object_argument": LOADER.format("'<before|after>'", 1) + "run(lambda job: job.load(), op_args=[Loader('a')])",
    "method_of_a_result": LOADER.format("'<before|after>'", 1)
    + "def make():\n    return Loader('a')\nrun(lambda: make().load())",
    "table_of_classes": LOADER.format("'<before|after>'", 1) + "ALL = {'a': Loader}\nrun(lambda k: ALL[k](1).load())",
    "property": "class A:\n    @property\n    def x(self):\n        return '<before|after>'\nrun(lambda: A().x)",
    "computed_name": "def step_a():\n    return '<before|after>'\nrun(lambda name: globals()[name]())",
    "cached": "@functools.cache\ndef table():\n    return '<before|after>'\nrun(lambda: table())",
    "two_lambdas": "first, second = lambda: 1, lambda: '<before|after>'\nrun(second)",
    "other_library": "from <math|cmath> import sqrt as after\nrun(lambda: after(2))",
    "one_decorator_twice": """
        def timed(function):
            def wrapper():
                return function()
            return wrapper
        @timed
        def first():
            return 1
        @timed
        def second():
            return '<before|after>'
        run(lambda: first() + second())
    """,
    "overridden_method": """
        class Mine(BashOperator):
            def get_env(self, context):
                return {"a": "<before|after>"}
        Mine(task_id="t", bash_command="true", dag=dag)
    """,
    "class_attribute": """
        class Mine(BashOperator):
            shell = "<before|after>"
        Mine(task_id="t", bash_command="true", dag=dag)
    """,
    "callback": "def tell(context):\n    print('<before|after>')\nbash('true', on_failure_callback=tell)",
    "macro": """
        def table(name):
            return name + '<before|after>'
        dag.user_defined_macros = {"table": table}
        bash("load {{ table(dag_run.conf.name) }}")
    """,
    "mapped": "BashOperator.partial(task_id='t', dag=dag).expand(bash_command=['a', '<before|after>'])",
    "mapped_group": """
        @task_group
        def group(table):
            task(task_id="t")(lambda table: None)(table)
        with dag:
            group.expand(table=["a", "<before|after>"])
    """,
    "lazy_import": "def load():\n    from lazy import TABLE\n    print(TABLE)\nrun(load)",
    "from_config": "bash(open(os.path.dirname(__file__) + '/conf/tables.txt').read())",
    "included_sql": "bash(\"{% include 'sql/part.sql' %}\")",
    "variable_in_code": "run(lambda: Variable.get('target'))",
    "variable_with_default": "bash(\"{{ var.value.get('target', 'x') }}\")",
    "variable_as_json": "bash('{{ var.json.tables.sales }}')",
    "environment": "bash('load $TARGET')",
    "formatted": "SQL = '<before|after> {}'\nrun(lambda: SQL.format(1))",
    "looked_up": "TABLES = {'a': '<before|after>'}\nrun(lambda name: TABLES.get(name))",
    "long_pattern": "import re\nFIND = re.compile('x' * 300 + '<before|after>').match\nrun(lambda: FIND('x'))",
    "enum_value": "import enum\nclass Zone(enum.Enum):\n    EU = '<before|after>'\nrun(lambda: Zone.EU.value)",
    "enum_by_name": "import enum\nclass Zone(enum.Enum):\n    EU = '<before|after>'\nrun(lambda name: Zone[name])",
    "field_default": "import typing\nclass Job(typing.NamedTuple):\n    to: str = '<before|after>'\nrun(lambda: Job())",
    "post_init": """
        import dataclasses
        @dataclasses.dataclass
        class Job:
            def __post_init__(self):
                self.table = '<before|after>'
        run(lambda: Job())
    """,
    "subclass": "class A: ...\nclass B(A):\n    table = '<before|after>'\nrun(lambda: A.__subclasses__())",
    "alias": "class before: ...\nclass after: ...\nKind = <before|after>\nrun(lambda: Kind())",
    "global_name": "TO = '<before|after>'\ndef load():\n    global TO\n    TO += 'x'\nrun(load)",
    "dispatched": """
        load = functools.singledispatch(print)
        @load.register(int)
        def _(row):
            return '<before|after>'
        run(lambda: load(1))
    """,
    "run_if": "with dag:\n    task.run_if(lambda context: '<before|after>')(task(task_id='t')(lambda: 1))()",
    "sets_a_variable": "TO = '<before|after>'\nos.environ['SET_AS_IT_LOADS'] = TO\nbash('load')",
    "other_day": "bash('{% if logical_date.day == 1 %}<before|after>{% endif %}')",
    "other_params": "bash(\"{% include 'sql/full.sql' %}\", params={'full': False})",
    "nested_query": "run(print, op_kwargs={'job': {'query': 'select \"<before|after>\"\\nfrom t'}})",
    "secrets": """
        API_TOKEN = "<hunter2|sesame42>-in-code"
        dag.params["db_password"] = "<hunter2|sesame42>-param"
        dag.params["login"] = Param("<hunter2|sesame42>-login", format="password")
        config = open(os.path.dirname(__file__) + "/conf/db.yaml").read().split()[-1]
        bash(
            f"<before|after> -p{API_TOKEN} {{{{ params.db_password }}}} {{{{ params.login }}}} {config} "
            f"{os.environ['DB_SECRET']} "
            "{{ var.json.tables.api_key }} " + Variable.get("hook") + os.environ["AIRFLOW_CONN_DB"],
            env={"PGPASSWORD": "<hunter2|sesame42>-env"},
        )
    """,
}
SAME = {
    "unused_method": LOADER.format(1, "<1|2>") + "run(lambda: Loader('a').load())",
    "renamed_constant": "<A|B> = 'x'\nrun(lambda: print(<A|B>))",
    "other_way_to_import": "<import math|from math import floor>\nrun(lambda: <math.floor|floor>(2))",
    "loop_for_a_list": "<bash('a', 'a'), bash('b', 'b')|[bash(name, name) for name in 'ba']>",
    "answers_any_name": "from sqlalchemy import func\nrun(lambda: func.max(1))",
    "other_json_key": "bash('{{ var.json.tables.stock }}')",
    "same_file_name": "bash('run /other/job.sh --now')",
    "other_member": "import enum\nclass Zone(enum.Enum):\n    EU = 1\n    US = <2|3>\nrun(lambda: Zone.EU.value)",
    "spaces_in_jinja": "bash('<{{ds[:4]}}|{{ ds[:4] }}>')",
    "moving_macros": "bash('{{ macros.uuid.uuid4() }} {{ macros.datetime.now() }}')  # <a|b>",
    "jinja_object": "import jinja2\nTEXT = jinja2.Template('a')\nrun(lambda: TEXT.render())  # <a|b>",
    "moving": "bash(f'{datetime.datetime.now()} {set(dir(os))} {object()} {__import__(\"tempfile\").mkdtemp()}')",
}
OTHERS = {
    "environments/base.yaml": """
        owner: analytics
        image: IMAGE
        env: {TARGET: <before|after>, DB_SECRET: <hunter2|sesame42>-var}
        connections: {db: "postgres://me:<hunter2|sesame42>-conn@host/db"}
        variables:
          target: <before|after>
          hook: "https://me:<hunter2|sesame42>-url@host"
          tables: '{"sales": "<before|after>", "stock": "s", "api_key": "<hunter2|sesame42>-json"}'
    """,
    "dags/lazy.py": "TABLE = '<before|after>'",
    "dags/conf/tables.txt": "<before|after>",
    "dags/conf/db.yaml": "password: hunter2-yaml",
    "dags/sql/part.sql": "<before|after>",
    "dags/sql/full.sql": "{% if params.full %}<before|after>{% endif %}",
    "dags/by_name.py": HEAD.replace("ID", "by_name") + "run(lambda name: __import__(name).TABLE)",
    "dags/scripts/job.sh": "<before|after>",
    "dags/README.md": "<before|after>",
    "dags/grouped.py": HEAD.replace("ID", "grouped")
    + "from airflow.utils.task_group import TaskGroup\nbash('a', task_group=TaskGroup('<old|new>', dag=dag))",
    "dags/renamed.py": HEAD.replace("ID", "<was|now>") + "bash('a')",
    "dags/waits.py": HEAD.replace("ID", "waits")
    + "from airflow.sensors.external_task import ExternalTaskSensor as Sensor\n"
    + "Sensor(task_id='a', external_dag_id='grouped', external_task_group_id='old', dag=dag)\n"
    + "Sensor(task_id='b', external_dag_id='was', dag=dag)",
    "dags/catches_up.py": "import datetime\nfrom airflow import DAG\n"
    + "dag = DAG('catches_up', schedule='@daily', start_date=datetime.datetime(2024, 1, 1), catchup=<False|True>)",
}


def tree(side, version):
    def edited(text):
        return re.sub(r"<([^<|\n]*)\|([^>\n]*)>", rf"\{side}", dedent(text)).replace("IMAGE", IMAGES[version])

    files = {f"dags/{name}.py": HEAD.replace("ID", name) + edited(text) for name, text in (CHANGED | SAME).items()}
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("packed.py", HEAD.replace("ID", "zipped") + "import helper\nrun(helper.load)")
        archive.writestr("helper.py", edited("def load():\n    return '<before|after>'"))
    return files | {name: edited(text) for name, text in OTHERS.items()} | {"dags/packed.zip": packed.getvalue()}


@pytest.fixture(scope="module", params=["2.11", "3.3"])
def found(request, tmp_path_factory):
    project = ProjectFolder(tmp_path_factory.mktemp("cases") / "project")
    project.commit(tree(1, request.param))
    return project.write(tree(2, request.param)).json("diff", "local", "--base", "HEAD")


def test_each_edit_shows_in_its_dag(found):
    shown = {
        each["dag"]
        for change in found["changes"]
        for each in change["affects"]
        if any(line[0] == "+" and "after" in line for line in change["lines"])
    }
    assert {*CHANGED, "zipped"} - shown == set()


def test_a_refactoring_is_as_before(found):
    assert {each["dag_id"] for each in found["outcomes"] if each["status"] == "as_before"} == {*SAME, "waits"}


def test_an_edit_that_nothing_is_seen_to_read_is_not_compared(found):
    by_name, gap = found["not_compared"]
    assert by_name == "`by_name.t`: it imports by a computed name, and so may run `dags/lazy.py`."
    assert gap.startswith("`dags/scripts/job.sh`, which no DAG reads")


def test_a_query_inside_a_structure_reads_as_written(found):
    [change] = (each for each in found["changes"] if each["name"] == "op_kwargs.job.query")
    assert change["lines"] == ['-select "before"', '+select "after"', " from t"]


def test_no_secret_is_shown(found):
    assert re.findall(r"(?:hunter2|sesame42)[\w-]*", json.dumps(found)) == []


def test_what_the_edits_set_off(found):
    said = {(each["rule"], *re.findall("`(.*?)`", each["message"])) for each in found["warnings"]}
    assert said == {
        ("renamed-dag", "was", "now"),
        ("renamed-task", "grouped.old.t", "new.t"),
        ("dangling-reference", "waits.a", "grouped.old"),
        ("dangling-reference", "waits.b", "was"),
        ("runs-at-once", "catches_up", "catchup"),
    }
