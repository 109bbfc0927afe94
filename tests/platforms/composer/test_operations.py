import re
import signal
import sys

import pytest
from google.auth.credentials import Credentials
from google.auth.transport.requests import AuthorizedSession

from composerkit.core.errors import Failure, WrongUsage
from composerkit.core.progress import SILENT
from composerkit.definitions.model import Composer
from composerkit.platforms.composer import api, operations
from composerkit.platforms.composer.commands import run_airflow_command
from composerkit.platforms.composer.patches import image_patch
from tests.support.clock import FastClock
from tests.support.fakes.composer_rules import IMAGES, Refused, require
from tests.support.log_files import eventually

DEV = Composer(project="acme", location="europe-west1", name="dev")


def release_when_polled(fake, times=3):
    def count(request):
        fake.held = fake.held and sum("/operations/" in made.path for made in fake.requests) < times

    fake.held, fake.before = True, count


def test_a_busy_environment_is_waited_out(team, fake, dev):
    for name in "abc":  # so that ours is not on the first page
        fake.start(fake.add(name), "UPDATE")
    release_when_polled(fake, times=25)  # over a minute of growing pauses
    fake.start(dev, "UPDATE")
    assert "dev is UPDATING" in team.define(env={"A": "b"}).run("env", "plan", "dev").stderr
    assert re.search(r"The update operation in progress: \d+s so far", team.apply().stderr)
    assert len(fake.changes) == 1


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_a_rerun_picks_up_an_interrupted_creation(team, fake, ending):
    fake.held = True
    with team.define(env={"A": "b"}).spawn("env", "apply", "dev") as process:
        eventually(lambda: fake.operations)
        process.send_signal(getattr(signal, ending))
        assert process.wait() != 0
    release_when_polled(fake, times=len(fake.requests) + 2)
    assert "The create operation in progress: done" in team.apply().stderr
    assert [made.action for made in fake.changes] == ["create", "patch"]


def test_a_lost_reply_does_not_repeat_the_change(team, fake, dev, monkeypatch):
    answer = fake.answer

    def lose_the_first(verb, *request):
        status, reply = answer(verb, *request)
        return None if verb == "PATCH" and status == 200 else status, reply

    monkeypatch.setattr(fake, "answer", lose_the_first)
    assert team.define(env={"A": "b"}).apply().stdout.endswith("Applied 1 change in 1 step to dev.\n")
    assert (len(fake.operations), fake.entries("dev", "env")) == (1, {"A": "b"})


def test_an_outage_while_waiting_is_sat_through(team, fake, dev):
    codes = [503, 429, 500] * 12  # longer than one request is retried

    def fail(request):
        if "/operations/" in request.path and codes:
            raise Refused("Try again.", "UNAVAILABLE", codes.pop())

    fake.before = fail
    team.define(env={"A": "b"}).apply()
    assert codes == []


def test_a_token_that_expires_while_waiting_is_renewed(team, fake, dev, monkeypatch):
    class Counting(Credentials):
        def refresh(self, request):
            self.token = str(int(self.token or 0) + 1)

    def expire(request):
        if fake.operations and fake.tokens[-1] == "Bearer 1":
            raise Refused("The token has expired.", "UNAUTHENTICATED", 401)

    session = AuthorizedSession(Counting())
    monkeypatch.setattr(api, "_session", lambda endpoint: session)
    fake.before = expire
    team.define(env={"A": "b"}).apply()
    assert (fake.tokens[0], fake.tokens[-1]) == ("Bearer 1", "Bearer 2")


def test_a_failed_creation_says_how_to_go_on(team, fake):
    fake.failing["CREATE"] = "Quota exceeded."
    assert "Quota exceeded." in team.apply(exit_code=1).output
    assert "env destroy dev" in team.apply(exit_code=3).output
    team.run("env", "destroy", "dev", "--confirm", "dev")
    team.apply()


def test_a_denial_is_not_taken_for_a_missing_environment(team, fake):
    def deny(request):
        raise Refused("Permission 'composer.environments.get' denied.", "PERMISSION_DENIED", 403)

    fake.before = deny
    assert "roles/composer.user" in team.apply(exit_code=1).output
    assert fake.changes == []


def test_an_airflow_command_streams_in_order_and_is_sent_once(fake, dev):
    lines, printed = [f"line {number}" if number % 7 else "" for number in range(250)], []
    fake.run_command = lambda args: (lines, 2)
    assert run_airflow_command(api.ComposerApi(DEV, FastClock()), ["dags", "list", "-o", "json"], printed.append) == 2
    assert printed == lines
    assert fake.requests[0].body == {"command": "dags", "subcommand": "list", "parameters": ["-o", "json"]}

    def fail(request):
        raise Refused("Try again.", "UNAVAILABLE", 503)

    fake.requests, fake.before = [], fail
    with pytest.raises(Failure, match="503"):
        run_airflow_command(api.ComposerApi(DEV, FastClock()), ["dags", "trigger", "etl"], printed.append)
    assert len(fake.requests) == 1


def test_an_airflow_command_that_would_wait_for_an_answer_is_not_started(fake, dev):
    with pytest.raises(WrongUsage, match="add --yes"):
        run_airflow_command(api.ComposerApi(DEV, FastClock()), ["tasks", "clear", "etl"], print)
    assert fake.requests == []
    assert run_airflow_command(api.ComposerApi(DEV, FastClock()), ["tasks", "clear", "etl", "--yes"], print) == 0


def test_an_airflow_command_outlasts_a_failed_poll_and_an_error_is_no_success(fake, dev, monkeypatch):
    replies, printed = [{"outputEnd": True, "exitInfo": {"error": "The pod was evicted."}}, None], []

    def poll(environment, request):
        require(reply := replies.pop(), "No such execution.", "NOT_FOUND", 404)
        return reply

    monkeypatch.setattr(fake, "_poll_airflow_command", poll)
    assert run_airflow_command(api.ComposerApi(DEV, FastClock()), ["dags", "list"], printed.append) == 1
    assert printed == ["The pod was evicted."]


def test_a_scheduled_snapshot_in_flight_is_not_taken_for_ours(team, fake, dev):
    def begin_the_scheduled_one(request):
        if request.action == "saveSnapshot":
            release_when_polled(fake)
            fake.start(dev, "SAVE_SNAPSHOT")

    fake.before = begin_the_scheduled_one
    assert team.json("env", "snapshot", "dev", "--location", "gs://ours")["snapshot"].startswith("gs://ours/")


def test_the_calls_of_an_upgrade(fake):
    fake.add("dev", "composer-3-airflow-2.11.1-build.20", overrides={"core-multi_team": "True"})
    fake.blocked["composer-3-airflow-3"] = {"core-multi_team"}
    client = api.ComposerApi(DEV, FastClock())

    def patch(image):
        operations.run_operation(client, "UPDATE", lambda: client.patch(*image_patch(image)), "Upgrading", SILENT)

    assert [found["imageVersionId"] for found in client.image_versions()] == IMAGES
    checked = operations.finish(
        client, client.act("checkUpgrade", {"imageVersion": "composer-3-airflow-3"}), "", SILENT
    )
    assert checked["configConflicts"][0]["type"] == "BLOCKING"
    for image in "composer-3-airflow-3", "composer-3-airflow-2.10", "composer-2-airflow-2":
        with pytest.raises(api.ApiError, match="Cannot"):
            patch(image)
    patch("composer-3-airflow-2")
    assert client.get().rollback_images == ["composer-3-airflow-2.11.1-build.20"]
    patch("composer-3-airflow-2.11.1-build.20")
