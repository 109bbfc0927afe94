import json

import pytest

from tests.support.fakes.composer_rules import Refused

SECRET = 'c0rrect "horse"/battery'
USES = {
    "env": {"PLAIN": "${env:VALUE}"},
    "overrides": {"smtp-smtp_user": "user-${env:VALUE}"},
    "variables": {"plain": "${env:VALUE}"},
}


@pytest.fixture(autouse=True)
def _secret(monkeypatch, team, dev):
    monkeypatch.setenv("VALUE", SECRET)
    team.define(**USES)


def test_a_resolved_value_reaches_only_the_environment(team, fake, audit_log, monkeypatch):
    outputs = [team.run("env", "plan", "dev"), team.run("env", "plan", "dev", "--json"), team.apply("--json")]
    assert fake.entries("dev", "overrides") == {"smtp-smtp_user": f"user-{SECRET}"}
    assert (fake.entries("dev", "env"), fake.airflow.variables) == ({"PLAIN": SECRET}, {"plain": SECRET})
    monkeypatch.setenv("VALUE", "rotated horse")
    outputs.append(team.apply())
    outputs.append(team.define(overrides={"smtp-smtp_user": "plain"}).apply("--json"))
    outputs.append(team.run("history", "dev", "--json"))
    stored = fake.buckets.contents(fake.bucket_of("dev"))
    assert "horse" not in repr([[one.output for one in outputs], stored, audit_log.entries])


def test_a_refusal_that_quotes_it_is_redacted(team, fake):
    def echo(request):
        if request.action == "patch":
            raise Refused(f"Invalid value {json.dumps(request.body)}: {SECRET}")

    fake.before = echo
    output = team.apply("--json", exit_code=1).output
    assert "user-***" in output
    assert "horse" not in output


def test_a_failed_operation_that_quotes_it_is_redacted(team, fake):
    fake.failing["UPDATE"] = f"The web server could not start with {SECRET}"
    assert "could not start with ***" in team.apply(exit_code=1).output


def test_so_is_the_failure_of_an_operation_that_is_picked_up(team, fake, dev):
    fake.failing["UPDATE"], fake.held = f"The web server could not start with {SECRET}", True
    fake.start(dev, "UPDATE")
    fake.before = lambda request: setattr(fake, "held", fake.held and "/operations/" not in request.path)
    assert "could not start with ***" in team.apply().output


def test_a_short_secret_does_not_hide_that_the_environment_is_busy(team, fake, monkeypatch):
    refusals = [Refused("Cannot update environment in state UPDATING.", "FAILED_PRECONDITION")]

    def busy_once(request):
        if request.action == "patch" and refusals:
            raise refusals.pop()

    monkeypatch.setenv("VALUE", "a")
    fake.before = busy_once
    team.apply()
    assert fake.entries("dev", "env") == {"PLAIN": "a"}


def test_an_unset_reference_stops_an_addition_and_keeps_a_live_value(team, fake, monkeypatch):
    monkeypatch.delenv("VALUE")
    assert team.steps() == ["overrides", "env", "variables"]
    assert team.apply(exit_code=3).output.count("PLAIN takes its value from VALUE, which is not set here") == 1
    assert fake.changes == []

    monkeypatch.setenv("VALUE", SECRET)
    team.apply()
    monkeypatch.delenv("VALUE")
    assert "live value is kept" in team.define(**USES | {"env": USES["env"] | {"NEW": "1"}}).apply().stderr
    assert fake.entries("dev", "env") == {"PLAIN": SECRET, "NEW": "1"}


def test_the_warning_of_an_unset_reference_can_be_silenced_and_its_error_cannot(team, fake):
    fake.edit("dev", env={"REGION": "live"})
    [finding] = team.define(env={"REGION": "${env:REGION}"}).plan()["findings"]
    assert finding["message"] == "REGION is not set here, so its live value is kept and not compared."
    assert team.define(env={"REGION": "${env:REGION}"}, silence=["unset-reference"]).plan()["findings"] == []
    assert "unset-reference" not in team.apply().output
    team.define(env={"NEW": "${env:REGION}"}, silence=["unset-reference"]).apply(exit_code=3)
