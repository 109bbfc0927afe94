"""Templates that are wrong, each beside one that is right."""

from io import BytesIO
from textwrap import dedent
from zipfile import ZipFile

HEAD = """\
import os
from datetime import datetime
from airflow import DAG
from airflow.decorators import task
from airflow.models.baseoperator import BaseOperator
from airflow.models.param import Param
try:
    from airflow.sdk import Asset
except ImportError:
    from airflow import Dataset as Asset

ONCE = {"schedule": "@once", "start_date": datetime(2026, 1, 1)}

class Show(BaseOperator):
    template_fields = ("text",)
    template_ext = (".sql",)

    def __init__(self, text, **options):
        super().__init__(**options)
        self.text = text

    def execute(self, context):
        pass
"""

SCHEDULED = '''
from airflow.operators.trigger_dagrun import TriggerDagRunOperator

class Job:
    template_fields = ("query",)

    def __init__(self, query):
        self.query = query

class Regional(Show):
    def render_template_fields(self, context, jinja_env=None):
        context["region"] = "eu"
        super().render_template_fields(context, jinja_env)

def ratio(number):
    return 1 / number  # in a macro

def is_listening(port):
    import socket
    return socket.socket().connect_ex(("127.0.0.1", port)) == 0

with DAG(
    "t_once", **ONCE, params={"table": "sales"},
    user_defined_macros={"ratio": ratio, "is_listening": is_listening}, user_defined_filters={"loud": str.upper},
):
    @task
    def rows():
        return [{"name": "a,b", "size": 3}]

    found = rows()
    found >> Show(task_id="right", outlets=[Asset("t_asset")], text=[
        "sql/right.sql",
        Job("{{ ds }} {{ params.table | loud }} {{ ratio(2) }} {{ macros.house.cents(2) }} {{ is_listening(9) }}"),
        found,
        """{% set rows = ti.xcom_pull(task_ids='rows') %}{% set names = [] %}
        {% for row in rows %}{% for key, value in row.items() %}{% do names.append(key) %}{% endfor %}{% endfor %}
        {{ names[1] }} {{ '%d' % (rows[0].size + 1) }} {{ ('x' ~ rows[0].name).split(',')[1] }} {{ rows | tojson }}
        {% set first, second = rows[0].name.split(',') %}{{ first in 'abc' }} {{ 'abcdef'[:rows[0].size] }}
        {% if dag_run.conf.get('day') %}{% set day = dag_run.conf.day %}{% else %}{% set day = ds %}{% endif %}
        {{ macros.ds_add(day, 1) }} {{ var.value.get('region', 'eu').upper() }} {{ unset | default(run_id) }}
        {% if rows | length > 0 %}{% set top = rows[0] %}{% endif %}{{ top }} {% raw %}{{ theirs }}{% endraw %}""",
    ])
    Regional(task_id="own_rendering", text="{{ region }}")
    Show.partial(task_id="mapped").expand(text=["{{ ti.map_index }}"])
    Show.partial(task_id="mapped_on_xcom").expand(text=found)
    Show(task_id="doubt", text="{% if dag_run.conf.get('full') %}{{ only_if_full }}{% endif %}")
    Show(task_id="both_sides", text="{% if dag_run.conf.get('full') %}a{% else %}b{% endif %}{{ after_both }}")
    Show(task_id="syntax", text="{{ ds }")
    Show(task_id="filter", text="{{ ds | quiet }}")
    Show(
        task_id="name",
        text="""select 1
        where day = '{{ dss }}'""",
    )
    Show(task_id="param", text="{{ params.tabel }}")
    Show(task_id="macro", text="{{ macros.house.euros(2) }}")
    Show(task_id="macro_fails", text="{{ ratio(0) }}")
    Show(task_id="pull", text="{{ ti.xcom_pull(task_id='rows') }}")
    Show(task_id="nested", text={"jobs": [Job("{{ in_a_job }}")]})
    Show.partial(task_id="mapped_wrong").expand(text=["fine", "{{ in_a_list }}"])
    Show(task_id="missing", text="sql/missing.sql")
    Show(task_id="included", text="sql/includes_wrong.sql")
    Show(task_id="included_too", text="sql/includes_wrong.sql")
    Show(task_id="includes_missing", text="sql/includes_missing.sql")
    Show(task_id="open_comment", text="sql/open_comment.sql")
    Show(task_id="without_context", text="{% import 'sql/day.sql' as day %}{{ day.quoted() }}")
    Show(task_id="with_context", text="{% import 'sql/day.sql' as day with context %}{{ day.quoted() }}")
    Show(task_id="chosen_file", text="{% from dag_run.conf.get('f', 'sql/tools.sql') import quoted %}{{ quoted(1) }}")
    Show.partial(task_id="mapped_params", text="{{ params.name }}").expand(params=found)
    Show(task_id="plain_date", text="{{ dag_run.logical_date.in_timezone('UTC') }}")
    Show(task_id="dates", text="{{ logical_date.add(days=1) - dag_run.logical_date }} {{ 0 < ti.try_number < 9 }}")
    Show(task_id="unquoted", text="{{ ti.xcom_pull(task_ids=rows) }}")
    found >> Show(task_id="source", text="sql/source.sql")
    found >> Show(task_id="no_source", text="sql/no_source.sql")
    Show.partial(task_id="mapped_relation").expand(text=["{{ ti.dag_model.dag_id }}"])
    Show(task_id="removed", text="{{ next_ds }}")
    Show(task_id="removed_attribute", text="{{ dag_run.execution_date }}")

with DAG("t_native", **ONCE, render_template_as_native_obj=True, params={"sizes": [1, 2]}):
    Show(task_id="right", text="{{ params.sizes + [3] }}")
    Show(task_id="wrong", text="{{ natively }}")

with DAG("t_asset", schedule=[Asset("t_asset")], start_date=datetime(2026, 1, 1)):
    Show(task_id="right", text="{{ dag_run.run_id }} {{ ds | default('none') }}")
    Show(task_id="dated", text="{{ ds_nodash }}")
    Show(task_id="events", text="{{ dag_run.consumed_dataset_events[0].timestamp }}")
    Show(task_id="given_events", text="{{ triggering_%s_events | length }}" % Asset.__name__.lower())

with DAG("t_controller", **ONCE):
    TriggerDagRunOperator(task_id="trigger", trigger_dag_id="t_triggered", conf={"country": "nl"})

with DAG("t_triggered", schedule=None, is_paused_upon_creation=False, params={"size": 1}):
    Show(task_id="handed_over", text="{{ params.country }}")

with DAG("t_manual", schedule=None, start_date=datetime(2026, 1, 1), params={"day": Param(type="string")}):
    Show(task_id="undeclared", text="{{ params.country }}")
    Show(task_id="default", text="{{ macros.ds_add(params.until, 1) }}", params={"until": "YYYY-MM-DD"})
    Show(task_id="right", text="{{ macros.ds_add(params.day, 1) }}")
    Show(task_id="dated", text="{{ ts_nodash }}")
'''

