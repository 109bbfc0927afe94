"""What the command line says to the slips that people make."""

import pytest


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        ("stauts local", "Did you mean `status`?"),
        ("plan local", "Did you mean `env plan`?"),
        ("logs local", "Use read, ship."),
        ("status", "ENV (one of local)"),
        ("rollback local 93ca38b2", "`composerkit history` lists them"),
    ],
)
def test_a_slip_is_wrong_usage_with_a_way_on(project, typed, answer):
    assert answer in project.run(*typed.split(), exit_code=2).stderr


def test_a_missing_file_is_named_without_its_error_number(project):
    said = project.run("ci", "comment", "report.md", exit_code=1).stderr
    assert said.startswith("Error: No such file or directory: ")
