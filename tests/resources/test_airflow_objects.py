"""Pools, connections and Variables of a self-hosted environment, through the command line."""

import json

import pytest
import yaml

from composerkit.definitions import Project
from tests.support.clock import FastClock
from tests.support.fakes.stub_airflow import StubAirflow

SECRET = 'p@ss/"wörd"-91'
API = {"conn_type": "http", "host": "api.example.org", "port": 443, "password": "${env:API_TOKEN}"}


@pytest.fixture(params=[2, 3])
def airflow(request, project, monkeypatch):
    monkeypatch.setenv("API_TOKEN", SECRET)
    project.clock = FastClock()
    with StubAirflow(request.param) as stub:
        yield stub


def define(project, airflow, **keys):
    definition = {"bucket": str(project.bucket), "airflow_url": airflow.endpoint} | keys
    return project.write({"environments/prod.yaml": yaml.safe_dump(definition)})


def actions(project):
    steps = project.json("env", "plan", "prod")["steps"]
    return {change["name"]: change["action"] for step in steps for change in step["changes"]}


def test_what_is_declared_is_set_changed_and_removed_and_the_rest_stays(project, airflow):
    airflow.pools["by_hand"], airflow.connections["by_hand"] = 1, {"conn_type": "ftp"}
    pools = {"warehouse": 4, "open": {"slots": 99, "description": "Ours"}, "default_pool": 9}
    connections = {"api": API, "files": "sftp://files.example.org/in?depth=2"}
    define(project, airflow, pools=pools, connections=connections, variables={"size": 5})
    said = project.run("env", "plan", "prod").output + project.run("env", "apply", "prod", "--json").output
    assert airflow.pools == {"default_pool": 9, "by_hand": 1, "warehouse": 4, "open": 99}
    assert (airflow.connections["api"]["password"], airflow.variables) == (SECRET, {"size": "5"})
    assert actions(project) == {"api": "rewrite"}
    project.run("env", "plan", "prod", "--exit-code")

    project.write({"dags/a.sql": "select 1"}).run("sync", "prod")
    stored = [path.read_bytes().decode(errors="replace") for path in project.bucket.rglob("*") if path.is_file()]
    assert not any("p@ss" in text for text in [said, *stored])

    define(project, airflow, pools={"warehouse": 6}, connections={"api": API | {"port": 8443}})
    removed = dict.fromkeys(["open", "files", "size"], "remove")
    assert actions(project) == {"warehouse": "change", "api": "change"} | removed
    project.run("env", "apply", "prod", "--prune")
    assert airflow.pools == {"default_pool": 9, "by_hand": 1, "warehouse": 6}
    assert (airflow.connections.keys(), airflow.connections["api"]["port"]) == ({"api", "by_hand"}, 8443)


def test_another_owners_pool_is_not_changed(project, airflow):
    define(project, airflow, pools={"warehouse": 4}, owner="finance").run("env", "apply", "prod")
    refused = define(project, airflow, pools={"warehouse": 6}).run("env", "apply", "prod", exit_code=3)
    assert ("finance" in refused.output, airflow.pools["warehouse"]) == (True, 4)


def test_only_airflow_3_takes_a_pool_with_no_limit(project, airflow):
    define(project, airflow, pools={"open": -1}).run("env", "apply", "prod", exit_code=0 if airflow.major == 3 else 3)
    assert airflow.pools.get("open") == (-1 if airflow.major == 3 else None)


def test_a_hand_made_pool_with_no_limit_is_named_as_why_airflow_2_fails(project, airflow):
    answer = airflow.answer
    airflow.answer = lambda verb, path, *rest: (500, {}) if path.endswith("/pools") else answer(verb, path, *rest)
    said = define(project, airflow, pools={"warehouse": 4}).run("env", "plan", "prod", exit_code=1).output
    assert ("-1 slots" in said) == (airflow.major == 2)


def test_a_plan_that_cannot_ask_airflow_fails(project, airflow):
    airflow.refusing = 403
    assert "403" in define(project, airflow, pools={"warehouse": 4}).run("env", "plan", "prod", exit_code=1).output


def test_a_variable_that_only_the_workers_can_fill_in_is_left_to_them(project, airflow):
    airflow.variables["key"] = "by hand"
    variables = {"size": 5, "key": "${env:ON_THE_WORKERS}", "other": "${env:ON_THE_WORKERS}"}
    define(project, airflow, variables=variables).run("env", "apply", "prod")
    assert airflow.variables == {"size": "5", "key": "by hand"}
    define(project, airflow).run("env", "apply", "prod")
    assert airflow.variables == {"key": "by hand"}


def test_an_apply_says_that_the_release_hides_a_variable(project, airflow):
    define(project, airflow, variables={"size": 5}).write({"dags/a.sql": "select 1"}).run("sync", "prod")
    said = define(project, airflow, variables={"size": 6}).run("env", "apply", "prod").output
    assert "Workers take variables from the release" in said


def test_a_malformed_secret_uri_is_refused_and_not_quoted(project, airflow):
    define(project, airflow, connections={"db": "postgres://me:${env:API_TOKEN}@db/sales"})
    said = project.run("env", "apply", "prod", exit_code=3).output
    assert ("Percent-encode" in said, "p@ss" in said, airflow.connections) == (True, False, {})


def test_dotenv_fills_what_the_shell_lacks_unless_it_is_committed(project, airflow, monkeypatch):
    define(project, airflow, connections={"api": API})
    project.commit({".gitignore": ".env\n", ".env": b"\xef\xbb\xbfAPI_TOKEN=from-the-file\r\n"})
    project.run("env", "apply", "prod")
    assert airflow.connections["api"]["password"] == SECRET
    monkeypatch.delenv("API_TOKEN")
    assert "from-the-file" not in project.run("env", "apply", "prod").output
    assert airflow.connections.pop("api")["password"] == "from-the-file"
    project.git("add", "-f", ".env")
    assert "only if git ignores it" in project.run("env", "apply", "prod", exit_code=3).output


@pytest.mark.parametrize(
    ("written", "rule"),
    [
        ("connections: {a: {host: h}}", "invalid-connection"),
        ("connections: {a: {conn_type: http, pasword: x}}", "invalid-connection"),
        ("connections: {a: {conn_type: http, port: many}}", "invalid-connection"),
        ("connections: {a b: 'http://h'}", "invalid-connection"),
        ("connections: {a: {conn_type: http, password: ',hunter2'}}", "secret-in-clear"),
        ("pools: {a: -1}\nairflow: 2.11.1", "invalid-pool"),
        ("pools: {a: -2}", "wrong-type"),
        ("pools: {a: {description: none}}", "missing-key"),
    ],
)
def test_check_names_a_fault(project, written, rule):
    project.write({"environments/local.yaml": f"bucket: ./b\n{written}\n", "dags/a.sql": ""})
    findings = project.json("check", exit_code=0 if rule == "secret-in-clear" else 3)["findings"]
    assert rule in [finding["rule"] for finding in findings]
    assert "hunter2" not in str(findings)


@pytest.mark.parametrize(("extra", "is_a_map"), [('{"a":1}', True), ("[1]", False), ("{a", False)])
def test_an_extra_is_read_as_a_map_where_it_is_one(project, extra, is_a_map):
    project.write({"environments/base.yaml": f"owner: a\nconnections: {{api: {{conn_type: http, extra: '{extra}'}}}}"})
    stored = json.loads(Project(project.root).load("local").connections["api"])["extra"]
    assert stored == ({"a": 1} if is_a_map else extra)
