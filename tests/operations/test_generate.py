import json
import runpy

import jinja2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from composerkit.operations.generate.rendering import Template, UnsafeValue

BASE = 'owner: analytics\ngenerate: [{template: t.py.j2, %s, to: "dags/gen/%s.py"}]\n'


@pytest.fixture
def project(project):
    return project.write(
        {
            "environments/base.yaml": BASE % ("parameters: params", "{{ name }}"),
            "t.py.j2": 'ID = "load_{{ name }}"\nVALUE = {{ value }}\n',
            "params/a.yaml": "name: a\nvalue: 1\n",
            "params/b.json": '{"name": "b", "value": [true, null]}',
        }
    )


def generated(project):
    return {path.name: path.read_bytes() for path in (project.root / "dags/gen").glob("*")}


def values(project, name):
    return runpy.run_path(project.root / "dags/gen" / f"{name}.py")


def test_one_file_for_each_set_and_nothing_the_second_time(project):
    assert project.run("generate").stdout == "+ dags/gen/a.py\n+ dags/gen/b.py\nUpdated 2 files; 0 unchanged.\n"
    assert (values(project, "b")["ID"], values(project, "b")["VALUE"]) == ("load_b", [True, None])
    assert project.run("generate").stdout == "Up to date: 2 generated files.\n"


def test_check_fails_when_stale_and_writes_nothing(project):
    project.run("generate")
    before = generated(project)
    project.write({"params/a.yaml": "name: a\nvalue: 2", "params/b.json": None, "params/c.yml": "{name: c, value: 3}"})
    changes = project.json("generate", "--check", exit_code=3)["changes"]
    assert [change["action"] for change in changes] == ["change", "remove", "add"]
    assert generated(project) == before
    project.run("generate")
    assert sorted(generated(project)) == ["a.py", "c.py"]
    project.run("generate", "--check")


def test_files_of_a_removed_generator_go_but_hand_written_ones_and_copies_stay(project):
    project.run("generate")
    project.write({"dags/gen/mine.py": "x = 1", "dags/gen/copy.py": generated(project)["a.py"]})
    project.write({"environments/base.yaml": "owner: analytics"}).run("generate")
    assert sorted(generated(project)) == ["copy.py", "mine.py"]


def test_a_hand_written_file_is_never_replaced(project):
    result = project.write({"dags/gen/a.py": "x = 1"}).run("generate", exit_code=3)
    assert "dags/gen/a.py: error hand-written-file" in result.stderr
    assert generated(project) == {"a.py": b"x = 1"}


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("z.yaml", "name: [z", "invalid-yaml"),
        ("z.yaml", "", "Expected names with their values"),
        ("z.yaml", "name: z\nvalu: 1", "t.py.j2:2 cannot be filled in: 'value' is undefined. Did you mean `valu`?"),
        ("z.yaml", "name: A\nvalue: 1", "would both be written"),
        ("z.yaml", "name: ../z\nvalue: 1", "outside the folder"),
        ("z.yaml", "name: ../../../z\nvalue: 1", "outside the project"),
        ("z.yaml", 'name: "z\\nimport os"\nvalue: 1', "not a plain path"),
        ("z.yaml", "name: ''\nvalue: 1", "not a plain path"),
        ("z.yaml", "name:\nvalue: 1", "is empty"),
        ("z.json", '{"name": "z",}', "not valid JSON"),
        ("z.json", '{"name": "z", "name": "y"}', "`name` is already set"),
        ("z.json", "{}".encode("utf-16"), "not UTF-8"),
    ],
)
def test_one_bad_file_is_named_and_nothing_is_written(project, name, text, says):
    stderr = project.write({f"params/{name}": text}).run("generate", exit_code=3).stderr
    assert stderr.startswith(f"params/{name}")
    assert says in stderr
    assert generated(project) == {}


@pytest.mark.parametrize(
    ("template", "says"),
    [
        ("x = 1\n{% if %}", "t.py.j2:2: error invalid-template"),
        ("x = = {{ name }}", "is not valid Python"),
        ('x = "{{ ds }}"', "{% raw %}"),
        ("{{ name.__class__.__mro__ }}", "unsafe"),
        ("def load_{{ name ~ '(): pass' }}", "cannot stand in a name"),
        ("x = f\"{{ '{1}' }}\"", "prefix f"),
        ("x = {% filter upper %}{{ name }}{% endfilter %}", "can only be written out"),
        ('from airflow import DAG\nd = DAG("same")', "duplicate-dag-id"),
    ],
)
def test_a_bad_template_is_explained(project, template, says):
    assert says in project.write({"t.py.j2": template}).run("generate", exit_code=3).stderr
    assert generated(project) == {}


def test_a_missing_folder_is_not_taken_for_no_parameters(project):
    project.run("generate")
    (project.root / "params").rename(project.root / "elsewhere")
    assert "`params` does not exist" in project.run("generate", exit_code=3).stderr
    assert len(generated(project)) == 2


def test_yaml_values_keep_what_was_typed(project):
    project.write({"params/a.yaml": "name: a\nvalue: [NO, off, 1.10, 0123, 12:30, 2026-01-01, 7, 1.5, true, ~, '7']"})
    project.run("generate")
    assert values(project, "a")["VALUE"] == [
        "NO",
        "off",
        "1.10",
        "0123",
        "12:30",
        "2026-01-01",
        7,
        1.5,
        True,
        None,
        "7",
    ]


