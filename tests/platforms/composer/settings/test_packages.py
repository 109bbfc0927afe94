import pytest

from composerkit.core.errors import Refusal
from composerkit.definitions import Project
from composerkit.operations.common.context import Context
from composerkit.operations.rollback.packages import RestorePackages
from composerkit.platforms.composer.api import ComposerApi
from composerkit.platforms.composer.commands import preinstalled_packages

pytestmark = pytest.mark.usefixtures("dev")


def test_another_spelling_is_no_change(team, fake):
    fake.edit("dev", packages={"humanize": "==4.9.0", "ruamel.yaml": "[jinja2,docs]<1, >=0.18"})
    team.define(packages=b"\xef\xbb\xbf# New comment\r\nHumanize == 4.9.0\r\nRuamel_YAML[docs,Jinja2]>=0.18,<1\r\n")
    assert team.run("env", "apply", "dev").stdout == "No changes.\n"
    assert fake.changes == []


def test_live_state_decides_and_not_the_last_commit(team, fake):
    team.define(packages="humanize==4.9.0\n").commit()
    team.commit({"dags/etl.py": "# changed\n"})
    team.apply("--skip-package-check")
    assert fake.entries("dev", "packages") == {"humanize": "==4.9.0"}


def test_requirements_are_read_as_pip_reads_them(team, fake):
    lines = "# Pins\nhumanize==4.9.0  # why\nrequests[socks]>=2\ntomli; python_version < '3.11'\n-r base.txt\n"
    team.write({"base.txt": "tabulate\n"}).define(packages=lines).apply("--skip-package-check")
    assert fake.entries("dev", "packages") == {"humanize": "==4.9.0", "requests": "[socks]>=2", "tabulate": ""}


def test_a_git_url_fails_here(team, fake):
    output = (
        team.define(packages="humanize\nteamlib @ git+https://git.example.com/teamlib@v1\n").apply(exit_code=3).output
    )
    assert "requirements.txt:2" in output
    assert "config/pip/pip.conf" in output
    assert fake.requests == []


@pytest.mark.slow
def test_a_conflict_with_the_image_is_refused_before_any_change(team, fake, monkeypatch):
    monkeypatch.delenv("UV_OFFLINE")
    monkeypatch.delenv("UV_CACHE_DIR")
    output = team.define(packages="urllib3<2\n", env={"A": "b"}).apply(exit_code=3).output
    assert "package-conflict" in output
    assert "urllib3 2." in output
    assert fake.changes == []


@pytest.mark.slow
def test_without_an_index_the_service_decides(team, fake):
    assert "unchecked-packages" in team.define(packages="humanize==4.9.0\n").apply().stderr
    assert fake.entries("dev", "packages") == {"humanize": "==4.9.0"}


def test_an_image_without_a_published_list_is_asked_for_its_own(team, fake):
    fake.add("dev", image := "composer-3-airflow-3.2.2-build.8")
    fake.run_command = lambda args: (["Package Version", "rich 14.0.0"], 0)
    assert "unchecked-packages" not in team.define(packages="rich>=13\n", image=image).apply().stderr


@pytest.mark.parametrize("text", [b"index-url = https://${env:TOKEN}@example.org", "[global]".encode("utf-16")])
def test_a_pip_conf_that_cannot_work_is_refused(team, fake, text):
    assert "pip.conf" in team.write({"pip.conf": text}).define(pip_conf="pip.conf").apply(exit_code=3).output


def test_a_failed_build_shows_its_cause_and_stops_the_rest(team, fake):
    fake.conflict = lambda image, packages: "botocore 1.40 has requirement urllib3>=2, but you have urllib3 1.26."
    output = team.define(packages="urllib3<2\n", env={"A": "b"}).apply("--skip-package-check", exit_code=1).output
    assert "botocore 1.40 has requirement urllib3>=2" in output
    assert (fake.entries("dev", "packages"), fake.entries("dev", "env")) == ({}, {})


