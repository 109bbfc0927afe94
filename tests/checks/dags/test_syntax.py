import pytest

from composerkit.checks.dags import syntax
from tests.checks.dags.helpers import dag, findings_of

BROKEN = "x = (\n"


@pytest.fixture(params=["python", "ruff"], autouse=True)
def route(request, monkeypatch):
    """Small and large batches take different ways, and must agree."""
    if request.param == "ruff":
        monkeypatch.setattr(syntax, "_BYTES_WORTH_RUFF", -1)


def severities(findings):
    return {finding.location.file: finding.severity for finding in findings if finding.rule == "syntax-error"}


def test_only_what_airflow_would_load_is_an_error(project):
    found = findings_of(
        project,
        {
            "dags/.airflowignore": "lib\ndrafts",
            "dags/main.py": dag(body="from lib.outer import f"),
            "dags/lib/__init__.py": BROKEN,
            "dags/lib/outer.py": "def f():\n    from . import inner",
            "dags/lib/inner.py": BROKEN,
            "dags/lib/unused.py": BROKEN,
            "dags/drafts/a [1] é.py": dag() + BROKEN,
            "dags/broken.py": dag() + BROKEN,
            "plugins/p.py": BROKEN,
        },
    )
    assert severities(found) == {
        "dags/broken.py": "error",
        "dags/drafts/a [1] é.py": "warning",
        "dags/lib/__init__.py": "error",
        "dags/lib/inner.py": "error",
        "dags/lib/unused.py": "warning",
        "plugins/p.py": "error",
    }


@pytest.mark.parametrize("test", ["TYPE_CHECKING", "__name__ == '__main__'"])
def test_an_import_that_airflow_never_runs_makes_no_error(project, test):
    main = dag() + f"\nfrom typing import TYPE_CHECKING\nif {test}:\n    import helper\n"
    found = findings_of(project, {"dags/main.py": main, "dags/helper.py": BROKEN})
    assert severities(found) == {"dags/helper.py": "warning"}


def test_what_only_the_compiler_refuses_is_found(project):
    sources = [
        b"return 1",
        b"break",
        b"def f(a, a): pass",
        b"f(a=1, a=2)",
        b"x = 1\nfrom __future__ import annotations",
        b"def f():\n    await g()",
        b"def f():\n    nonlocal x",
        b"if x:\n\tpass\n        pass",
        b"x = '\xe9'",
        b"x = '\0'",
        b"# coding: bogus\nx = 1",
        "x = 1".encode("utf-16"),
        b"<<<<<<< HEAD\n",
    ]
    files = {f"plugins/p{number}.py": source for number, source in enumerate(sources)}
    assert severities(findings_of(project, files)) == dict.fromkeys(files, "error")


def test_files_as_editors_save_them_pass(project):
    sources = [b"\xef\xbb\xbfx = 1\r\n", b"# coding: latin-1\nx = '\xe9'\n", b"x = '\\d'", b""]
    assert severities(findings_of(project, {f"plugins/p{n}.py": text for n, text in enumerate(sources)})) == {}


def test_syntax_newer_than_the_images_python_is_an_error(project):
    found = findings_of(project, {"plugins/p.py": "type X = int\n"}, "image: composer-3-airflow-2.11.1-build.21")
    assert severities(found) == {"plugins/p.py": "error"}