ZIPPED = """
with DAG("t_zip", **ONCE, template_searchpath=os.path.dirname(os.path.dirname(__file__))):
    Show(task_id="right", text="sql/right.sql")
    Show(task_id="inside", text="inside.sql")

    @task
    def late_import():
        import zipped_beside

    late_import()
"""

PLUGIN = """
from airflow.plugins_manager import AirflowPlugin

def cents(euros):
    return euros * 100

class House(AirflowPlugin):
    name = "house"
    macros = [cents]
"""

CONF = {"t_manual": {"day": "2026-01-01", "until": "2026-01-02"}}


def files(version):
    with ZipFile(archive := BytesIO(), "w") as zipped:
        zipped.writestr("t_zipped.py", HEAD + ZIPPED)
        zipped.writestr("zipped_beside.py", "")
        zipped.writestr("inside.sql", "select 1")
    return {
        "dags/t_templates.py": HEAD + SCHEDULED,
        "dags/t_packed.zip": archive.getvalue(),
        "dags/sql/right.sql": "\ufeff{% import 'sql/tools.sql' as tools %}\r\n{{ tools.quoted(run_id) }}".encode(),
        "dags/sql/tools.sql": "{% macro quoted(text) %}'{{ text }}'{% endmacro %}",
        "dags/sql/includes_wrong.sql": "select 1\n{% include 'sql/wrong.sql' %}",
        "dags/sql/wrong.sql": "select 1\n\nfrom {{ in_a_file }}",
        "dags/sql/includes_missing.sql": "select 1\n{% include 'sql/gone.sql' %}",
        "dags/sql/open_comment.sql": "select 1\n-- ${#items}",
        "dags/sql/day.sql": "{% macro quoted() %}'{{ ds }}'{% endmacro %}",
        "dags/sql/source.sql": "{{ ti.xcom_pull('rows')[0] }} {% raw %}{{ ti.xcom_pull('theirs') }}{% endraw %}",
        "dags/sql/no_source.sql": "select\n{{ ti.xcom_pull('rowz')[0] }}",
        "plugins/house.py": dedent(PLUGIN),
    }


