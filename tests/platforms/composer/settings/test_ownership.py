import pytest

from composerkit.releases.formats.state import Actor, Lock, State, now
from composerkit.releases.journal import Journal
from composerkit.storage import open_store
from tests.support.fakes.composer_rules import Refused

pytestmark = pytest.mark.usefixtures("dev")


def test_an_owner_removes_only_its_own(team, other, fake):
    fake.edit("dev", env={"BY_HAND": "1"}, packages={"ruamel.yaml": ""}, labels={"billing": "x"})
    team.define(env={"OURS": "a", "SHARED": "s"}).apply()
    other.define(env={"THEIRS": "b", "SHARED": "s"}).apply()

    assert "env: BY_HAND\n" in team.define().apply().stdout
    assert fake.entries("dev", "env").keys() == {"BY_HAND", "THEIRS", "SHARED"}
    team.apply("--prune")
    assert fake.entries("dev", "env").keys() == {"THEIRS", "SHARED"}
    assert (fake.entries("dev", "packages"), fake.entries("dev", "labels")) == ({}, {"billing": "x"})
    other.define().apply()
    assert fake.entries("dev", "env") == {}


def test_another_owners_value_is_refused_until_taken_over(team, other, fake):
    other.define(overrides={"core-parallelism": 8}).apply()
    team.define(overrides={"core-parallelism": 16})
    assert "--take-over finance" in team.apply(exit_code=3).output
    team.apply("--take-over", "finance")
    assert "`analytics`" in other.apply(exit_code=3).output
    other.define().apply()
    assert fake.entries("dev", "overrides") == {"core-parallelism": "16"}


def test_image_and_sizing_belong_to_the_first_owner(team, other, dev):
    team.define({"size": "medium"}).apply()
    result = other.define({"size": "large"}, image="composer-3-airflow-2.10", env={"A": "b"}).apply()
    assert result.stderr.count("It belongs to `analytics`") == 2
    assert dev["config"]["environmentSize"] == "ENVIRONMENT_SIZE_MEDIUM"
    team.define().apply()
    assert other.steps() == ["size"]


def test_an_interrupted_apply_orphans_nothing(team, fake):
    team.define(env={"OLD": "1"}).apply()

    def lose_sight(request):
        if "/operations/" in request.path:
            raise Refused("The token has expired.", "UNAUTHENTICATED", 401)

    fake.before = lose_sight
    assert "run the command again" in team.define(env={"OLD": "1", "NEW": "2"}).apply(exit_code=1).output
    fake.before = lambda request: None
    team.define(env={"OLD": "1"}).apply()
    assert team.plan()["unowned"] == {}
    assert fake.entries("dev", "env") == {"OLD": "1"}


def test_a_change_made_meanwhile_survives_a_whole_map_patch(team, fake, dev):
    def someone_else_first(request):
        if request.action == "patch" and len(fake.changes) == 1:
            fake.start(dev, "UPDATE", lambda: fake.edit("dev", env={"THEIRS": "x"}) and None)
            fake.held = True
        elif request.action == "list":
            fake.held = False

    fake.before = someone_else_first
    team.define(env={"OURS": "y"}).apply("--prune")  # what the plan did not show is not pruned
    assert fake.entries("dev", "env") == {"THEIRS": "x", "OURS": "y"}


def test_a_setting_that_comes_back_meanwhile_keeps_its_owner(team, fake):
    team.define(env={"OLD": "1"}).apply()
    fake.before = lambda request: request.mask == "labels.a" and fake.edit("dev", env={"OLD": "1"})
    assert "still differs in env" in team.define({"labels": {"a": "b"}}).apply(exit_code=1).stderr
    assert team.steps() == ["env"]


def test_the_lock_is_obeyed_even_between_steps(team, other, fake):
    team.define(overrides={"core-parallelism": 8}, env={"A": "b"})
    other.run("lock", "dev", "--message", "Year end")
    assert "Year end" in team.apply(exit_code=3).output
    assert team.plan(exit_code=3)["refusals"]
    other.run("unlock", "dev")

    def lock(request):
        if request.action == "patch":
            locked = State(lock=Lock(Actor("someone"), now(), "Incident"))
            journal = Journal(open_store(f"gs://{fake.bucket_of('dev')}"))
            journal.append(journal.head(), "lock", locked, Actor("someone"))

    fake.before = lock
    assert "Stopped after overrides" in team.apply(exit_code=1).output
    assert fake.entries("dev", "env") == {}
    team.apply("--ignore-lock")


def test_an_old_pipeline_does_not_undo_a_newer_apply(team, fake):
    old = team.define(env={"A": "old"}).commit()
    team.define(env={"A": "new"}).commit()
    team.apply()
    team.git("checkout", "-q", old)
    assert "--allow-older" in team.apply(exit_code=3).output
    team.apply("--allow-older")
    assert fake.entries("dev", "env") == {"A": "old"}


def test_a_protected_environment_takes_no_uncommitted_definition(team):
    team.define(protected=True).commit()
    assert "--allow-dirty" in team.define(protected=True, env={"A": "b"}).apply(exit_code=3).output
