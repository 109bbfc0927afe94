"""Understanding a failed run and running it again, against a scripted Airflow."""

import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests

from composerkit.airflow.rest.records import ImportFailure
from composerkit.airflow.tracebacks import Cause, Frame, cause_among, import_cause
from composerkit.definitions import Project
from composerkit.operations.airflow.task_logs import records_of
from composerkit.operations.check.venv import recipe_for
from composerkit.releases.formats import layout
from composerkit.releases.journal import Journal
from composerkit.storage import open_store
from composerkit.worker.trees.contents import version_of
from tests.airflow import failing
from tests.airflow.failing import TEXT_LOG, Failing
from tests.support.airflow import IMAGES
from tests.support.clock import FastClock
from tests.support.terminal import Terminal

CAUSE = ["src/shared/rates.py:2 in rate", 'return fetch("EUR")', "KeyError: 'EUR'"]
both = pytest.mark.parametrize("airflow", ["2.11.1", "3.3.1"], indirect=True)


@pytest.fixture
def airflow(project, request):
    with Failing(getattr(request, "param", "3.3.1")) as server:
        definition = f"bucket: {project.bucket}\nairflow_url: {server.endpoint}\nsources: [{{from: src, to: dags}}]"
        project.write(
            {"environments/dev.yaml": definition, "src/shared/rates.py": 'def rate():\n    return fetch("EUR")'}
        )
        project.run("sync", "dev")
        project.clock = FastClock()
        yield server


def lines(text):
    return [line.strip() for line in text.splitlines()]


@both
def test_status_names_the_dag_and_then_the_line_that_ran(project, airflow):
    project.write({"src/shared/rates.py": "def rate():\n    return 1\n"})
    assert "Failed: orders (1)" in project.run("status", "dev").stdout
    assert lines(project.run("status", "dev", "orders").stdout)[1:] == ["failed   first", "load: try 1 failed", *CAUSE]
    assert "Did you mean `orders`?" in project.run("status", "dev", "ordres", exit_code=1).stderr


def test_status_on_a_narrow_terminal(project, airflow, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    airflow.runs["first"]["start_date"] = "2027-01-02T00:00:00+00:00"
    with Terminal(project, "status", "dev", "orders", columns=40) as terminal:
        terminal.until("first\r\n         started 2027-01-02 00:00:00 UTC")
    with Terminal(project, "status", "dev") as terminal:
        terminal.until(", 0 running\r\n")  # in no colour


def test_a_line_of_a_newer_file_is_not_passed_off_as_the_one_that_ran(project, airflow):
    airflow.started = datetime.now(UTC) - timedelta(hours=1)
    assert lines(project.run("status", "dev", "orders").stdout)[-2:] == [CAUSE[0], CAUSE[2]]


def test_status_shows_the_line_of_an_import_error(project, airflow):
    airflow.import_errors = [{"filename": "orders.py", "stack_trace": "\n".join(TEXT_LOG.splitlines()[3:-1])}]
    assert f"{CAUSE[0]}: `{CAUSE[1]}`" in project.run("status", "dev").stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            'Traceback:\r\n  File "/x/dags/a.py", line 3\r\n    d = (\r\n        ^\r\nSyntaxError: no',
            Cause("SyntaxError: no", Frame("dags/a.py", 3, None, "d = (")),
        ),
        (
            '  File "/dags/x/plugins/p.py", line 1, in f\n    g()\nKeyError: 1\n\nDuring handling:\n\n'
            '  File "/lib/site-packages/airflow/a.py", line 5, in g\n    raise\nAirflowException: gave up',
            Cause("AirflowException: gave up", Frame("dags/x/plugins/p.py", 1, "f", "g()")),
        ),
        (
            "[2027-01-02T10:00:00.000+0000] {t.py:1} ERROR - Task failed with exception\nValueError: bad\n"
            '2026-01-01 00:00:00,42,x\n\n  File "/opt/dags/current/dags/a.py", line 9, in f\nKeyError: 1',
            Cause("KeyError: 1", Frame("dags/a.py", 9, "f", None)),
        ),
        (
            "[2027-01-02, 10:00:00 UTC] ERROR - Task failed with exception\nTraceback (most recent call last):\n"
            '  File "/x/dags/a.py", line 9, in f\nKeyError: 1',
            Cause("KeyError: 1", Frame("dags/a.py", 9, "f", None)),
        ),
        ("[2027-01-02T10:00:00.000+0000] {job.py:1} ERROR - Received SIGTERM", Cause("Received SIGTERM")),
        ('2027-01-02T10:00:00Z [warning] Handled\n  File "/x/dags/a.py", line 3, in f\nKeyError: 1', None),
    ],
)
def test_causes(text, cause):
    if not text.startswith(("[", "2")):
        assert import_cause(text) == cause
        text = f"[2027-01-02T10:00:00.000+0000] {{t.py:1}} ERROR - Task failed with exception\n{text}"
    records = records_of(SimpleNamespace(task_log=lambda task: [text], mask=str), SimpleNamespace(started=None))
    assert cause_among([(record.severity, record.text_payload) for record in records]) == cause


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ('  File "/x/dags/a.py", line 1, in f\n    g()\nForbidden: 403\nJob ID: 7', "Forbidden: 403"),
        ('KeyError: 1\n\nDuring handling:\n\n  File "/x/dags/a.py", line 1, in f\nNotFound: t', "NotFound: t"),
        ("AirflowTaskTimeout: too slow\nSee the docs, PID: 7", "AirflowTaskTimeout: too slow"),
        ("", ""),
    ],
)
def test_an_import_error_in_one_line(message, cause):
    assert ImportFailure(file="a.py", message=message).cause == cause


