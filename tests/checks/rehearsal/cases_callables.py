"""Callables, callbacks and XCom pulls that are wrong, each beside one that is right."""

CALLS = """\
from contextlib import contextmanager
from datetime import datetime
from functools import partial, wraps
from airflow import DAG
from airflow.decorators import task
from airflow.models import DagRun
from airflow.models.baseoperator import BaseOperator
from airflow.operators.python import ExternalPythonOperator, PythonOperator, get_current_context
from airflow.sensors.python import PythonSensor
from callables_lib import shared
from airflow.utils.session import provide_session
import importlib, json, os, sys

LIMIT = 3

def load(table, ds=None):
    return True

def reserved(params): pass

def with_table(function):
    @wraps(function)
    def wrapper(**options):
        return function(table="t", **options)
    return wrapper

def careful(ti, **context):
    import json, os.path
    from six.moves import urllib
    try:
        import not_installed_anywhere
    except ImportError:
        pass
    if context["ds"] == "never":
        import not_installed_either
    if "execution_date" in context:
        print(context["execution_date"])
    context["mine"] = context["table"]
    print(context["mine"], ti.xcom_pull(task_ids="missing_argument"))
    from callables_lib.late import fine
    fine()

def skip():
    from airflow.exceptions import AirflowSkipException
    raise AirflowSkipException

def skips_first():
    skip()
    import never_reached

@contextmanager
def best_effort():
    try:
        yield
    except Exception:
        pass

def swallowed():
    with best_effort():
        import only_tried

def by_name():
    return importlib.import_module("named_and_absent")

class Table:
    def __init__(self, name): pass
    def load(self, day, *, mode="append"): pass
    @staticmethod
    def named(name): pass

def helps_itself():
    def inner(first, /, second=1, *more, third, **others): pass
    inner(1, 2, 3, third=4, first=5), Table("t").load(1, mode=2), Table("t").named("t"), Table(**{"name": "t"})
    try:
        Table()
    except TypeError:
        pass

def misspelt_keyword():
    Table("t").load(dya=1)

def too_many_for_a_helper():
    from callables_lib.late import fine
    fine(1)

def counts_tries(try_number): pass

def in_a_test(test_mode): pass

def timed(ti):
    return ti.duration

def on_the_engine():
    from airflow import settings
    settings.engine.connect().close()

def alone():
    return LIMIT

def comprehends():
    return [json.dumps(number) for number in (1, 2)]

def uses_os():
    return os.getcwd()

def self_contained(ds):
    import json
    return json.dumps(ds)

def report(context):
    print(context["dag_run"].get_task_instances())

class Count(BaseOperator):
    def execute(self, context):
        self.count()

    def count(self):
        from airflow.utils.session import create_session
        with create_session() as session:
            session.query(DagRun).count()

class Renamed(BaseOperator):
    def execute(self, ctx):
        pass

class InSession(BaseOperator):
    @provide_session
    def execute(self, context, session=None):
        session.query(DagRun).count()

with DAG("calls", schedule="@once", start_date=datetime(2026, 1, 1)):
    PythonOperator(task_id="missing_argument", python_callable=load)
    PythonOperator(task_id="too_many", python_callable=lambda: None, op_args=[1])
    PythonOperator(task_id="reserved", python_callable=reserved, op_args=[1])
    PythonOperator(task_id="dropped", python_callable=partial(load, "t"), op_kwargs={"tabel": 1})
    PythonOperator(task_id="wrapped", python_callable=with_table(load))
    PythonOperator(task_id="careful", python_callable=careful, op_kwargs={"table": "t"})
    PythonSensor(task_id="sensor", python_callable=load)
    PythonOperator.partial(task_id="mapped", python_callable=load).expand(op_kwargs=[{"ds": 1}])
    PythonOperator.partial(task_id="mapped_well", python_callable=load).expand(op_args=[["t"]])
    task(task_id="flow_mapped")(load).expand_kwargs([{"table": 1, "extra": 2}])
    ExternalPythonOperator(task_id="alone", python=sys.executable, python_callable=alone, expect_airflow=False)
    ExternalPythonOperator(task_id="contained", python=sys.executable, python_callable=self_contained)
    PythonOperator(task_id="callback", python_callable=lambda: None, on_success_callback=report)
    Count(task_id="operator"), Renamed(task_id="renamed_context"), InSession(task_id="in_session")
    PythonOperator(task_id="bound", python_callable=partial(lambda **given: given["table"], table="t"))
    helped = helps_itself, misspelt_keyword, too_many_for_a_helper
    for function in (skips_first, swallowed, by_name, counts_tries, timed, on_the_engine, *helped):
        PythonOperator(task_id=function.__name__, python_callable=function)
    PythonOperator(task_id="in_a_test", python_callable=in_a_test)
    PythonOperator(task_id="dated_twice", python_callable=lambda ds: None, op_args=["{{ ds }}"])
    for function in (comprehends, uses_os):
        ExternalPythonOperator(task_id=function.__name__, python=sys.executable, python_callable=function)

    @task
    def imports():
        from callables_lib.late import broken
        broken()

    @task
    def renamed():
        from callables_lib.late import gone

    @task
    def old_key():
        shared.day(get_current_context())

    @task.branch
    def unknown_key(**context):
        return context["tabel"]

    @task
    def database():
        return len(DagRun.find(dag_id="calls"))

    @task
    def pulls(ti=None):
        ti.xcom_pull(task_ids="carefull")

    @task
    def pulls_wrongly(**context):
        instance: object = context["ti"]
        instance.xcom_pull(task_id="careful")

    @task
    def relation(dag_run=None):
        return len(dag_run.task_instances)

    @task.branch
    def branch():
        return "carful"

    @task.branch
    def branch_well(ds=None):
        return ["careful"] if ds else None

    pulls_wrongly(), relation(), branch(), branch_well()
    imports(), renamed(), old_key(), unknown_key(), database(), pulls()
"""


