"""Tokens that expire or are withdrawn, and a token service that fails: over TLS, for each way to log in."""

import json
import threading
from contextlib import ExitStack
from itertools import count

import google.auth
import pytest

from composerkit.core.errors import Failure
from composerkit.core.http import credentials
from composerkit.core.http.tokens import SharedToken, TokenRequest
from composerkit.core.threads import run_all
from composerkit.storage import open_store
from tests.support.clock import FastClock
from tests.support.fakes.fake_composer import ACCOUNT, FakeComposer
from tests.support.fakes.fake_logging import FakeLogging
from tests.support.log_files import append, task_path, text_line
from tests.support.network.tls_front import LOGINS, TokenService
from tests.support.project import ProjectFolder

every_login = pytest.mark.parametrize("login", LOGINS)


@pytest.fixture
def login():
    return "impersonation"


@pytest.fixture
def tokens(login, tmp_path, monkeypatch):
    forget = credentials._default_credentials.cache_clear
    forget()
    with TokenService(tmp_path, clock=FastClock()) as tokens:
        for name, value in tokens.login(login).items():
            monkeypatch.setenv(name, value)
        yield tokens
    forget()


@pytest.fixture
def behind_tls(tokens, monkeypatch):
    """Puts a local server behind a front, and points a variable at that."""
    with ExitStack() as fronts:

        def start(variable, endpoint):
            front = fronts.enter_context(tokens.front(int(endpoint.rpartition(":")[2])))
            monkeypatch.setenv(variable, front.endpoint)
            return front

        yield start


@pytest.fixture
def storage(behind_tls, gcs_bucket):
    return behind_tls("STORAGE_EMULATOR_HOST", gcs_bucket.endpoint)


@pytest.fixture
def shared(tokens, monkeypatch):
    """The process's token, on the token service's clock."""
    token = SharedToken(google.auth.default(scopes=[credentials.SCOPE])[0], TokenRequest(), tokens.clock)
    monkeypatch.setattr(credentials, "_default_credentials", lambda: token)
    return token


@pytest.fixture
def store(storage, shared, gcs_bucket):
    return open_store(gcs_bucket.url, clock=FastClock())


@pytest.fixture
def team(tmp_path, gcs_bucket):
    return ProjectFolder(tmp_path / "team", bucket=gcs_bucket.url)


def settle(shared):
    """Waits for a renewal in the background."""
    shared._renewal.exception(30)


def at_request(numbers, action):
    """A rule that lets every request pass, and acts just before these."""
    counter = count(1)
    return lambda request: action() if next(counter) in numbers else None


def fail_next(tokens, *statuses):
    waiting = iter(statuses)
    tokens.rule = lambda request: next(waiting, None)


@every_login
def test_many_threads_that_are_refused_renew_once(store, tokens, storage):
    store.list("")
    tokens.withdraw()
    run_all(lambda name: store.write_bytes(name, b""), map(str, range(20)), 20)
    assert (len(store.list("")), len(tokens.issued)) == (20, 2)
    assert storage.refused


@every_login
def test_five_minute_tokens_are_renewed_a_few_times_and_none_is_sent_late(store, tokens, storage, shared):
    tokens.lifetime = 300
    for _ in range(60):
        store.list("")
        settle(shared)
        tokens.clock.advance(10)
    assert 3 <= len(tokens.issued) <= 5
    assert storage.refused == 0


def test_a_token_that_expired_while_idle_is_not_sent(store, tokens, storage):
    store.list("")
    tokens.clock.advance(7200)
    run_all(store.list, "abcdef", 6)
    assert (len(tokens.issued), storage.refused) == (2, 0)


def test_no_request_waits_for_a_renewal_while_the_old_token_lasts(store, tokens, shared):
    store.list("")
    tokens.clock.advance(3500)
    answer = threading.Event()
    tokens.rule = lambda request: None if answer.wait(30) else 503
    store.write_bytes("lease", b"")
    assert len(tokens.issued) == 1
    answer.set()
    settle(shared)
    assert len(tokens.issued) == 2


@every_login
@pytest.mark.parametrize("status", [503, 400])
def test_a_token_that_lasts_is_kept_when_no_new_one_comes(store, tokens, shared, status):
    store.list("")
    tokens.clock.advance(3400)
    tokens.rule = lambda request: status
    store.list("")
    settle(shared)
    assert tokens.take().faults
    assert store.list("") == []
    settle(shared)
    assert not tokens.take().requests


@every_login
def test_a_failing_token_service_is_asked_again(store, tokens):
    store.list("")
    tokens.withdraw()
    fail_next(tokens, 408, 429, 500, None, 503, "drop-before")
    assert store.list("") == []
    assert len(tokens.issued) == 2


def test_a_token_service_that_stays_down_is_not_blamed_on_the_login(store, tokens):
    tokens.rule = lambda request: tokens.clock.advance(5) or 503
    with pytest.raises(Failure, match=r"token service gave no token \(127.0.0.1 answered 503\)") as raised:
        store.list("")
    assert "gcloud auth" not in str(raised.value)