def also_fail(version):
    return {"t_once.no_source"}


def expected(version):
    on_airflow_3 = {
        "t_once.removed": ("error", "template-undefined", "next_ds"),
        "t_once.removed_attribute": ("error", "template-undefined", "dag_run.execution_date"),
        "t_native.wrong": ("warning", "template-undefined", "natively"),
        "t_asset.events": ("error", "template-undefined", "consumed_dataset_events"),
        "t_once.mapped_relation": ("error", "template-undefined", "dag_model"),
        "t_asset.dated": ("error", "template-needs-date", "ds_nodash"),
        "t_manual.dated": ("warning", "template-needs-date", "ts_nodash"),
    }
    return {
        "t_once.doubt": ("warning", "template-undefined", "only_if_full"),
        "t_once.both_sides": ("error", "template-undefined", "after_both"),
        "t_once.syntax": ("error", "template-syntax", "{{ ds }"),
        "t_once.filter": ("error", "template-syntax", "quiet"),
        "t_once.name": ("error", "template-undefined", "dss"),
        "t_once.param": ("error", "template-undefined", "tabel"),
        "t_once.macro": ("error", "template-undefined", "euros"),
        "t_once.macro_fails": ("error", "template-error", "# in a macro"),
        "t_once.pull": ("error", "template-error", "task_id='rows'"),
        "t_once.nested": ("error", "template-undefined", "in_a_job"),
        "t_once.mapped_wrong": ("error", "template-undefined", "in_a_list"),
        "t_once.missing": ("error", "template-not-found", "missing.sql"),
        "t_once.included": ("error", "template-undefined", "in_a_file"),
        "t_once.included_too": ("error", "template-undefined", "in_a_file"),
        "t_once.includes_missing": ("error", "template-not-found", "gone.sql"),
        "t_once.open_comment": ("error", "template-syntax", "${#items}"),
        "t_once.without_context": ("error", "template-undefined", "macro quoted()"),
        "t_once.plain_date": ("error", "template-undefined", "dag_run.logical_date.in_timezone"),
        "t_once.unquoted": ("error", "template-undefined", "task_ids=rows"),
        "t_once.no_source": ("warning", "missing-task", "rowz"),
        "t_once.mapped_relation": ("error", "template-error", "dag_model"),
        "t_asset.events": ("error", "template-error", "consumed_dataset_events"),
        "t_manual.undeclared": ("error", "template-undefined", '"undeclared"'),
        "t_manual.default": ("warning", "template-error", "params.until"),
        "t_native.wrong": ("error", "template-undefined", "natively"),
        "t_zip.inside": ("error", "template-not-found", ""),
        **(on_airflow_3 if version == "3.3" else {"t_zip.late_import": ("error", "task-import", "")}),
    }