def test_pip_conf_is_there_before_the_build_and_goes_with_its_key(team, fake):
    def pip_conf():
        return fake.buckets.contents(fake.bucket_of("dev"), "config/").get("config/pip/pip.conf")

    during_build = []
    fake.conflict = lambda image, packages: during_build.append(pip_conf())
    team.write({"pip.conf": b"\xef\xbb\xbf[global]\r\nindex-url = https://me:hunter2@pypi.example.org\r\n"})
    output = team.define(packages="teamlib\n", pip_conf="pip.conf").apply("--skip-package-check").output
    assert during_build == [b"[global]\nindex-url = https://me:hunter2@pypi.example.org\n"]
    assert "hunter2" not in output
    assert team.steps() == []
    team.define().apply()
    assert pip_conf() is None


def test_pip_conf_goes_to_composers_own_bucket_whatever_bucket_says(team, fake, tmp_path):
    team.write({"pip.conf": "[global]\n"}).define(pip_conf="pip.conf", bucket=str(tmp_path / "elsewhere")).apply()
    assert fake.buckets.contents(fake.bucket_of("dev"), "config/") == {"config/pip/pip.conf": b"[global]\n"}
    assert not (tmp_path / "elsewhere/config").exists()
    assert team.steps() == []


def test_another_bucket_does_not_hide_the_claims_in_composers_own(team, other, fake, tmp_path):
    other.define(env={"LEDGER": "main"}).apply()
    team.define(env={"LEDGER": "mine"}, bucket=str(tmp_path / "elsewhere"))
    assert "settings of finance" in team.apply(exit_code=3).stderr
    assert fake.entries("dev", "env") == {"LEDGER": "main"}
    team.define(env={"TEAM": "a"}, bucket=f"gs://{fake.bucket_of('dev')}").apply()


def test_the_live_list_leaves_out_custom_packages(team, fake):
    fake.edit("dev", packages={"humanize": "==4.9.0"})
    rows = ["Package Version", "------- -----", "apache-airflow 2.11.1+composer", "Flask_Babel 2.0", "humanize 4.9.0"]
    fake.run_command = lambda args: (rows if args == ["list-packages", "pip list"] else [], 0)
    composer = Project(team.root).load("dev").composer
    assert preinstalled_packages(ComposerApi(composer)) == {"apache-airflow": "2.11.1", "flask-babel": "2.0"}


def test_a_releases_packages_come_back_and_nothing_else_moves(team, other, fake):
    other.define(packages="tabulate\n").apply("--skip-package-check")
    team.define(packages="humanize==4.10.0\nrich\n", env={"A": "b"}).apply("--skip-package-check")
    context = Context(Project(team.root).load("dev"), clock=team.clock)
    restore = RestorePackages(context, "humanize==4.9.0\n")

    plan = restore.guarded_plan()
    assert plan.pending
    assert "kills running tasks" in restore.question(plan)
    assert "rich" in fake.entries("dev", "packages")
    assert restore.perform() == (plan, plan.steps)
    assert fake.entries("dev", "packages") == {"humanize": "==4.9.0", "tabulate": ""}
    assert team.define().steps("--skip-package-check") == ["env", "packages"]

    team.run("lock", "dev", "--message", "Year end")
    with pytest.raises(Refusal, match="Year end"):
        RestorePackages(context, "").perform()


def test_rollback_brings_back_packages_only_when_asked(team, fake, audit_log):
    for version in "4.9.0", "4.10.0", "4.11.0":
        team.define(packages=f"humanize=={version}\n").write({"dags/etl.py": f"# {version}\n"})
        team.apply("--skip-package-check")
        team.run("sync", "dev")
    team.run("rollback", "dev")
    assert fake.entries("dev", "packages") == {"humanize": "==4.11.0"}
    team.run("rollback", "dev", "--packages", "--yes")
    assert fake.entries("dev", "packages") == {"humanize": "==4.9.0"}
    assert len(audit_log.entries) == 9  # three applies and syncs, two rollbacks, and the packages


def test_a_lock_is_refused_before_the_environment_is_asked_for_its_packages(team, fake):
    fake.add("dev", image := "composer-3-airflow-3.2.2-build.8")
    asked = []
    fake.run_command = lambda args: asked.append(args) or ([], 0)
    team.define(packages="rich>=13\n", image=image).run("lock", "dev", "--message", "quarter end")
    assert ("quarter end" in team.apply(exit_code=3).stderr, asked) == (True, [])
