"""`--fix` as a command: settings, requirements, shared files, and what it refuses."""

import pytest

from composerkit.definitions import Project
from composerkit.sources.generated import header
from composerkit.sources.git.checkout import read_checkout
from tests.operations.fix.support import FIX, ON_2, both, dag, fixed
from tests.support.project import ProjectFolder

OLD = dag().replace("schedule=", "schedule_interval=")
ON_3 = "owner: analytics\nairflow: 3.3.1\n"


def text_of(project, name):
    return (project.root / name).read_text()


def overrides(project, env="local"):
    found = Project(project.root).load(env).overrides
    return {f"{section}.{name}": value for section in found for name, value in found[section].items()}


def test_old_defaults_go_into_the_environments_own_file_and_its_comments_stay(project):
    own = f"\ufeff# ours\r\nbucket: {project.bucket}\r\noverrides:  # why\r\n"
    own += "    core:\r\n        # much\r\n        parallelism: 4"
    files = {
        "environments/local.yaml": own.encode(),
        "environments/base.yaml": ON_2,
        "dags/a.py": dag(schedule="pendulum.duration(days=1)").replace(", catchup=False", ""),
        "dags/.airflowignore": "old_.*\n",
        "dags/old_one.py": dag(),
    }
    after = fixed(project, files)
    assert (after["environments/base.yaml"], after["dags/.airflowignore"]) == (ON_2, "old_.*\n")
    lines = after["environments/local.yaml"].split("\r\n")
    assert lines[:3] + lines[7:] == own.split("\r\n")
    assert overrides(project) == {
        "core.parallelism": "4",
        "core.dag_ignore_file_syntax": "regexp",
        "scheduler.catchup_by_default": "true",
        "scheduler.create_cron_data_intervals": "true",
        "scheduler.create_delta_data_intervals": "true",
    }


@pytest.mark.parametrize("text", ["overrides:  # none\n", "overrides: {}", "overrides:\r  core-parallelism: 4\r", "#"])
def test_an_override_is_added_however_the_block_is_written(project, text):
    fixed(project, {"environments/local.yaml": f"bucket: {project.bucket}\n{text}".encode(), "dags/a.py": dag()})
    assert overrides(project)["scheduler.create_cron_data_intervals"] == "true"


def test_dags_that_a_library_makes_may_need_every_old_default(project):
    loader = "# airflow\nfrom dagfactory import load_yaml_dags\nload_yaml_dags(globals())\n"
    fixed(project, {"dags/a.py": dag(schedule="None"), "dags/loader.py": loader})
    assert len(overrides(project)) == 3


def test_a_setting_that_is_declared_or_read_only_or_not_needed_is_not_added(project):
    base = (
        f"{ON_2}read_only: [scheduler.catchup_by_default]\noverrides: {{scheduler-create_cron_data_intervals: false}}"
    )
    project.commit({"environments/base.yaml": base, "dags/a.py": dag().replace(", catchup=False", "")})
    result = project.json(*FIX)
    assert result["files"] == []
    assert "cannot be given the override `scheduler.catchup_by_default: true`" in result["warnings"][0]
    project.commit({"environments/base.yaml": ON_2, "dags/a.py": dag(schedule="None")})
    assert not project.json(*FIX)["changed"]


def test_an_options_old_name_stays_until_no_environment_needs_it(project):
    base = f"{ON_2}overrides:\n  scheduler:\n    dag_dir_list_interval: 60  # often\n    max_tis_per_query: 8\n"
    fixed(project, {"environments/base.yaml": base, "dags/a.py": dag(schedule="None")})
    assert text_of(project, "environments/base.yaml") == base
    assert overrides(project)["dag_processor.refresh_interval"] == "60"

    project.commit({"environments/base.yaml": base.replace(ON_2, ON_3)})
    assert "`check --fix` fixes this" in project.run("check").stdout
    assert project.json("check", "--fix")["findings"] == []
    assert overrides(project) == {"dag_processor.refresh_interval": "60", "scheduler.max_tis_per_query": "8"}
    assert "# often" in text_of(project, "environments/base.yaml")


