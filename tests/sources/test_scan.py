import os
import time

import pytest

from composerkit.core.errors import Refusal
from composerkit.core.findings import Location
from composerkit.sources import reader
from composerkit.sources.content import content_of
from composerkit.sources.model import Source
from composerkit.sources.scan import scan
from composerkit.sources.selection import walk

DAGS = Source(path="dags", to="dags")


def touch(project, *names):
    return project.write({name: name for name in names})


def selected(project, *sources):
    tree = scan(project.root, sources or [DAGS])
    assert tree.findings == []
    return list(tree.files)


def faults(project, *sources):
    return [(each.severity, each.rule, each.location.file) for each in scan(project.root, sources or [DAGS]).findings]


def test_a_file_comes_with_its_hashes_bytes_and_mode(project):
    project.write({"dags/run.sh": b"123456789", "dags/empty.py": b""})
    (project.root / "dags/run.sh").chmod(0o755)
    empty, script = scan(project.root, [DAGS]).files.values()
    assert (script.relative, script.data, script.executable) == ("dags/run.sh", b"123456789", True)
    assert (script.content.crc32c, script.content.md5) == ("4waSgw==", "JfnnlDI7RTiF9RgfG2JNCw==")  # the check values
    assert (empty.read(), empty.content.size, empty.executable) == (b"", 0, False)


def test_folders_nest_and_single_files_take_new_names(project):
    touch(project, "airflow/dags/a.py", "schemas/t.json", "conf/prod.yaml", "seed/q[eu] 1%#.csv", "seed/отчёт.csv")
    assert selected(
        project,
        Source(path="airflow/dags", to="dags"),
        Source(path="schemas", to="dags/schemas"),
        Source(path="conf/prod.yaml", to="dags/settings.yaml"),
        Source(path="conf/prod.yaml", to="plugins"),
        Source(path="seed", to="data/seed"),
    ) == [
        *("dags/a.py", "dags/schemas/t.json", "dags/settings.yaml"),
        *("data/seed/q[eu] 1%#.csv", "data/seed/отчёт.csv", "plugins/prod.yaml"),
    ]


def test_include_selects_and_exclude_has_the_last_word(project):
    touch(project, "dags/a.py", "dags/README.md", "dags/sql/q.sql", "dags/tests/test_a.py", "dags/x/tests")
    source = Source(path="dags", to="dags", include=("*.py", "sql/", "tests"), exclude=("tests/",))
    assert selected(project, source) == ["dags/a.py", "dags/sql/q.sql", "dags/x/tests"]


def test_litter_stays_home_and_ignore_files_decide_nothing_outside_git(project):
    litter = "lib/__pycache__/x.cpython-311.pyc .a.py.swp a.py~ #a.py# .DS_Store .idea/w.xml .git/HEAD sub/.git"
    litter += " .env .env.local prod.env .ENV .composerkit/local/x env/pyvenv.cfg env/lib/x.py .venv/x"
    touch(project, *(f"dags/{name}" for name in [*litter.split(), "a.py", "venv/__init__.py", "environment.py"]))
    project.write({"dags/.gitignore": "a.py", "dags/.airflowignore": "a.py"})
    (project.root / "dags/.#a.py").symlink_to("someone@host.1")
    assert selected(project) == [
        *("dags/.airflowignore", "dags/.gitignore", "dags/a.py", "dags/environment.py", "dags/venv/__init__.py")
    ]


def test_litter_travels_only_when_spelled_out(project):
    touch(project, "dags/a.py", "dags/.env", "dags/.env.local", "dags/node_modules/x/i.js", "dags/node_modules/.env.x")
    source = Source(path="dags", to="dags", include=("*", "/.env", "node_modules/", ".env*"))
    assert selected(project, source) == ["dags/.env", "dags/a.py", "dags/node_modules/x/i.js"]


@pytest.mark.parametrize(
    ("source", "rule"),
    [
        ({"path": "none"}, "missing-source"),
        ({"path": "cached"}, "empty-source"),
        ({"path": "dags", "include": ("*.sql",)}, "empty-source"),
        ({"path": "../elsewhere"}, "source-outside-project"),
        ({"path": "dags", "exclude": ("tests\\",)}, "bad-pattern"),
        ({"path": "dags", "exclude": ("[z-a]",)}, "bad-pattern"),
    ],
)
def test_a_source_that_gives_nothing_is_an_error_at_its_line(project, source, rule):
    touch(project, "dags/a.py", "cached/__pycache__/a.pyc", "../elsewhere/a.py")
    [finding] = scan(project.root, [Source(to="dags", location=Location("base.yaml", 4, 5), **source)]).findings
    assert (finding.severity, finding.rule, str(finding.location)) == ("error", rule, "base.yaml:4:5")


def test_links_inside_the_project_are_followed(project, tmp_path):
    touch(project, "shared/util.py", "dags/a.py")
    (project.root / "dags/common").symlink_to("../shared")
    (project.root / "dags/b.py").symlink_to("a.py")
    (tmp_path / "alias").symlink_to(project.root)
    tree = scan(tmp_path / "alias", [DAGS])
    assert {name: file.relative for name, file in tree.files.items()} == {
        "dags/a.py": "dags/a.py",
        "dags/b.py": "dags/a.py",
        "dags/common/util.py": "shared/util.py",
    }
    assert tree.findings == []