@every_login
def test_a_login_that_ends_midway_is_explained(store, tokens):
    store.list("")
    tokens.withdraw()
    tokens.revoked = True
    with pytest.raises(Failure, match=r"could not be used.* `gcloud auth application-default login`"):
        store.list("")


def test_a_service_that_takes_no_token_is_not_asked_for_ever(store, storage):
    storage.rule = lambda request: 401
    with pytest.raises(Failure, match="did not accept the credentials"):
        store.list("")
    assert len(storage.take().requests) == 3


def test_a_chunked_upload_and_a_download_outlast_a_withdrawn_token(store, tokens, storage):
    data = bytes(9 << 20)
    storage.rule = at_request({2, 4}, tokens.withdraw)
    store.write_bytes("big", data)
    assert store.read_bytes("big") == data
    assert storage.refused == 2


@every_login
def test_sync_with_five_minute_tokens_that_are_withdrawn(team, tokens, storage, gcs_bucket):
    tokens.lifetime = 200  # what is left of one, and less than google-auth takes for valid
    fail_next(tokens, 503)
    storage.rule = at_request({30}, tokens.withdraw)
    team.write({f"dags/{number}.sql": str(number) for number in range(60)}).run("sync", "local")
    assert (len(gcs_bucket.names("dags/")), len(tokens.issued)) == (60, 2)
    assert storage.refused
    # So that rights on objects are enough.
    assert all("/o" in each.path or each.method == "HEAD" for each in storage.take().requests)


def test_pull_follows_past_withdrawn_and_expired_tokens(team, tokens, storage, gcs_bucket, tmp_path):
    def release(text):
        team.write({"dags/q.sql": text}).run("sync", "local", env={"STORAGE_EMULATOR_HOST": gcs_bucket.endpoint})

    release("first")
    with team.spawn("pull", gcs_bucket.url, tmp_path / "worker", "--follow", "--interval", 0.05, "--json") as process:
        try:
            json.loads(process.stdout.readline())
            for number, spoil in enumerate([tokens.withdraw, lambda: tokens.clock.advance(3600)], 2):
                spoil()
                release(str(number))
                assert json.loads(process.stdout.readline())["releases"] == {"analytics": number}
        finally:
            process.terminate()
    assert (tmp_path / "worker/current/dags/q.sql").read_text() == "3"
    assert len(tokens.issued) == 3


def test_env_apply_outlasts_withdrawn_and_expired_tokens(project, tokens, behind_tls, gcs_server):
    definition = f"""
        image: composer-3-airflow-2.11.1-build.21
        composer: {{project: acme, location: europe-west1, name: dev, service_account: {ACCOUNT}}}
        env: {{TIER: gold}}
    """
    project.write({"environments/dev.yaml": definition}).clock = FastClock()

    def spoil(request):
        if request.method == "PATCH" and len(tokens.issued) == 1:
            tokens.withdraw()
            fail_next(tokens, 503)
        elif "/operations/" in request.path and len(tokens.issued) == 2:
            tokens.clock.advance(3600)

    with FakeComposer(gcs_server.endpoint) as fake, FakeLogging() as audit:
        fake.add("dev")
        behind_tls("STORAGE_EMULATOR_HOST", gcs_server.endpoint)
        behind_tls("COMPOSERKIT_LOGGING_ENDPOINT", audit.endpoint)
        composer = behind_tls("COMPOSERKIT_COMPOSER_ENDPOINT", fake.endpoint)
        composer.rule = spoil
        project.run("env", "apply", "dev", "--yes")
        assert project.json("env", "plan", "dev")["steps"] == []
    assert (composer.refused, len(tokens.issued)) == (2, 3)


@pytest.mark.parametrize(("sink", "end"), [("logging", "withdrawn"), ("logging", "expired"), ("archive", "withdrawn")])
def test_logs_are_shipped_once_past_a_token_that_ends(
    team, tokens, behind_tls, storage, gcs_bucket, tmp_path, sink, end
):
    with FakeLogging() as fake:
        front = storage
        if sink == "logging":
            team.write({"environments/local.yaml": f"bucket: {team.bucket}\nlogging: {{project: acme}}\n"})
            front = behind_tls("COMPOSERKIT_LOGGING_ENDPOINT", fake.endpoint)
        front.rule = at_request({1}, tokens.withdraw if end == "withdrawn" else lambda: tokens.clock.advance(3600))
        append(tmp_path / "logs" / task_path(), text_line("hello"))
        team.run("logs", "ship", "local", tmp_path / "logs")
        direct = {"STORAGE_EMULATOR_HOST": gcs_bucket.endpoint, "COMPOSERKIT_LOGGING_ENDPOINT": fake.endpoint}
        entries = json.loads(team.run("logs", "read", "local", "--json", env=direct).stdout)
    assert [entry["text"] for entry in entries] == ["hello"]
    assert front.refused
    assert len(tokens.issued) == 2