@pytest.mark.parametrize("fixed_in", [(), ("local",), ("prod",)])
def test_renaming_an_option_changes_no_environment_that_replaces_it(project, fixed_in):
    def own(value):
        return f"bucket: gs://acme-{value}\noverrides: {{core-dag_concurrency: {value}}}\n"

    base = f"{ON_2}overrides: {{core-dag_concurrency: 4}}\n"
    files = {"base": base, "staging": own("null"), "prod": own(64)}
    project.commit({f"environments/{name}.yaml": text for name, text in files.items()} | {"dags/a.txt": ""})
    project.run("check", *fixed_in, "--fix")
    project.run("check")
    for name, values in {"local": {"4"}, "staging": set(), "prod": {"64"}}.items():
        assert set(Project(project.root).load(name).overrides.get("core", {}).values()) == values


@pytest.mark.parametrize(
    "marked",
    [
        "overrides:\n  core:  # a\n    «dag_concurrency→max_active_tasks_per_dag»: 4  # b\n",
        "overrides: {«scheduler-dag_dir_list_interval→dag_processor-refresh_interval»: 4}\n",
        "overrides:\n  «scheduler→dag_processor»: {«dag_dir_list_interval→refresh_interval»: '4'}\n",
        "overrides: {«→dag_processor-refresh_interval: 4, »"
        "scheduler: {«dag_dir_list_interval: 4, →»max_tis_per_query: 8}}",
        "overrides: {celery: {stalled_task_timeout: 4}}\n",
    ],
)
def test_a_moved_option_is_renamed_where_it_stands(project, marked):
    before, after = both(marked)
    project.commit({"environments/base.yaml": ON_3 + before, "dags/a.txt": ""})
    project.run("check", "--fix")
    assert text_of(project, "environments/base.yaml") == ON_3 + after


def test_providers_that_the_target_lacks_are_required(project):
    imports = "\n".join(
        f"from airflow.providers.{name}.hooks import hook{number}"
        for number, name in enumerate(["http", "microsoft.azure", "common.sql", "slack", "slak"])
    )
    files = {"dags/a.py": dag(schedule="None", imports=imports), "r.txt": b"Apache_Airflow_Providers_Slack>=9\r\n# end"}
    after = fixed(project, files | {"environments/base.yaml": f"{ON_2}requirements: r.txt\n"})
    added = "\r\napache-airflow-providers-http\r\napache-airflow-providers-microsoft-azure\r\n"
    assert after["r.txt"] == files["r.txt"].decode() + added

    fixed(project, {"dags/a.py": dag(schedule="None", imports=imports.splitlines()[0])})
    assert Project(project.root).load("local").requirements.read_text() == "apache-airflow-providers-http\n"


def test_check_makes_only_the_edits_that_suit_every_environment_with_the_file(project):
    imports = "from airflow.operators.dummy import DummyOperator"
    text = dag("DummyOperator(task_id='a')", imports=imports).replace("schedule=", "schedule_interval=")
    old = "bucket: gs://old\nairflow: {}\n"
    project.commit({"environments/base.yaml": ON_3, "dags/a.py": text, "environments/old.yaml": old.format("2.3.4")})
    assert not project.json("check", "local", "--fix", exit_code=3)["changed"]

    project.commit({"environments/old.yaml": old.format("2.5.1")})
    mended = ["`check --fix` fixes" in each["message"] for each in project.json("check", exit_code=3)["findings"]]
    assert mended.count(True) == 1
    project.run("check", "local", "--fix")
    assert text_of(project, "dags/a.py") == text.replace("schedule_interval", "schedule")
    project.commit()
    warning = project.json("env", "upgrade", "old", *FIX[3:], "--dry-run")["warnings"][0]
    assert "dags/a.py will not load under the current Airflow of old." in warning

    project.commit({"environments/old.yaml": None})
    assert project.json("check", "--fix")["findings"] == []
    assert "from airflow.sdk import DAG\n" in text_of(project, "dags/a.py")


def test_a_file_with_uncommitted_changes_is_refused_and_nothing_is_written(project):
    project.commit({"environments/base.yaml": ON_2, "dags/a.py": OLD, "dags/b.py": "x = 1\n"})
    project.write({"dags/a.py": OLD + "# mine\n", "dags/b.py": "x = 2\n", "dags/new.py": OLD.replace('"a"', '"n"')})
    before = project.git("status", "--short"), project.git("diff")
    for how in ([], ["--dry-run"]):
        (refusal,) = project.json(*FIX, *how, exit_code=3)["refused_by"]
        assert refusal["guard"] == "uncommitted-edit"
        assert refusal["message"].startswith("dags/a.py, dags/new.py would be edited")
    assert "+with DAG(" in project.run(*FIX, "--dry-run", "--edit-uncommitted", "--exit-code", exit_code=4).stdout
    assert (project.git("status", "--short"), project.git("diff")) == before

    kept = project.json(*FIX, "--edit-uncommitted")["originals"]
    assert (text_of(project, "dags/a.py"), text_of(project, f"{kept}/dags/a.py")) == (
        dag() + "# mine\n",
        OLD + "# mine\n",
    )
    assert not project.bucket.exists()


