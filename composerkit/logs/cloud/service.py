"""The calls that are made to Cloud Logging, and its failures in words.

Reads and audit entries bypass Google's client, which drops the marks of split entries and is slow to load.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
from google.auth.exceptions import GoogleAuthError

from composerkit.core import retrying
from composerkit.core.errors import Failure
from composerkit.core.http import credentials
from composerkit.core.http.errors import answered, google_error, unanswered

ROLES = {"write": "roles/logging.logWriter", "list": "roles/logging.viewer"}
TIMEOUT = 60.0


class ServiceError(Failure):
    """`code` is an HTTP status, 503 if no answer came. `by_entry` has the verdicts on single entries of a write."""

    def __init__(self, message: str, code: int, by_entry: list[dict[str, Any]] | None = None) -> None:
        super().__init__(message)
        self.code, self.by_entry = code, by_entry or []


def endpoint() -> str:
    return credentials.endpoint("COMPOSERKIT_LOGGING_ENDPOINT", "https://logging.googleapis.com")


class Service:
    """Plain signed requests, for what Google's client cannot do or does slowly.

    Its listing drops the `split` field of an entry and hides the pages that count against the quota.
    """

    def __init__(self, project: str) -> None:
        self._project, self.session = project, credentials.session(endpoint())

    def post(self, method: str, body: bytes, timeout: float = TIMEOUT) -> bytes:
        """One attempt at `entries:write` or `entries:list`."""
        url, headers = f"{endpoint()}/v2/entries:{method}", {"Content-Type": "application/json"}
        with explained(self._project, method):
            reply = self.session.post(url, body, headers=headers, timeout=timeout)
            reply.raise_for_status()
        return reply.content


@contextmanager
def explained(project: str, method: str) -> Iterator[None]:
    try:
        yield
    except Exception as problem:
        if isinstance(response := getattr(problem, "response", None), requests.Response):
            raise _turned_down(response, project, method) from problem
        if isinstance(problem, GoogleAuthError):
            message = str(credentials.login_failure(problem))
        elif isinstance(problem, requests.RequestException):
            message = unanswered("Cloud Logging", endpoint(), problem)
        else:
            raise
        raise ServiceError(message, 503 if retrying.is_transient(problem) else 0) from problem


def _turned_down(response: requests.Response, project: str, method: str) -> ServiceError:
    error, status = google_error(response), response.status_code
    by_entry = [verdict for detail in error.details for verdict in detail.get("logEntryErrors", {}).values()]
    roles = "" if error.causes else f"This needs {ROLES[method]} on the project."
    return ServiceError(
        answered("Cloud Logging", status, f"project {project}", error.message[:500], roles), status, by_entry
    )
