"""The comparison, its warnings and its Markdown, on descriptions that are written out."""

import html
import random
import re

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from composerkit.checks.deep.records import Description, Part, Reference
from composerkit.checks.diff.comparison import Comparison, compare
from composerkit.checks.diff.consequences import Consequence, consequences
from composerkit.checks.diff.effects import effects_of
from composerkit.checks.diff.masking import Masker
from composerkit.checks.diff.outcomes import Outcome
from composerkit.cli.views.diff.markdown import as_markdown
from composerkit.cli.views.diff.text import outline, show_diff, show_outcomes
from composerkit.core.findings import Location, TaskFault, TaskFinding
from composerkit.core.redacting import Redactor
from composerkit.operations.diff.operation import Diff
from composerkit.operations.env.upgrade.report.dags import new_since
from composerkit.sources.ci.comments import LONGEST


def task(sql="", *upstream, **arguments):
    return Part(True, "Query", list(upstream), arguments, {"sql": sql})


def dag(tasks, file="dags/a.py", references=(), **arguments):
    return Description(Part(True, arguments=arguments), tasks, file=file, references=list(references))


def diff_of(found, warnings=()):
    parts = {"dags": found.dags, "changes": found.changes, "warnings": list(warnings), "files": []}
    return Diff(environment="prod", old="release 1", new="now", summary="S", changed=True, **parts)


def report(found, warnings=()):
    return as_markdown(diff_of(found, warnings))


def test_one_edit_in_many_queries_is_one_change_and_another_edit_is_not_hidden_in_it():
    def side(table, odd):
        tasks = {f"t{n}": task(f"insert into {table}.part{n}\nselect {n}") for n in range(40)}
        return {"a": dag(tasks | {"odd": task(f"insert into {table}.odd\nselect {odd}")}), "b": dag({"t": task("1")})}

    found = compare(side("sales", 1), side("orders", 2), Masker(), {"dags/helper.py"})
    assert [len(change.affects) for change in found.changes] == [1, 40]
    assert found.changes[1].lines == ["-insert into sales.part0", "+insert into orders.part0", " select 0"]
    assert ([(each.dag_id, each.indirect) for each in found.dags], found.unchanged) == ([("a", True)], ["b"])


def test_many_changed_tasks_take_one_line():
    old, new = ({"a": dag({f"t{n}": task(sql) for n in range(9)})} for sql in "12")
    assert list(outline(compare(old, new, Masker()).dags[0], every=False)) == ["~ 9 tasks: t0, t1, t2 and 6 more"]


def test_a_dag_that_was_told_two_dates_is_not_compared():
    old, new = ({"a": replace(dag({"x": task(day)}), today=day)} for day in ("2027-01-01", "2027-01-02"))
    found = compare(old, new, Masker())
    assert (found.dags, found.unchanged, list(found.gaps)) == ([], [], ["a"])


def test_a_dependency_alone_is_a_change():
    old, new = ({"a": dag({"x": task(), "y": task("", *upstream)})} for upstream in ((), ("x",)))
    [changed] = compare(old, new, Masker(), {"dags/a.py"}).dags
    assert (changed.dependencies_added, changed.indirect) == ([("x", "y")], False)


def test_a_task_that_was_not_described_is_said():
    side = {"a": dag({"x": Part()})}
    assert compare(side, side, Masker()) == Comparison(gaps={"a": ["`a.x`: it could not be described."]})


def test_the_macro_of_a_template_that_now_fails_is_not_shown_as_removed():
    old = replace(dag({"x": replace(task("1"), code={"macro": "key"}, shape=["1"])}), sources={"key": "def macro(): 1"})
    new = dag({"x": replace(task(), templates={"sql": "{{ macro() }}", "sql (fails)": "TypeError"})})
    assert [each.name for each in compare({"a": old}, {"a": new}, Masker()).changes] == ["sql (fails)"]