def test_a_file_may_hold_a_list_of_sets(project):
    project.write({"params/a.yaml": "- {name: x, value: 1}\n- {name: y, value: 2}\n"}).run("generate")
    assert sorted(generated(project)) == ["b.py", "x.py", "y.py"]


def test_a_checkout_with_other_line_endings_is_up_to_date(project):
    project.run("generate")
    for name in ("t.py.j2", "params/a.yaml", "params/b.json", "dags/gen/a.py"):
        project.write({name: b"\xef\xbb\xbf" + (project.root / name).read_bytes().replace(b"\n", b"\r\n")})
    assert project.json("generate", "--check")["unchanged"] == 2


def test_a_list_among_the_variables(project):
    tables = "variables: {tables: [orders, {name: users, value: 2}]}"
    project.write(
        {
            "environments/base.yaml": BASE % ("variable: tables", "{{ name }}") + tables,
            "t.py.j2": "VALUE = {{ value | default(0) }}",
        }
    ).run("generate")
    assert [values(project, name)["VALUE"] for name in ("orders", "users")] == [0, 2]

    project.write({"environments/prod.yaml": "bucket: gs://prod\nvariables: {tables: [orders]}"})
    assert "differs between local and prod" in project.run("generate", exit_code=3).stderr
    project.write({"environments/base.yaml": BASE % ("variable: tables", "{{ environment }}/{{ name }}") + tables})
    added = [change["path"] for change in project.json("generate")["changes"] if change["action"] == "add"]
    assert added == ["dags/gen/local/orders.py", "dags/gen/local/users.py", "dags/gen/prod/orders.py"]


def test_a_newer_format_is_refused(project):
    project.write({"dags/gen/a.py": "# Generated by composerkit (format 2) as dags/gen/a.py\n"})
    assert "newer composerkit" in project.run("generate", exit_code=3).stderr


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "t.j2"
    path.write_text(
        "# it's {{ text }}\n"
        "{% macro pair(x) %}({{ x }}, 1 < 2){% endmacro %}"
        "RESULT = [{{ text }}, '<{{ text }}>', \"{{ text }}\", '''{{ text }}''', {{ pair(text) }}, {{ 'a&' ~ text }},"
        " {{ value | e }}, {{ value | tojson }}]\n"
    )
    return Template(path)


TEXT = st.text(st.sampled_from("\"'\\\n\r{}#%<& \u2028é😀") | st.characters(min_codepoint=1))
VALUE = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


@given(TEXT, VALUE)
def test_values_stay_values_wherever_they_stand(template, text, value):
    scope = {}
    exec(template.render({"text": text, "value": value}), scope)
    expected = [text, f"<{text}>", text, text, (text, True), f"a&{text}", value, value]
    assert json.dumps(scope["RESULT"]) == json.dumps(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("'--conf {{ conf | tojson }}'", '--conf {"full": true, "since": null}'),
        ("{{ '--conf ' ~ conf | tojson }}", '--conf {"full": true, "since": null}'),
        ("{{ conf | map('upper') | tojson }}", ["FULL", "SINCE"]),
        (
            "{% macro both() %} [{{ name }},\n{{ note }}]{% endmacro %}{{ both() | trim | indent }}",
            ["a-b", "1 < 2 & '3'"],
        ),
        ("{% filter indent %}[{{ name }},\n1]{% endfilter %}", ["a-b", 1]),
        ("{% macro list() %}[{{ caller() }}]{% endmacro %}{% call list() %}{{ name }}{% endcall %}", ["a-b"]),
        ("{% for one in [[name]] recursive %}[{{ one if one is string else loop(one) }}]{% endfor %}", [["a-b"]]),
        ("{{ conf | tojson(indent=2) | indent(4) }}", {"full": True, "since": None}),
        ("{% filter default(name, true) %}{% if false %}1{% endif %}{% endfilter %}", "a-b"),
        ("{% call name.format() %}{% endcall %}", "a-b"),
        ("'IN ({{ [1, 2] | tojson | trim('[]') }})'", "IN (1, 2)"),
        ("{{ 'len' | safe }}({{ name }})", 3),
    ],
)
def test_values_pass_through_json_and_macros(tmp_path, text, expected):
    (tmp_path / "t.j2").write_text(text)
    values = {"conf": {"full": True, "since": None}, "note": "1 < 2 & '3'", "name": "a-b"}
    assert eval(Template(tmp_path / "t.j2").render(values)) == expected


@pytest.mark.parametrize(
    "use",
    [
        "{{ note ~ task() }}",
        "{{ (task() ~ ' >> ' ~ task()) | safe }}",
        "{{ [task(), task()] | join(' >> ') | safe }}",
        "{{ task() | upper }}",
        "{{ task() + note }}",
        "{{ task() == note }}",
        "{{ task() | indent(note, true) }}",
        "{{ task().strip() | safe }}",
        "{{ task()._text }}",
        "{{ [task()] }}",
        "{{ [task()] | string }}",
        "{% autoescape true %}{{ task() }}{% endautoescape %}",
    ],
)
def test_a_macros_output_cannot_be_taken_apart(tmp_path, use):
    (tmp_path / "t.j2").write_text("{% macro task() %}make({{ note }}){% endmacro %}" + use)
    with pytest.raises((UnsafeValue, jinja2.TemplateError)):
        Template(tmp_path / "t.j2").render({"note": "print(1)"})