@pytest.mark.parametrize("airflow", ["2.11.1", "3.0.6", "3.1.8", "3.3.1"], indirect=True)
def test_retry_clears_the_failed_task_and_its_followers_on_the_live_code(project, airflow):
    airflow.states["report"] = "success"  # as with the trigger rule `all_done`
    assert project.json("retry", "dev", "orders", "--dry-run")["followers"] == ["report"]
    assert not airflow.cleared
    result = project.json("retry", "dev", "orders")
    assert sorted(airflow.cleared) == ["load", "report"]
    assert (result["run"]["state"], result["run"]["bundle_version"]) == (
        "queued",
        "new" if airflow.major == 3 else None,
    )
    assert bool(result["warnings"]) == (airflow.version == "3.0.6")


@pytest.mark.parametrize("airflow", ["3.0.0"], indirect=True)
def test_a_retry_on_the_old_code_is_a_failure(project, airflow):
    airflow.moves_on = False
    assert "old code" in project.run("retry", "dev", "orders", exit_code=1).stderr


def test_retry_waits_while_workers_hold_an_older_release(project, airflow):
    def version():
        return version_of(Journal(open_store(str(project.bucket))).head().state)

    airflow.dags["orders"]["bundle_version"] = version()
    project.write({"src/shared/rates.py": "def rate():\n    return 1\n"}).run("sync", "dev")
    assert "has not parsed orders" in project.run("retry", "dev", "orders", exit_code=1).stderr
    assert not airflow.cleared
    airflow.dags["orders"]["bundle_version"] = airflow.runs["first"]["bundle_version"] = version()
    airflow.version = "3.0.6"  # so that the scripted run keeps that version
    airflow.moves_on = False
    project.run("retry", "dev", "orders")
    assert airflow.cleared


def test_retry_counts_from_the_end_of_the_upload(project, airflow):
    newest = min((Path(project.bucket) / layout.JOURNAL).iterdir())
    os.utime(newest, (time.time() + 3600,) * 2)  # as if the upload had taken an hour
    assert "has not parsed orders" in project.run("retry", "dev", "orders", exit_code=1).stderr


def test_what_is_not_retried(project, airflow):
    assert "has no run `x`" in project.run("retry", "dev", "orders", "--run", "x", exit_code=1).stderr
    assert "no run of stock has failed" in project.run("retry", "dev", "stock", exit_code=1).stderr
    airflow.dags["orders"]["last_parsed_time"] = "2020-01-01T00:00:00+00:00"
    assert "has not parsed orders" in project.run("retry", "dev", "orders", exit_code=1).stderr
    airflow.outcome = "running"
    assert "still running" in project.run("retry", "dev", "orders", "--run", "first", exit_code=3).stderr
    airflow.dags["orders"]["is_paused"] = True
    assert "is paused" in project.run("retry", "dev", "orders", exit_code=3).stderr
    assert not airflow.cleared


def test_pause_takes_patterns_and_each_must_match(project, airflow):
    def paused():
        return [name for name, dag in airflow.dags.items() if dag["is_paused"]]

    assert "Did you mean `stock`?" in project.run("pause", "dev", "orders*", "stok", exit_code=1).stderr
    project.run("pause", "dev", "*", "--dry-run")
    assert not paused()
    project.run("pause", "dev", "orders*")
    assert paused() == ["orders", "orders_eu"]
    assert not project.json("pause", "dev", "orders")["changed"]
    assert project.json("unpause", "dev", "*_eu", "stock")["dags"] == ["orders_eu"]
    assert paused() == ["orders"]