@pytest.mark.parametrize(
    ("after", "across_majors", "is_shown"),
    [
        ("{% if prev_ds %}--drop{% endif %}", False, True),
        ("{% if prev_ds %}--drop{% endif %}", True, True),
        ("{% if data_interval_start %}--keep{% endif %}", False, True),
        ("{% if data_interval_start %}--keep{% endif %}", True, False),
    ],
)
def test_a_new_airflow_hides_no_edit_of_a_branch_that_was_not_rendered(after, across_majors, is_shown):
    texts = "{% if prev_ds %}--keep{% endif %}", after
    old, new = ({"a": dag({"x": replace(task(), written={"sql": text})})} for text in texts)
    assert bool(compare(old, new, Masker(), across_airflows=True, across_majors=across_majors).changes) == is_shown


def test_across_airflows_only_shared_arguments_count():
    old, new = {"a": dag({"x": task(gone="1", retries="1")})}, {"a": dag({"x": task(come="1", retries="2")})}
    assert [each.name for each in compare(old, new, Masker(), across_airflows=True).changes] == ["retries"]
    assert len(compare(old, new, Masker()).changes) == 3
    set_by_the_project = {"a": dag({"x": replace(task(gone="1", retries="2"), given=["gone"])})}
    assert [each.name for each in compare(set_by_the_project, new, Masker(), across_airflows=True).changes] == ["gone"]


@pytest.mark.parametrize(
    "form",
    [
        "psql postgres://me:{}@host/db",
        'PASSWORD = "{}"',
        '{{"api_key": "{}"}}',
        "export DB_PASSWORD={}; run",
        "run --token {}",
        "create user me password '{}'",
        "curl -H 'Authorization: Bearer {}'",
        '"name": "API_TOKEN",\n"value": "{}"',
        "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----",
        "echo ghp_{}",
        "curl -H 'Authorization: Basic {}'",
        "curl -s -u me:{} https://host",
        "mysqldump -u root -p{} sales",
        "password: SecretStr | None = '{}'",
    ],
)
def test_a_changed_secret_is_a_change_and_is_not_shown(form):
    old, new = ({"a": dag({"x": task(form.format(secret))})} for secret in ("hunter2hunter2", "sesame42sesame"))
    found = compare(old, new, Masker())
    assert len(found.changes) == 1
    assert not re.search("hunter2|sesame", repr(found))


def test_a_secret_is_hidden_where_it_has_no_name():
    mask = Masker([Redactor(["from-the-definition"])])
    mask.learn('DB_PASSWORD = "from-the-code"')
    assert mask("mysql -pfrom-the-code from-the-definition sales") == "mysql -p*** *** sales"


def test_what_a_change_sets_off():
    waits = [Reference("w", "s", ("", 0), "waits for", to, tasks, [], None) for to, tasks in (("a", ["x"]), ("b", []))]
    waiting = {"w": dag({"s": task()}, "dags/w.py", waits, assets="asset gs://b/sales")}
    old = {"a": dag({"x": task("1")}), "b": dag({"t": task(outlets='["asset gs://b/sales"]')}, "dags/b.py")} | waiting
    new = {"a": dag({"y": task("1")}), "c": dag({"t": task()}, "dags/b.py")} | waiting
    theirs = {"dags/theirs.py": b"Sensor(external_dag_id='b')", "dags/other.py": b"Sensor(external_dag_id='a')"}
    found = consequences(compare(old, new, Masker()), old, new, theirs)
    assert [(each.rule, *re.findall("`(.*?)`", each.message)) for each in found] == [
        ("renamed-dag", "b", "c"),
        ("renamed-task", "a.x", "y"),
        ("dangling-reference", "w.s", "a.x"),
        ("dangling-reference", "w.s", "b"),
        ("dangling-reference", "w", "gs://b/sales"),
        ("dangling-reference", "dags/theirs.py", "b"),
    ]