@pytest.mark.parametrize(
    ("target", "rule"),
    [
        ("none.py", "dangling-link"),
        ("link", "looping-link"),
        (".", "looping-link"),
        ("..", "looping-link"),
        ("../../project-other/x.py", "escaping-link"),
        ("../../project-other", "escaping-link"),
    ],
)
def test_a_bad_link_is_an_error_unless_excluded(project, target, rule):
    touch(project, "dags/a.py", "../project-other/x.py")
    (project.root / "dags/link").symlink_to(target)
    assert faults(project) == [("error", rule, "dags/link")]
    assert selected(project, Source(path="dags", to="dags", exclude=("link",))) == ["dags/a.py"]


def test_a_loop_through_two_folders_is_found(project):
    touch(project, "dags/a.py", "shared/b.py")
    (project.root / "dags/shared").symlink_to("../shared")
    (project.root / "shared/dags").symlink_to("../dags")
    assert faults(project) == [("error", "looping-link", "shared/dags")]


def test_a_pipe_is_reported_and_never_opened(project):
    touch(project, "dags/a.py")
    os.mkfifo(project.root / "dags/pipe")
    assert faults(project) == [("error", "special-file", "dags/pipe")]


def test_two_files_for_one_object_are_refused_and_one_file_twice_is_not(project):
    touch(project, "dags/lib/a.py", "lib/a.py")
    [finding] = scan(project.root, [DAGS, Source(path="lib", to="dags/lib")]).findings
    assert finding.rule == "source-clash"
    assert "`dags/lib/a.py` and `lib/a.py`" in finding.message
    assert selected(project, DAGS, Source(path="dags/lib", to="dags/lib")) == ["dags/lib/a.py"]


def test_a_file_cannot_also_be_a_folder(project):
    touch(project, "dags/x", "more/deep/y.py")
    assert faults(project, DAGS, Source(path="more", to="dags/x")) == [("error", "file-folder-clash", "dags/x")]


@pytest.mark.parametrize(
    "name", ["a\\..\\b.py", "a\nb.py", "a\x1b[2J.py", os.fsdecode(b"caf\xe9.py"), "/".join(["д" * 100] * 6)]
)
def test_a_name_that_cannot_be_held_is_an_error_that_can_be_printed(project, name):
    project.write({f"dags/{name}": ""})
    [finding] = scan(project.root, [DAGS]).findings
    assert (finding.severity, finding.rule) == ("error", "bad-name")
    assert str(finding).isprintable()


def test_names_that_differ_only_by_case_get_one_warning_each(project):
    touch(project, "dags/Report.py", "dags/report.py", "dags/Lib/a.py", "dags/lib/a.py", "dags/lib/b.py")
    assert faults(project) == [("warning", "case-clash", "dags/lib/a.py"), ("warning", "case-clash", "dags/report.py")]


def test_composers_monitoring_dag_is_left_out(project):
    touch(project, "dags/airflow_monitoring.py", "dags/airflow_monitoring_report.py", "dags/x/airflow_monitoring.py")
    assert list(scan(project.root, [DAGS]).files) == [
        "dags/airflow_monitoring_report.py",
        "dags/x/airflow_monitoring.py",
    ]
    assert faults(project) == [("warning", "monitoring-dag", "dags/airflow_monitoring.py")]


def test_the_monitoring_dag_alone_is_an_empty_source(project):
    touch(project, "dags/airflow_monitoring.py")
    assert ("error", "empty-source", "environments/base.yaml") in faults(project)


def test_too_many_files_are_refused_before_any_is_read(project, monkeypatch):
    monkeypatch.setattr(walk, "MAX_FILES", 3)
    monkeypatch.delattr(reader.SourceReader, "read")
    touch(project, *(f"dags/{number}.py" for number in range(4)))
    with pytest.raises(Refusal) as raised:
        scan(project.root, [DAGS])
    assert [finding.rule for finding in raised.value.findings] == ["too-many-files"]


def test_bytes_are_kept_only_for_small_files_and_within_the_budget(project, monkeypatch):
    monkeypatch.setattr(reader, "SMALL", 10)
    monkeypatch.setattr(reader, "MEMORY", 15)
    monkeypatch.setattr(reader, "TINY", 6)
    files = {"dags/a": b"x" * 35, "dags/b": b"y" * 10, "dags/c": b"z" * 10, "dags/d": b"w" * 6}
    tree = scan(project.write(files).root, [DAGS])
    assert [file.data for file in tree.files.values()] == [None, b"y" * 10, None, b"w" * 6]
    assert [(file.content, file.read()) for file in tree.files.values()] == [(content_of(d), d) for d in files.values()]


def test_a_rescan_reads_only_what_changed(project, monkeypatch):
    touch(project, "dags/a.py", "dags/b.py", "dags/c.py")
    later = time.time_ns() + 10**10
    monkeypatch.setattr(time, "time_ns", lambda: later)
    first = scan(project.root, [DAGS], cache := {}).files
    second = scan(project.write({"dags/b.py": "new", "dags/c.py": None}).root, [DAGS], cache).files
    assert second["dags/a.py"] is first["dags/a.py"]
    assert second["dags/b.py"].data == b"new"
    assert len(second) == len(cache) == 2


def test_a_file_saved_just_before_a_scan_is_read_again(project, monkeypatch):
    saved = (touch(project, "dags/a.py").root / "dags/a.py").stat().st_ctime_ns
    monkeypatch.setattr(time, "time_ns", lambda: saved + 1000)
    monkeypatch.setattr(reader, "_stamp", lambda status: (1,))  # a clock too coarse to tell two saves apart
    scan(project.root, [DAGS], cache := {})
    assert scan(project.write({"dags/a.py": "new"}).root, [DAGS], cache).files["dags/a.py"].data == b"new"
