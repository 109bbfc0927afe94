"""Composer's REST API for one environment, as plain JSON.

Google's generated client rewrites the map keys in update masks and lacks newer fields and calls, so it is not used.
"""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import quote

from composerkit.core import retrying
from composerkit.core.errors import Failure
from composerkit.core.http import credentials
from composerkit.core.http.errors import answered, google_error, root_cause
from composerkit.core.redacting import Redactor
from composerkit.core.waiting import SYSTEM_CLOCK, Clock
from composerkit.definitions.model import Composer
from composerkit.platforms.composer.live import BUSY_STATES, Json, Live

if TYPE_CHECKING:
    import requests

TIMEOUT = (10, 60)  # seconds to connect, and to answer
ROLES_HINT = "Reading needs roles/composer.user; changing needs roles/composer.admin and roles/iam.serviceAccountUser."


class ApiError(Failure):
    """`status` is the error's canonical name, such as NOT_FOUND. `said` is its message before redaction."""

    def __init__(self, message: str, *, status: str = "", said: str = "", transient: bool = False) -> None:
        super().__init__(message)
        self.status, self.transient = status, transient
        self.busy = status == "FAILED_PRECONDITION" and any(f"state {state}" in said for state in BUSY_STATES)
        self.turned_down = status in ("INVALID_ARGUMENT", "FAILED_PRECONDITION", "PERMISSION_DENIED")
        self.changes_nothing = "No change in configuration" in said or "does not result in any change" in said


class ComposerApi:
    """Calls that change something return a long-running operation: see `operations`."""

    def __init__(self, composer: Composer, clock: Clock = SYSTEM_CLOCK) -> None:
        self.composer, self.clock = composer, clock
        self.name = composer.resource
        self.parent = self.name.rpartition("/environments/")[0]
        self._endpoint = credentials.endpoint("COMPOSERKIT_COMPOSER_ENDPOINT", "https://composer.googleapis.com")
        self.redactor = Redactor()  # the service quotes the values that it rejects

    def find(self) -> Live | None:
        try:
            return Live(self.call("GET", self.name))
        except ApiError as problem:
            if problem.status == "NOT_FOUND":
                return None
            raise

    def get(self) -> Live:
        if (live := self.find()) is None:
            raise Failure(
                f"The Composer environment {self.name} does not exist. "
                "Check `composer` in the definition, or create it with `composerkit env apply`."
            )
        return live

    def create(self, resource: Json) -> Json:
        return self.call("POST", f"{self.parent}/environments", {"name": self.name, **resource})

    def patch(self, mask: str, resource: Json) -> Json:
        return self.call("PATCH", self.name, resource, {"updateMask": mask})

    def delete(self) -> Json:
        return self.call("DELETE", self.name)

    def act(self, verb: str, body: Json | None = None, *, repeatable: bool = True) -> Json:
        """A custom method, such as `saveSnapshot`."""
        return self.call("POST", f"{self.name}:{verb}", body or {}, repeatable=repeatable)

    def operations(self) -> Iterator[Json]:
        """This environment's operations. The listing covers the whole region, and its filter is undocumented."""
        for operation in self._pages(f"{self.parent}/operations", "operations"):
            if operation.get("metadata", {}).get("resource", "").endswith(f"/environments/{self.composer.name}"):
                yield operation

    def workloads(self) -> list[Json]:
        return list(self._pages(f"{self.name}/workloads", "workloads"))

    def user_workloads(self, kind: str) -> list[Json]:
        """Composer 3's Kubernetes `Secrets`, whose values come back blank, or `ConfigMaps`."""
        return list(self._pages(f"{self.name}/userWorkloads{kind}", f"userWorkloads{kind}"))

    def image_versions(self, *, past: bool = False) -> list[Json]:
        query = {"includePastReleases": "true"} if past else {}
        return list(self._pages(f"{self.parent}/imageVersions", "imageVersions", query))

    def _pages(self, path: str, key: str, query: dict[str, str] | None = None) -> Iterator[Json]:
        query = {"pageSize": "1000", **(query or {})}
        while True:
            page = self.call("GET", path, query=query)
            yield from page.get(key, ())
            if not page.get("nextPageToken"):
                return
            query["pageToken"] = page["nextPageToken"]

    def call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        query: dict[str, str] | None = None,
        *,
        repeatable: bool = True,
    ) -> Json:
        import requests
        from google.auth.exceptions import GoogleAuthError

        session, url = _session(self._endpoint), f"{self._endpoint}/v1/{quote(path, safe='/:')}"
        try:
            reply = retrying.retry(
                lambda: session.request(method, url, params=query, json=body, timeout=TIMEOUT),
                timeout=retrying.RETRY_SECONDS if repeatable else 0,
                clock=self.clock,
            )
            reply.raise_for_status()
            answer: Json = reply.json()
        except requests.HTTPError as problem:
            raise self._refusal(reply, retrying.is_transient(problem)) from None
        except GoogleAuthError as problem:
            raise ApiError(str(credentials.login_failure(problem)), transient=retrying.is_transient(problem)) from None
        except requests.RequestException as problem:
            message = f"The Composer API at {self._endpoint} gave no usable answer: {root_cause(problem)}"
            raise ApiError(self.redactor.redact(message), transient=retrying.is_transient(problem)) from None
        return answer

    def _refusal(self, reply: "requests.Response", transient: bool) -> ApiError:
        error = google_error(reply)
        text = answered(
            "Composer",
            reply.status_code,
            self.composer.name,
            self.redactor.redact(error.message),
            "" if error.causes else ROLES_HINT,
        )
        return ApiError(text, status=error.status, said=error.message, transient=transient)


@cache
def _session(endpoint: str) -> "requests.Session":
    return credentials.session(endpoint)