@pytest.mark.parametrize("seed", range(30))
def test_ids_and_sql_stay_text(seed):
    pieces = ["```", "`", "~~~", "\n", "\r", "\n\n", "<img src=x>", "</details>", "[a](b)", "**", "__", "@all", "# "]
    pieces += ['"]', "-->", "end", "%%", "/merge", "|", "&lt;", "\\", "é", " "]
    chance = random.Random(seed)

    def text():
        return "".join(chance.choices(pieces, k=8))

    name, first, second = text(), text(), text()
    old, new = {name: dag({first: task(text())})}, {name: dag({first: task(text()), second: task("", first)})}
    markdown = report(compare(old, new, Masker()), [Consequence("rule", f"Task `{first}` and {second}.")])
    page = MarkdownIt().enable("strikethrough").render(markdown)
    assert set(re.findall(r"</?(\w+)", page)) == {
        "h3",
        "h4",
        "p",
        "ul",
        "li",
        "strong",
        "code",
        "pre",
        "details",
        "summary",
    }
    assert (page.count("<details"), page.count("</details>"), page.count("<strong>"), page.count("<pre>")) == (
        2,
        2,
        2,
        4,
    )
    assert not re.search(r"^/", markdown, re.MULTILINE)
    assert "@all" not in html.unescape(re.sub(r"<code.*?</code>", "", page, flags=re.DOTALL))
    [graph] = re.findall(r"```mermaid\nflowchart LR\n(.*?)\nclassDef", markdown, re.DOTALL)
    assert re.fullmatch(r'(n\d\["([A-Za-z0-9]|#\d+;)+"\]:::\w+\n){2}n1 ==> n0', graph)


def test_a_large_report_fits_a_comment_and_says_what_it_left_out():
    def side(word):
        return {f"d{n}": dag({f"t{m}": task(f"{word}{n}x{m}\n" * 50) for m in range(5)}) for n in range(60)}

    markdown = report(compare(side("a"), side("b"), Masker()))
    assert len(markdown) < LONGEST
    assert (markdown.count("<details"), "did not fit" in markdown) == (markdown.count("</details>"), True)


def test_a_reason_that_dags_share_is_given_once(capsys):
    reasons = {"a": ["own", "callback"], "b": ["callback"], "c": ["callback", "macro", "import"]}
    show_outcomes([Outcome(name, f"{name}.py", "differs", why) for name, why in reasons.items()])
    assert capsys.readouterr().out.splitlines() == [
        *("Would differ: a, b, c", "    callback"),
        *("Would differ: a", "    own"),
        *("Would differ: c", "    macro", "    import"),
        "DAGs: 3 would differ, 0 as before.",
    ]


def test_an_edit_of_shared_code_is_not_buried(capsys):
    def side(word, **more):
        call = f"run({', '.join(f'argument_{number}={number}' for number in range(20))}, folder={word!r})"
        part = replace(task(), code={"helper": word}, shape=[word])
        dags = {f"d{number:02}": replace(dag({"x": part}), sources={word: call}) for number in range(30)}
        return dags | more

    found = compare(side("old"), side("new", z=dag({})), Masker())
    assert found.changes[0].lines[-2:] == ["-    folder='old')", "+    folder='new')"]
    show_diff(diff_of(found), verbose=False)
    said = capsys.readouterr().out
    assert ("~ d19" in said, "~ d20" in said, "+ z" in said, "and 10 more DAGs" in said) == (True, False, True, True)


def test_what_runs_only_as_a_script_has_no_effect_on_the_process():
    call = "pandas.set_option('a', 1)"
    assert effects_of("dags/a.py", f"import pandas\nif pandas:\n    {call}", ()) == [call]
    assert effects_of("dags/a.py", f"import pandas\nif __name__ == '__main__':\n    {call}", ()) == []


def test_an_upgrade_tells_a_tasks_faults_apart_by_their_cause():
    def fault(cause, *tasks):
        affects = tuple(TaskFault("d", task, cause) for task in tasks)
        return TaskFinding("error", "template-error", cause, Location("dags/a.py", 3), affects)

    assert new_since([fault("one", "t", "u")], [fault("one", "t"), fault("two", "t")]) == [fault("two", "t")]
    assert new_since([fault("one", "t")], [fault("in other words", "t")]) == []
    assert new_since([fault("one", "t")], [fault("in other words", "t"), fault("two", "t")]) == [fault("two", "t")]
