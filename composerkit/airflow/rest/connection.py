"""Requests to one Airflow: which API it speaks, logging in, retries, paging, and failures in plain words."""

import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any
from urllib.parse import urlsplit

import requests
from google.auth.exceptions import GoogleAuthError
from msgspec import Struct

from composerkit.airflow.rest.records import Json
from composerkit.core import retrying
from composerkit.core.errors import Failure
from composerkit.core.http import credentials
from composerkit.core.http.errors import unanswered
from composerkit.core.redacting import without_credentials
from composerkit.core.waiting import SYSTEM_CLOCK, Clock

PAGE = 100  # Airflow's default `maximum_page_limit`; a server may send fewer
TIMEOUT = (10, 120)  # seconds to connect, and to wait for a reply


class Unreachable(Failure):
    """Nothing answered."""


class Rejected(Failure):
    """Airflow answered with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Missing(Rejected):
    """A 404."""


class Login(Struct, frozen=True, kw_only=True):
    """A token, or a user and password. `advice` is added to the message when Airflow turns them down."""

    token: str | None = None
    user: str | None = None
    password: str = ""
    advice: str = ""

    def __repr__(self) -> str:
        return "Login(...)"


class Connection:
    mask: Callable[[str], str] = staticmethod(without_credentials)  # for text that may quote a value

    def __init__(
        self,
        url: str,
        session: requests.Session,
        login: Login | None = None,
        *,
        major: int | None = None,
        retry_seconds: float = retrying.RETRY_SECONDS,
        clock: Clock = SYSTEM_CLOCK,
        writes_in_turn: bool = False,
    ) -> None:
        """Without a login the session signs the requests, as Google's does for Composer."""
        parts = urlsplit(url.rstrip("/"))
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._session, self._login, self._major = session, login or Login(), major
        self._retry_seconds, self.clock = retry_seconds, clock
        self._token = self._login.token
        self._writing = threading.Lock() if writes_in_turn else nullcontext()

    @property
    def major(self) -> int:
        """Airflow's major version. Each answers 404 for the other's API."""
        if self._major is None:
            reply = self._send("GET", "/api/v2/version")
            self._major = 3 if reply.status_code != 404 and "version" in self._json(reply) else 2
        return self._major

    def request(self, method: str, path: str, params: Json | None = None, body: Json | None = None) -> Json:
        """`path` follows `/api/v1` or `/api/v2`. The request may be sent again, so it must be safe to repeat."""
        return self._json(self.response(method, path, params, body))

    def response(
        self,
        method: str,
        path: str,
        params: Json | None = None,
        body: Json | None = None,
        accept: str = "application/json",
    ) -> requests.Response:
        path = f"/api/v{self.major - 1}{path}"
        renewable = self.major >= 3 and self._login.user is not None and not self._login.token
        if renewable and self._token is None:
            self._log_in()
        with nullcontext() if method == "GET" else self._writing:
            reply = self._send(method, path, accept, params=params, json=body)
            if renewable and reply.status_code in (401, 403):  # an expired token gets either, by version
                self._log_in()
                reply = self._send(method, path, accept, params=params, json=body)
        return self._accepted(reply)

    def listing(self, path: str, key: str, params: Json | None = None) -> Iterator[Json]:
        offset = 0
        while True:
            page = self.request("GET", path, {**(params or {}), "limit": PAGE, "offset": offset})
            yield from page[key]
            offset += len(page[key])
            if not page[key] or offset >= (page.get("total_entries") or float("inf")):
                return

    def _log_in(self) -> None:
        self._token = None
        body = {"username": self._login.user, "password": self._login.password}
        self._token = self._json(self._send("POST", "/auth/token", json=body)).get("access_token")

    def _send(self, method: str, path: str, accept: str = "application/json", **options: Any) -> requests.Response:
        headers = {"Accept": accept}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
            options["auth"] = lambda prepared: prepared  # or .netrc would replace the token
        elif self._login.user is not None and self._major != 3:
            options["auth"] = (self._login.user.encode(), self._login.password.encode())
        try:
            return retrying.retry(
                lambda: self._session.request(
                    method, self.url + path, headers=headers, timeout=TIMEOUT, allow_redirects=False, **options
                ),
                timeout=self._retry_seconds,
                clock=self.clock,
            )
        except GoogleAuthError as problem:
            raise credentials.login_failure(problem) from problem
        except requests.RequestException as problem:
            raise Unreachable(unanswered("Airflow", self.url, problem)) from problem

    def _accepted(self, reply: requests.Response) -> requests.Response:
        status = reply.status_code
        if status < 300:
            return reply
        if status < 400:
            elsewhere = reply.headers.get("Location", "").partition("?")[0]
            cause = f"it redirects to {elsewhere}. Give the final address, or a token that the proxy in front accepts."
        elif status in (401, 403):
            cause = f"access was denied. {self._login.advice}".strip()
        else:
            cause = self.mask(_detail(reply))
        what = f"{reply.request.method} {urlsplit(reply.url).path}"
        raise (Missing if status == 404 else Rejected)(
            f"Airflow at {self.url} answered {status} to {what}: {cause}", status
        )

    def _json(self, reply: requests.Response) -> Json:
        self._accepted(reply)
        try:
            found = reply.json() if reply.content else {}
        except ValueError:
            found = None
        if not isinstance(found, dict):
            raise Failure(f"{self.url} does not answer like Airflow's REST API. Is that the address of its UI?")
        return found


def _detail(reply: requests.Response) -> str:
    try:
        body = reply.json()
        detail = body.get("detail") or body["title"]
        if isinstance(detail, list):  # a validation error also quotes the input, which may be a secret
            return "; ".join(problem["msg"] for problem in detail)
        return str(detail.get("reason", detail) if isinstance(detail, dict) else detail)
    except (ValueError, LookupError, AttributeError, TypeError):
        return reply.reason