def files(version):
    return {
        "dags/calls.py": CALLS,
        "dags/callables_lib/__init__.py": "",
        "dags/callables_lib/shared.py": "def day(values):\n    return str(values['execution_date'])\n",
        "dags/callables_lib/late.py": "def fine(): pass\n\ndef broken():\n    from . import absent\n",
    }


def also_fail(version):
    return {"calls.comprehends"}


def expected(version):
    both = {
        "missing_argument": ("error", "task-arguments", '"missing_argument"'),
        "too_many": ("error", "task-arguments", '"too_many"'),
        "reserved": ("error", "task-arguments", '"reserved"'),
        "dropped": ("warning", "task-arguments", '"dropped"'),
        "sensor": ("error", "task-arguments", '"sensor"'),
        "mapped": ("error", "task-arguments", '"mapped"'),
        "flow_mapped": ("error", "task-arguments", '"flow_mapped"'),
        "alone": ("error", "task-import", "return LIMIT"),
        "imports": ("error", "task-import", "import absent"),
        "renamed": ("error", "task-import", "import gone"),
        "unknown_key": ("error", "context-key", 'context["tabel"]'),
        "pulls": ("warning", "missing-task", '"carefull"'),
        "pulls_wrongly": ("error", "task-arguments", "instance.xcom_pull"),
        "relation": ("error", "task-database", "dag_run.task_instances"),
        "branch": ("error", "missing-task", '"carful"'),
        "renamed_context": ("error", "task-arguments", "self, ctx"),
        "skips_first": ("warning", "task-import", "never_reached"),
        "swallowed": ("warning", "task-import", "only_tried"),
        "misspelt_keyword": ("error", "task-arguments", "dya=1"),
        "too_many_for_a_helper": ("error", "task-arguments", "fine(1)"),
        "by_name": ("error", "task-import", "named_and_absent"),
        "counts_tries": ("error", "task-arguments", "python_callable=function"),
        "dated_twice": ("error", "task-arguments", '"dated_twice"'),
        "comprehends": ("warning", "task-import", "json.dumps(number)"),
    }
    on_airflow_2 = {"uses_os": ("error", "task-import", "os.getcwd")}
    on_airflow_3 = {
        "in_session": ("error", "task-database", "def execute(self, context, session"),
        "in_a_test": ("error", "task-arguments", '"in_a_test"'),
        "timed": ("error", "task-database", "ti.duration"),
        "on_the_engine": ("error", "task-database", "settings.engine"),
        "old_key": ("error", "context-key", "values['execution_date']"),
        "database": ("error", "task-database", "DagRun.find"),
        "operator": ("error", "task-database", "create_session()"),
        "callback": ("warning", "task-database", "get_task_instances"),
    }
    findings = both | (on_airflow_2 if version == "2.11" else on_airflow_3)
    return {f"calls.{task}": finding for task, finding in findings.items()}
