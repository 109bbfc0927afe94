"""Turns what Google's client raises into a sentence that names the way out."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from composerkit.core import retrying
from composerkit.core.http import credentials
from composerkit.core.http.errors import GoogleError, google_error, root_cause
from composerkit.storage.address import gcs_name
from composerkit.storage.base import NoSuchBucket, StoreError

Action = Literal["list", "read", "write", "delete"]
CHECK_ROUTE = "Check the network, and the settings HTTPS_PROXY, REQUESTS_CA_BUNDLE and STORAGE_EMULATOR_HOST."
_PERMISSION = re.compile(r"storage\.(?:objects|buckets)\.[a-zA-Z]+")


def bucket_name(url: str) -> str:
    if not (name := gcs_name(url)):
        raise StoreError(f"{url} is not a bucket. Write gs://NAME, in lower case and with no path after it.")
    return name


def refuses_overwrite(problem: Exception) -> bool:
    """Whether a 403 for an upload shows that the name is taken. Rights may be checked before preconditions."""
    error = _service_error(problem)
    kept = error.causes & {"retentionPolicyNotMet", "objectUnderActiveHold"}
    return bool(kept) or _missing_permissions(error) == {"storage.objects.delete"}


def _missing_permissions(error: GoogleError) -> set[str]:
    """By their ids, which a download's refusal has too, though it is plain text with no reason."""
    return set() if error.causes else set(_PERMISSION.findall(error.message))


def status_of(problem: BaseException) -> int | None:
    """The status with which Cloud Storage refused. The client's classes vary with the kind of request."""
    from google.api_core.exceptions import GoogleAPICallError

    return problem.code if isinstance(problem, GoogleAPICallError) else None


@contextmanager
def explained(url: str, action: Action, name: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as problem:
        from google.auth.exceptions import GoogleAuthError
        from google.cloud.storage.exceptions import DataCorruption
        from requests import JSONDecodeError, RequestException
        from urllib3.exceptions import HTTPError

        what = f"{action} {url}/{name}".rstrip("/")
        if status := status_of(problem):
            kind = NoSuchBucket if status == 404 else StoreError
            raise kind(_refusal(status, _service_error(problem), url, action, what)) from problem
        if isinstance(problem, DataCorruption):
            raise StoreError(f"{url}/{name} arrived damaged: its checksum differs. Run the command again.") from problem
        if isinstance(problem, JSONDecodeError):
            raise StoreError(
                f"Could not {what}: the answer did not come from Cloud Storage. {CHECK_ROUTE}"
            ) from problem
        if isinstance(problem, GoogleAuthError):
            raise credentials.login_failure(problem) from problem
        if retrying.is_transient(problem) or isinstance(problem, RequestException | HTTPError):
            cause = root_cause(problem)
            raise StoreError(f"Could not {what}: Cloud Storage cannot be reached ({cause}). {CHECK_ROUTE}") from problem
        raise


def _refusal(status: int, error: GoogleError, url: str, action: Action, what: str) -> str:
    said = error.message
    if status == 404:
        return (
            f"The bucket {url} does not exist. Check its name, or make it with `gcloud storage buckets create {url}`."
        )
    if status == 401:
        return f"Could not {what}: Cloud Storage did not accept the credentials ({said}). {credentials.HOW_TO_LOG_IN}"
    if status == 403 and _missing_permissions(error):
        role = "objectViewer" if action in ("list", "read") else "objectUser"
        return f"No permission to {what}. This account needs roles/storage.{role} on the bucket. The answer was: {said}"
    return f"Could not {what}: Cloud Storage answered {status} ({said})."


def _service_error(problem: Exception) -> GoogleError:
    response = getattr(problem, "response", None)
    if response is None:
        return GoogleError(str(problem))
    return google_error(response, response.text.strip()[:500])  # downloads are refused in plain text