def test_a_dag_that_is_deleted_meanwhile_fails_a_pause_and_does_not_hold_up_the_others(project, airflow):
    answer = airflow.answer
    airflow.answer = lambda verb, path, *rest: (404, {}) if path.endswith("/dags/orders") else answer(verb, path, *rest)
    assert "no longer has orders. Paused 2 other DAGs." in project.run("pause", "dev", "*", exit_code=1).stderr
    assert [name for name, dag in airflow.dags.items() if dag["is_paused"]] == ["orders_eu", "stock"]


@both
def test_a_failed_try_is_shown_while_the_run_goes_on(project, airflow):
    airflow.outcome, airflow.states = "running", {"load": "up_for_retry", "read": "success", "report": None}
    said = lines(project.run("trigger", "dev", "orders", "--timeout", 5, exit_code=1).stderr)
    assert said[1:-1] == ["read: success", "load: try 1 failed, and Airflow will try again", *CAUSE]


@pytest.mark.parametrize(
    ("pool", "why"),
    [
        (None, "does not exist"),
        ({"slots": 0, "open_slots": 0}, "has a size of 0"),
        ({"slots": 2, "open_slots": 0}, "is full"),
    ],
)
def test_it_says_once_why_a_task_does_not_start(project, airflow, pool, why):
    airflow.outcome, airflow.states, airflow.pools = "running", {"read": "scheduled"}, {"etl": pool} if pool else {}
    said = project.run("trigger", "dev", "orders", "--timeout", 20, exit_code=1).stderr
    assert said.count(f"read does not start, because its pool `etl` {why}") == 1


@both
def test_without_a_shipper_logs_come_from_airflow(project, airflow):
    task = ("logs", "read", "dev", "--dag", "orders", "--task", "load")
    assert [entry["severity"] for entry in project.json(*task)] == ["DEFAULT", "INFO", "ERROR", "ERROR"]
    (entry,) = project.json(*task, "--run", "first", "--severity", "error", "--text", "keyerror")
    assert entry["text"].startswith("Task failed with exception\nTraceback")
    assert (entry["timestamp"], entry["labels"]["try-number"]) == ("2027-01-02T10:00:01Z", "1")
    assert not project.json(*task, "--run", "unknown")
    assert "--dag" in project.run("logs", "read", "dev").stderr


@both
def test_a_log_from_airflow_has_the_entries_that_a_shipped_one_would(project, airflow, monkeypatch):
    row = "2020-05-05 10:00:00 ERROR row one"
    monkeypatch.setattr(failing, "TEXT_LOG", f"[2027-01-02T10:00:00.000+0000] {{a.py:1}} INFO - Read rows=3\n{row}\n")
    said = {"timestamp": "2027-01-02T10:00:00Z", "level": "info", "event": "Read", "rows": 3, "exception": row}
    monkeypatch.setattr(failing, "JSON_LOG", [said])
    (entry,) = project.json("logs", "read", "dev", "--dag", "orders", "--task", "load")
    assert (entry["severity"], entry["text"]) == ("INFO", f"Read rows=3\n{row}")


@pytest.mark.parametrize("image", [IMAGES["2.11"], "composer-2.9.7-airflow-2.9.3"], ids=["listed", "unlisted"])
def test_only_a_module_of_the_image_is_a_reason_to_install_it(project, image):
    def reasons_for(text):
        project.write({"environments/base.yaml": f"owner: a\nimage: {image}", "dags/a.py": text})
        reasons = []
        recipe = recipe_for(Project(project.root).load("local"), on_image=reasons.append)
        assert bool(recipe.preinstalled or recipe.extras) == bool(reasons)
        return reasons

    assert not reasons_for("import datetmie")
    assert "`pandas`" in reasons_for("import datetmie, pandas")[0]


def test_a_netrc_does_not_replace_the_token(project, airflow, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login other password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("COMPOSERKIT_AIRFLOW_TOKEN", "ours")
    sent, send = [], requests.Session.send
    monkeypatch.setattr(requests.Session, "send", lambda self, one, **more: sent.append(one) or send(self, one, **more))
    project.run("pause", "dev", "orders")
    assert {request.headers["Authorization"] for request in sent} == {"Bearer ours"}
