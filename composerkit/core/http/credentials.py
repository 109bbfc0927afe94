"""Credentials and endpoints for Google's services."""

import os
from functools import cache
from typing import TYPE_CHECKING

from composerkit.core.errors import Failure
from composerkit.core.retrying import is_transient, retry

if TYPE_CHECKING:
    import requests
    from google.auth.credentials import Credentials

SCOPE = "https://www.googleapis.com/auth/cloud-platform"
HOW_TO_LOG_IN = (
    "On a laptop, run `gcloud auth application-default login`. In CI, set GOOGLE_APPLICATION_CREDENTIALS to a "
    "Workload Identity Federation configuration or a service account's key file."
)


def endpoint(variable: str, default: str) -> str:
    """A service's address, with no slash at the end. Emulators are often named as a bare `host:port`."""
    address = os.environ.get(variable, "").strip().rstrip("/") or default
    return address if "://" in address else f"http://{address}"


def credentials(endpoint: str) -> "Credentials":
    """Application Default Credentials. For an `http://` endpoint none are looked up, so none can be sent."""
    from google.auth.credentials import AnonymousCredentials

    return AnonymousCredentials() if endpoint.startswith("http://") else _default_credentials()


@cache
def _default_credentials() -> "Credentials":
    import google.auth
    from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError

    from composerkit.core.http.tokens import SharedToken, TokenRequest

    request = TokenRequest()
    try:
        # With federation, finding the credentials already asks the token service.
        shared = SharedToken(retry(lambda: google.auth.default(scopes=[SCOPE], request=request))[0], request)
        retry(lambda: shared.refresh(request))
    except DefaultCredentialsError as problem:
        cause = f" {problem.args[0]}" if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") else ""
        raise Failure(f"No Google Cloud credentials were found.{cause} {HOW_TO_LOG_IN}") from problem
    except GoogleAuthError as problem:
        raise login_failure(problem) from problem
    return shared


def login_failure(problem: Exception) -> Failure:
    if is_transient(problem):
        return Failure(f"Google's token service gave no token ({problem.args[0]}). Check the network, or try later.")
    return Failure(f"The Google Cloud credentials could not be used ({problem.args[0]}). {HOW_TO_LOG_IN}")


def renewals(endpoint: str) -> int:
    """After a 401. Anonymous credentials cannot be refreshed, so there it has to come back as it is."""
    return 0 if endpoint.startswith("http://") else 2


def session(endpoint: str) -> "requests.Session":
    """A session for this one endpoint. It signs its requests, and after a 401 renews the token and sends again."""
    from google.auth.transport.requests import AuthorizedSession

    from composerkit.core.http.connections import EndpointAdapter
    from composerkit.core.http.pools import EndpointPool

    pool = EndpointPool(endpoint)
    made: requests.Session = AuthorizedSession(credentials(endpoint), max_refresh_attempts=renewals(endpoint))
    made.mount(f"{endpoint}/", EndpointAdapter(pool))
    made.proxies = {"all": pool.proxy} if pool.proxy else {}
    made.trust_env = False  # or it would search the environment anew for every request, and let .netrc sign it
    return made
