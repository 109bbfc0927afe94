import codecs

import pytest

from tests.support.fakes.composer_rules import IMAGE, SNAPSHOTS, WORKLOADS

ADDRESS = ("--project", "acme", "--location", "europe-west1", "--composer-name", "dev")


def imported(team):
    result = team.json("env", "import", "copy", *ADDRESS)
    assert team.json("env", "plan", "copy", "--exit-code")["steps"] == []
    return result, (team.root / "environments/copy.yaml").read_text()


def test_secrets_stay_out_and_values_keep_their_text(team, fake, dev):
    secrets = {"DB_PASSWORD": "hunter2", "SENTRY": "https://a:hunter2@example.org", "OPAQUE": "hunter2x9Qm4Lr8Tz1Vb"}
    plain = {"MODE": "off", "REV": "1.10", "EMPTY": "", "NOTHING": "null", "LINES": "a\r\n b: #c\x85", "NAME": "Zoë"}
    overrides = {"sentry-sentry_dsn": "hunter2", "core-dags_are_paused_at_creation": "True"}
    fake.edit("dev", env=secrets | plain, overrides=overrides, packages={"ruamel.yaml": ">=0.18", "rich": ""})
    result, text = imported(team)
    assert "hunter2" not in text
    assert sorted(result["references"]) == ["DB_PASSWORD", "OPAQUE", "SENTRY", "SENTRY_SENTRY_DSN"]
    assert team.json("env", "plan", "copy")["unowned"] == {}


def test_the_images_packages_are_printed_and_imported(team, fake, dev):
    fake.edit("dev", packages={"humanize": "==4.9.0"})
    rows = ["Package Version", "------- -----", "Flask_Babel 2.0", "humanize 4.9.0", "zope 1"]
    fake.run_command = lambda args: (rows if args == ["list-packages", "pip list"] else [], 0)
    result, text = imported(team)
    assert result["files"] == [f"environments/copy.{end}" for end in ("yaml", "requirements.txt", "packages.txt")]
    assert "image_packages: environments/copy.packages.txt" in text
    printed = team.run("env", "packages", "copy").stdout
    assert printed == (team.root / result["files"][2]).read_text() == "flask-babel==2.0\nzope==1\n"
    assert team.json("env", "packages", "copy")["packages"] == {"flask-babel": "2.0", "zope": "1"}

    fake.run_command = lambda args: ([], 0)
    assert "listed no packages" in team.run("env", "packages", "copy", exit_code=1).stderr


def test_what_is_switched_off_is_not_mentioned(team, fake, dev):
    fake.edit("dev", {SNAPSHOTS: {"snapshotLocation": "gs://old"}, WORKLOADS + ".triggerer": {"cpu": 1}})
    _, text = imported(team)
    assert "snapshots" not in text
    assert "triggerer" not in text


def test_what_base_would_add_is_taken_out_again(team, fake, dev):
    base = """
        owner: analytics
        requirements: requirements.txt
        pip_conf: requirements.txt
        overrides: {core: {parallelism: 8, max_active_runs_per_dag: 2}}
        read_only: [core.parallelism]
        env: {GONE: x, SAME: y, OTHER: z}
        variables: {batch: 1, day: MO, api_key: ""}
        composer: {lineage: true, labels: {team: a}, network: {tags: [x]}, maintenance: {start: "01:00", hours: 4}}
    """
    team.write({"environments/base.yaml": base, "requirements.txt": "rich\n"})
    fake.edit("dev", env={"SAME": "y", "OTHER": "live"}, overrides={"core-parallelism": "8"})
    fake.airflow.variables |= {"day": "TU", "api_key": "hunter2", "watermark": "7"}
    _, text = imported(team)
    assert 'variables:\n  api_key: "${env:API_KEY}"\n  batch: null\n  day: TU\n' in text
    assert "watermark" not in text
    assert "SAME" not in text
    assert "GONE: null" in text


def test_pools_and_connections_come_over_with_their_secrets_as_references(team, fake, dev):
    fake.airflow.pools["warehouse"] = 4
    extra = '{"token": "hunter2", "pin": 2468, "region": "west"}'
    db = {"conn_type": "postgres", "host": "db", "login": "etl", "password": "hunter2", "port": 5432, "extra": extra}
    fake.airflow.connections |= {"db": db, "airflow_db": {"conn_type": "postgres"}}
    result, text = imported(team)
    assert result["references"] == ["DB_PASSWORD", "DB_EXTRA_TOKEN", "DB_EXTRA_PIN"]
    assert ("pools:\n  warehouse: 4\n" in text, "region: west" in text) == (True, True)
    assert not any(word in text for word in ("hunter2", "2468", "airflow_db", "default_pool"))


def test_what_todays_rules_refuse_is_left_out(team, fake, dev):
    window = {"startTime": "2020-01-01T00:00:00Z", "endTime": "2020-01-01T02:00:00Z", "recurrence": "FREQ=DAILY"}
    paths = {"config.maintenanceWindow": window, WORKLOADS + ".webServer.cpu": 0.5}
    fake.edit("dev", paths, overrides={"core-load_examples": "True"}, labels={"goog-terraform-provisioned": "true"})
    assert imported(team)[0]["managed"] is False
    team.write({"environments/copy.yaml": None})
    fake.edit("dev", labels={})
    left_out = sorted(reason.partition(":")[0] for reason in imported(team)[0]["left_out"])
    refused = ["composer.maintenance", "composer.workloads.web_server", "overrides.core.load_examples"]
    assert left_out == sorted([*refused, "image_packages"])  # the fake lists none


@pytest.mark.parametrize(("name", "exit_code"), [("dev", 3), ("base", 2), ("../x", 2), ("taken", 3)])
def test_nothing_is_overwritten_or_left_behind(team, fake, dev, name, exit_code):
    fake.edit("dev", packages={"rich": ""})
    team.write({"environments/taken.requirements.txt": "mine\n"})
    before = {path: path.read_bytes() for path in team.root.rglob("*.*")}
    team.run("env", "import", name, *ADDRESS, exit_code=exit_code)
    assert {path: path.read_bytes() for path in team.root.rglob("*.*")} == before


def test_only_an_untouched_placeholder_is_replaced_and_it_stays_protected(team, fake, dev):
    team.write({"environments/dev.yaml": None, "environments/local.yaml": None}).run("init")
    path = team.root / "environments/prod.yaml"
    path.write_bytes(placeholder := codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    team.run("env", "import", "prod", *ADDRESS[:-1], "missing", exit_code=1)
    assert path.read_bytes() == placeholder
    team.run("env", "import", "prod", *ADDRESS)
    plan = team.json("env", "plan", "prod")
    assert (plan["resource"].endswith("/dev"), plan["protected"]) == (True, True)

    edited = team.root / "environments/staging.yaml"
    edited.write_text(edited.read_text() + "# mine\n")
    team.run("env", "import", "staging", *ADDRESS, exit_code=3)


def test_the_spelling_of_the_live_image_is_not_doubted(team, fake, dev):
    fake.edit("dev", {IMAGE: "composer-3-airflow-3.3.1-build.99"})
    assert imported(team)[0]["findings"] == team.json("env", "plan", "copy")["findings"] == []
    assert "unknown-version" in team.write({"dags/a.py": ""}).run("check", "copy").output
