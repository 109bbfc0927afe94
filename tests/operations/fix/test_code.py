"""What `--fix` makes of Python files and templates, and what it leaves alone."""

import random

import pytest

from tests.operations.fix.support import NEXT, ON_2, both, dag, fixed, fixed_module

STANDARD = "airflow.providers.standard.operators"
CASES = {
    "imports": f"""
        from airflow import DAG  # still works, on both
        from «airflow.operators.bash_operator→{STANDARD}.bash» import BashOperator as Shell  # ours
        from «airflow.operators.dummy import DummyOperator→{STANDARD}.empty import EmptyOperator»
        «from airflow.operators.dummy_operator import DummyOperator
        →»«from airflow.operators.python_operator import (
            BranchPythonOperator,  # unused
            PythonOperator,
        )→from {STANDARD}.python import BranchPythonOperator
        from {STANDARD}.python import PythonOperator
        # unused»
        «from airflow.utils.decorators import apply_defaults
        →»from airflow.operators.postgres_operator import PostgresOperator
        try:
            from airflow.hooks.base_hook import BaseHook
        except ImportError:
            BaseHook = None

        class Own(Shell):
        «    @apply_defaults
        →»    def __init__(self):
                from «airflow.utils.helpers→airflow.sdk» import chain
                chain(«DummyOperator→EmptyOperator»(task_id="é"), PostgresOperator(postgres_conn_id="x"))

        PythonOperator(task_id="p"«, provide_context=True→»)
        PythonOperator(
            task_id="q",
        «    provide_context=True,
        →»    retries=1,  # stays
        )
    """,
    "modules": f"""
        «→import pendulum
        »import airflow
        from airflow import models
        «from airflow.operators import python_operator
        →»
        from «airflow.operators import bash_operator→{STANDARD}.bash import BashOperator»
        «import airflow.operators.dummy→from {STANDARD}.empty import EmptyOperator»

        with models.DAG("a", «schedule_interval→schedule»=None, start_date=«airflow.utils.dates.days_ago(1, hour=2)→\
pendulum.today("UTC").subtract(days=1).set(hour=2)»):
            «bash_operator.→»BashOperator(task_id="a", «task_concurrency→max_active_tis_per_dag»=1)
            «airflow.operators.dummy.DummyOperator→EmptyOperator»(task_id="b")
    """,
    "attributes": """
        «→from airflow.sdk import BaseOperator
        »import airflow
        from airflow.operators.python import PythonOperator  # an import still finds it

        def first(dag: airflow.models.DAG, task: «airflow.models.baseoperator.→»BaseOperator): ...
    """,
    "dags": """
        '''Docstring.'''
        «→from datetime import timedelta
        »from airflow import DAG
        from airflow.decorators import dag

        SHARED = {'«schedule_interval→schedule»': "@daily", "«concurrency→max_active_tasks»": 2}
        READ = {"schedule_interval": "@daily"}
        print(READ["schedule_interval"])

        def make(name, **options):
            return DAG(name, **options)

        def keeps(name, schedule_interval, **options):
            return DAG(name, «schedule_interval→schedule»=schedule_interval, **options)

        class Ours(DAG):
            pass

        DAG("a", **SHARED), DAG("b", **READ), make("c", «schedule_interval→schedule»=None)
        keeps("d", schedule_interval=None), Ours("e", «schedule_interval→schedule»=None)
        DAG("f", «default_view="graph", →»«timetable→schedule»=None)
        DAG("g", «→schedule=timedelta(days=1), »default_args=imported)
        DAG(
            "h",
            default_args={"depends_on_past": True«→, "ignore_first_depends_on_past": True»},
            «→schedule=timedelta(days=1),
            »start_date=START,
        )
        DAG("never_started", default_args=dict(depends_on_past=True«→, ignore_first_depends_on_past=True»))
        MERGED_ARGS = {**shared(), **{"depends_on_past": True«→, "ignore_first_depends_on_past": True»}}
        BODY = {"depends_on_past": True}

        @dag(«schedule_interval→schedule»=None)
        def decorated(): ...
    """,
    "strings": dag(
        f'''"""{{{{ execution_date }}}} in a docstring"""
    name = execution_date = "x"
    Run(a="é\\n{{{{«execution_date→logical_date»}}}} execution_date", b='{{{{ «next_ds→{NEXT} | ds» }}}}')
    Run(a=f"{{execution_date}} {{{{{{{{ «execution_date→logical_date».year }}}}}}}}", doc_md="{{{{ next_ds }}}}")
    Run(a="{{{{{{{{ «execution_date→logical_date» }}}}}}}} {{}}".format(1), b="{{{{ execution_date }}}}".format())
    Run(a="{{{{ f(" + name + ", "
          "«execution_date→logical_date») }}}}", params={{"a": "{{{{ next_ds }}}}"}})'''
    ),
    "context": """
        from airflow.decorators import task
        from airflow.models import BaseOperator
        from airflow.operators.python import PythonOperator, get_current_context

        def keys(ds, **kwargs):  # a dag's
            print(kwargs['«execution_date→logical_date»'], kwargs.get("«execution_date→logical_date»"))
            print(f"{«kwargs['tomorrow_ds']→kwargs['logical_date'].add(days=1).strftime('%Y-%m-%d')»}")
            run = kwargs["dag_run"]
            return run.«execution_date→logical_date», run.conf["execution_date"], helper(kwargs)

        def helper(context):
            return context["«execution_date→logical_date»"]

        def given(execution_date, **kwargs):
            return execution_date, kwargs["next_ds"]

        def plain(row, execution_date):
            return row["execution_date"]

        def build(**kwargs):
            HINT = "{{ execution_date }} is the day"
            print(HINT)
            return own(**kwargs)

        def own(**kwargs):
            return kwargs["execution_date"]

        def through_a_factory(execution_date):
            return execution_date

        @task
        def aliased(execution_date):
            return "{{ execution_date }}"

        again = aliased.override(task_id="again")
        again(1), build(python_callable=through_a_factory, execution_date=1)

        def failed(info):
            return info["«execution_date→logical_date»"]

        @task
        def named(«execution_date=None, yesterday_ds=None→logical_date=None»):
            '''Says when.'''
            «→execution_date = logical_date
            yesterday_ds = logical_date.subtract(days=1).strftime("%Y-%m-%d")
            »return execution_date, yesterday_ds, get_current_context()["«execution_date→logical_date»"]

        @task
        def rest(«execution_date, →»**context):
            «→execution_date = context["logical_date"]
            »return execution_date

        @task
        def taken(logical_date, **context):
            return «context["execution_date"]→logical_date»

        @task
        def passed(execution_date):
            return execution_date

        class Own(BaseOperator):
            def execute(self, context):
                return context["«execution_date→logical_date»"], context["prev_execution_date_success"]

        named(), rest(), taken(), passed("{{ ds }}")
        PythonOperator(python_callable=keys, on_failure_callback=failed)
        PythonOperator(python_callable=given, op_kwargs={"execution_date": "{{ ds }}", "next_ds": 1})
        PythonOperator(python_callable=lambda **c: c["«execution_date→logical_date»"])
    """,
    "options": """
        from airflow.configuration import conf  # for a dag
        conf.get('«kubernetes→kubernetes_executor»', 'NAMESPACE'), conf.get("core", "parallelism")
    """,
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_edit(project, case):
    before, after = both(CASES[case])
    assert fixed_module(project, before) == after


# An edit would change what each of these does.
UNCERTAIN = {
    "namesake": "class A:\n def f(self, execution_date): return execution_date\ndef f(ds): A().f(execution_date=ds)",
    "partial": "def f(execution_date): return execution_date\ng = partial(f, execution_date=1)",
    "partial_key": "def f(**c): return c['execution_date']\ng = partial(f, execution_date=1)",
    "in_a_table": "def f(execution_date): return execution_date\nSTEPS = {'f': f}",
    "default_args": "def f(execution_date): return execution_date\nARGS = {'op_kwargs': {'execution_date': 1}}",
    "set_later": "def f(execution_date): return execution_date\ntask.op_kwargs = given",
    "updated": "def f(**c):\n c.update(execution_date=1)\n return c['execution_date']",
    "asked_for": "def f(**c): return c['execution_date'] if 'execution_date' in c else None",
    "global_name": "logical_date = 1\ndef f(execution_date): return execution_date, logical_date",
    "macro_set_later": "dag.user_defined_macros = {'next_ds': 1}\nRun(sql='{{ next_ds }}')",
    "filled_in_by_hand": "def f(ds): return open('own.sql').read().replace('{{ next_ds }}', ds)",
}


def test_what_is_not_certain_is_left(project):
    imports = "from airflow.operators.python import PythonOperator\n"
    files = {
        f"dags/{name}.py": dag("PythonOperator(python_callable=f)", imports=imports + text).replace('"a"', repr(name))
        for name, text in UNCERTAIN.items()
    }
    files["dags/own.sql"] = "select '{{ next_ds }}'"
    assert fixed(project, files) == files


def test_an_import_that_shares_its_line(project):
    text = "from airflow.utils.decorators import apply_defaults\t; import os  # dag\n"
    assert fixed_module(project, text) == "pass\t; import os  # dag\n"


def test_depends_on_past_is_left_where_the_first_run_waited_already(project):
    files = {"dags/a.py": dag(more=", default_args={'depends_on_past': True}")}
    base = ON_2 + "overrides: {scheduler-ignore_first_depends_on_past_by_default: false}"
    assert fixed(project, files | {"environments/base.yaml": base})["dags/a.py"] == files["dags/a.py"]


def test_a_name_that_another_module_takes_as_an_attribute_keeps_its_name(project):
    user = dag(schedule='[common.Dataset("y")]', imports="import common")
    files = {"dags/common.py": 'from airflow import Dataset\n\nX = Dataset("x")\n', "dags/a.py": user}
    project.commit(files | {"environments/base.yaml": "owner: analytics\nairflow: 3.3.1\n"})
    project.run("check", "--fix")
    assert "import Asset as Dataset" in (project.root / "dags/common.py").read_text()


def test_a_name_that_another_module_imports_keeps_its_name(project):
    files = {"dags/common.py": "from airflow.operators.dummy import DummyOperator\n"}
    after = fixed(project, files | {"dags/a.py": dag(imports="from common import DummyOperator")})
    assert after["dags/common.py"] == f"from {STANDARD}.empty import EmptyOperator as DummyOperator\n"


def test_a_dataset_becomes_an_asset_although_ruff_says_that_it_still_works(project):
    imports = "from «airflow.datasets import Dataset→airflow.sdk import Asset»"
    before, after = both(dag(schedule='[«Dataset→Asset»("gs://a")]', imports=imports))
    assert fixed_module(project, before) == after


def test_template_files(project):
    before, after = both(f"""
        -- execution_date {{# {{{{ next_ds }}}} #}} {{% raw %}}{{{{ execution_date }}}}{{% endraw %}}
        {{%- if «execution_date→logical_date».day -%}}
          {{{{ «next_ds_nodash→({NEXT} | ds_nodash)»[:6] }}}} {{% endif %}}
        {{{{ params.execution_date }}}} {{{{ dag_run.«execution_date→logical_date» }}}} {{{{ "next_ds" }}}}
        {{{{ f(execution_date=«execution_date→logical_date») }}}} {{{{ dag_run.conf.execution_date }}}}
        {{% set prev_ds = 1 %}}{{{{ prev_ds }}}} {{{{ tomorrow_ds }}}} {{% include "part.sql" %}}
    """)
    old = "{{ execution_date }}"
    macros = ', user_defined_macros={"tomorrow_ds": 1}'
    files = {"dags/a.py": dag('Run(sql="sql/q.sql", doc_md=open("notes.md"))', more=macros), "dags/sql/q.sql": before}
    others = {"dags/sql/unused.sql": old, "dags/notes.md": old}
    found = fixed(project, files | others | {"dags/part.sql": old})
    assert found == files | others | {"dags/sql/q.sql": after, "dags/part.sql": "{{ logical_date }}"}


@pytest.mark.parametrize(
    ("schedule", "imports", "left"),
    [
        ('"0 */6 * * *"', "", []),
        ("None", "", []),
        ("timedelta(hours=5)", "from datetime import timedelta", []),
        ('"0 9 * * 1-5"', "", ["prev_ds"]),
        ('"@monthly"', "", ["prev_ds"]),
        ("chosen()", "", ["prev_ds"]),
        ('"@once"', "", ["next_ds", "prev_ds"]),
        ('CronTriggerTimetable("@daily")', "from airflow.timetables.trigger import *", ["next_ds", "prev_ds"]),
        ('[Dataset("x")]', "from airflow.datasets import Dataset", ["execution_date", "next_ds", "prev_ds"]),
    ],
)
def test_a_date_is_left_where_a_dag_that_uses_it_makes_it_uncertain(project, schedule, imports, left):
    files = {
        "dags/shared.py": 'SQL = "{{ execution_date }} {{ next_ds }} {{ prev_ds }}"\n',
        "dags/a.py": dag(schedule=schedule, imports=f"import shared\n{imports}"),
        "dags/b.py": dag(imports="import shared").replace('"a"', '"b"'),
        "dags/unrelated.py": dag(schedule='"@once"').replace('"a"', '"c"'),
    }
    text = fixed(project, files)["dags/shared.py"]
    assert [name for name in ("execution_date", "next_ds", "prev_ds") if name in text] == left


def test_any_mix_of_cases_saved_in_any_way_is_edited_alike_and_only_once(project):
    chance, files, wanted = random.Random(16), {}, {}
    for number in range(12):
        start, newline = chance.choice(["", "\ufeff"]), chance.choice(["\n", "\r\n"])
        remarks = "".join(chance.choices(["# ünï\n", "\n", "# execution_date\n", "\f\n"], k=chance.randrange(4)))
        texts = [start + remarks + text.rstrip() for text in both(chance.choice([*CASES.values()]))]
        ending = chance.choice(["", "\n"])
        before, after = ((text + ending).replace("\n", newline) for text in texts)
        name = f'"{number}'
        before, after = (text.replace('DAG("', f"DAG({name}") for text in (before, after))
        files[f"dags/m{number}.py"], wanted[f"dags/m{number}.py"] = before.encode(), after
    assert fixed(project, files) == wanted
