"""The flags, the help, the manual and the refusals all follow the one list of guards."""

import pytest

from composerkit.operations.common.guards import GUARDS, Guard
from tests.releases.support import by_hand, dag, everything
from tests.support.project import ProjectFolder


def test_ids_are_unique_and_every_flag_has_help():
    assert len({guard.id for guard in GUARDS}) == len(GUARDS)
    assert {guard.flag for guard in GUARDS if guard.help} == {guard.flag for guard in GUARDS if guard.flag}


def test_help_lists_the_guards_apart(project):
    everyday, guards = project.run("sync", "--help").stdout.split("\nGuards")
    for flag in ("--ignore-lock", "--prune", "--repair", "--retire OWNER"):
        assert flag in guards
        assert flag not in everyday
    assert "--dry-run" in everyday
    assert "ENV" not in everyday.partition("Options:")[2]
    assert "--dry-run" not in guards.partition("Examples")[0]


@pytest.mark.parametrize(
    ("guard", "files", "flags"),
    [
        ("conflict", {"dags/theirs.py": "other = 1"}, []),
        ("dag-id", {"dags/ours.py": dag("load")}, []),
        ("file-and-folder", {"dags/theirs.py/inside.txt": ""}, []),
        ("mass-delete", {"dags/1.txt": None, "dags/2.txt": None, "dags/3.txt": None}, []),
        ("unknown-owner", {}, ["--take-over", "nobody"]),
        ("worker-settings", {"environments/base.yaml": "owner: analytics\nenv: {MODE: ours}"}, []),
    ],
)
def test_a_refusal_of_files_names_its_guard(project, guard, files, flags):
    neighbour = ProjectFolder(project.root.parent / "neighbour", bucket=project.bucket)
    neighbour.write({"dags/theirs.py": dag("load"), "environments/base.yaml": "owner: sales\nenv: {MODE: theirs}"})
    neighbour.run("sync", "local")
    project.write({f"dags/{number}.txt": "" for number in range(4)}).run("sync", "local")
    project.write(files)
    for how in ([], ["--dry-run"]):
        refused = project.json("sync", "local", *flags, *how, exit_code=3)["refused_by"]
        assert [each["guard"] for each in refused] == [guard]


def test_a_refused_promotion_names_its_guard(project, tmp_path):
    project.commit({"dags/a.txt": "1", "environments/prod.yaml": f"bucket: {tmp_path / 'prod'}"})

    def guard(*flags):
        return project.json("promote", "local", "prod", *flags, exit_code=3)["refused_by"][0]["guard"]

    assert guard() == "source-empty"
    project.run("sync", "local")
    assert guard("--commit", "0000000") == "source-commit"
    by_hand(project.bucket, "dags/a.txt", b"edited")
    assert guard() == "source-drifted"


def test_a_dry_run_of_lock_or_unlock_changes_nothing(project):
    project.write({"dags/a.txt": ""}).run("sync", "local")
    for command in (["lock", "local", "-m", "Month end"], ["unlock", "local"]):
        before = everything(project.bucket)
        project.run(*command, "--dry-run", "--exit-code", exit_code=4)
        assert everything(project.bucket) == before
        project.run(*command)
        project.run(*command, "--dry-run", "--exit-code")


@pytest.mark.parametrize(
    ("scope", "refused", "passes"),
    [
        ("purge", ("purge", "local", "dags/old.txt"), ("sync", "local")),
        ("promotion", ("promote", "local", "other"), ("sync", "other")),
        ("sources", ("sync", "other"), ("promote", "local", "other")),
        ("deploy", ("deploy", "other", "--skip-deep-check"), ("sync", "other")),
    ],
)
def test_a_new_entry_refuses_the_commands_of_its_scope_and_no_others(project, monkeypatch, scope, refused, passes):
    project.write({"environments/other.yaml": "bucket: ./other\n", "dags/old.txt": "1", "dags/kept.txt": "1"})
    project.run("sync", "local")
    project.write({"dags/old.txt": None}).run("sync", "local")
    new = Guard(id="friday", scope=scope, refuses="", check=lambda intent: ["it is Friday."])
    monkeypatch.setattr("composerkit.operations.common.guards.GUARDS", (*GUARDS, new))
    assert [each["guard"] for each in project.json(*refused, "--yes", exit_code=3)["refused_by"]] == ["friday"]
    project.run(*passes)