def test_an_edit_that_git_was_told_to_hide_is_uncommitted_too(project):
    project.commit({"environments/base.yaml": ON_2, "dags/a.py": OLD})
    project.git("update-index", "--assume-unchanged", "dags/a.py")
    assert "not committed" in project.write({"dags/a.py": OLD + "# mine\n"}).run(*FIX, exit_code=3).stderr


def test_a_project_that_the_repository_around_it_ignores_is_outside_git(project):
    outer = ProjectFolder(project.root.parent)
    outer.commit({".gitignore": f"{project.root.name}/"})
    project.write({"environments/base.yaml": ON_3, "dags/a.py": OLD}).run("check", "--fix")
    assert text_of(project, "dags/a.py") != OLD
    assert read_checkout(project.root) is None


def test_outside_git_the_originals_are_kept_and_a_link_and_a_mode_stay(project):
    project.write({"environments/base.yaml": ON_3, "lib/a.py": OLD, "dags/b.txt": ""})
    (project.root / "lib/a.py").chmod(0o750)
    (project.root / "dags/a.py").symlink_to("../lib/a.py")
    kept = project.json("check", "--fix")["originals"]
    assert text_of(project, f"{kept}/lib/a.py") == OLD
    assert "schedule=" in text_of(project, "lib/a.py")
    assert (project.root / "dags/a.py").is_symlink()
    assert (project.root / "lib/a.py").stat().st_mode & 0o777 == 0o750


def test_what_is_not_the_projects_to_edit_is_named_and_its_errors_fail_the_command(project):
    ProjectFolder(project.root / "dags/theirs").commit({"b.py": OLD.replace('"a"', '"b"')})
    files = {
        "dags/a.py": header("dags/a.py", "t.j2", "p.yaml") + OLD,
        "dags/both.py": OLD.replace('"a"', '"c", timetable=None'),
        "dags/broken.py": OLD + "(",
    }
    project.commit({"environments/base.yaml": ON_2, **files})
    result = project.json(*FIX, exit_code=3)
    assert (text_of(project, "dags/a.py"), text_of(project, "dags/broken.py")) == (files["dags/a.py"], OLD + "(")
    assert "schedule_interval" in text_of(project, "dags/theirs/b.py")
    compile(text_of(project, "dags/both.py"), "both.py", "exec")
    said = " ".join(result["warnings"])
    for words in ("is generated", "in a submodule", "UTF-8: dags/broken.py"):
        assert words in said
    errors = {each["location"]["file"] for each in result["left"] if each["severity"] == "error"}
    assert errors >= files.keys()
    assert "--skip-deep-check" in result["not_compared"]


def test_the_edits_are_shown_without_secrets(project):
    project.commit({"environments/base.yaml": ON_2, "dags/a.py": OLD + "password = 'hunter2hunter2'\n"})
    output = project.run(*FIX, "--dry-run").output
    assert "password = " in output
    assert "hunter2" not in output


@pytest.mark.parametrize(
    ("command", "exit_code", "words"),
    [
        ("env upgrade local --fix", 2, "--fix needs --to"),
        ("env upgrade local --fix --to 3.3 --cut-over", 2, "changes no environment"),
        ("env upgrade local --fix --to 2.9", 3, "older than the current"),
        ("env upgrade local --fix --to 9", 3, "knows no `9`"),
        ("check --dry-run", 2, "go with --fix"),
        ("check --fix --watch", 2, "does not go with --watch"),
        ("check nowhere --fix", 2, "no environment `nowhere`"),
    ],
)
def test_wrong_usage(project, command, exit_code, words):
    project.write({"environments/base.yaml": ON_2, "dags/a.py": OLD})
    assert words in project.run(*command.split(), exit_code=exit_code).output
    assert text_of(project, "dags/a.py") == OLD
