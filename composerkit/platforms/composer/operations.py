"""Waiting: for an operation to end, and for an environment to be free for the next."""

from collections.abc import Callable

from composerkit.core.errors import Failure
from composerkit.core.progress import Progress
from composerkit.core.waiting import polls
from composerkit.core.wording import duration
from composerkit.platforms.composer.api import ApiError, ComposerApi
from composerkit.platforms.composer.live import BUSY_STATES, Json, Live

TIME_LIMIT = 2 * 3600.0  # seconds, for each wait
OUTAGE_LIMIT = 300.0
CARRIES_ON = "The operation carries on in Composer; run the command again to wait for it."


class OperationFailed(Failure):
    """The service took the request, and could not carry it out."""


def finish(api: ComposerApi, operation: Json, label: str, progress: Progress) -> Json:
    """Wait for an operation, and give its response."""
    name = operation["name"]
    try:
        for elapsed in polls(label, progress, TIME_LIMIT, clock=api.clock):
            if not operation.get("done"):
                operation = _get_through_outages(api, name, progress)
            if "error" in operation:
                cause = api.redactor.redact(operation["error"].get("message", "Composer gave no reason."))
                raise OperationFailed(f"{label} failed after {duration(elapsed)}: {cause}")
            if operation.get("done"):
                progress.note(f"{label}: done in {duration(elapsed)}")
                response: Json = operation.get("response", {})
                return response
    except ApiError as problem:
        raise Failure(f"{label}: could not get the status of {name}. {problem} {CARRIES_ON}") from None
    except KeyboardInterrupt:
        progress.note(CARRIES_ON)
        raise
    raise Failure(f"{label}: {name} has not ended after {duration(TIME_LIMIT)}. {CARRIES_ON}")


def in_flight(api: ComposerApi) -> Json | None:
    return next((operation for operation in api.operations() if not operation.get("done")), None)


def holder(api: ComposerApi, problem: ApiError) -> tuple[bool, Json | None]:
    """Whether a request was refused because the environment is busy, and with which operation if that still runs."""
    operation = in_flight(api) if problem.status in ("FAILED_PRECONDITION", "ALREADY_EXISTS") else None
    return problem.busy or operation is not None, operation


def settled(api: ComposerApi, progress: Progress) -> Live | None:
    """The environment once no operation holds it, or None if it does not exist by then."""
    label = f"Waiting for {api.composer.name}"
    for _ in polls(label, progress, TIME_LIMIT, clock=api.clock):
        live = api.find()
        if live is None or live.state not in BUSY_STATES:
            return live
        if operation := in_flight(api):
            _sit_out(api, operation, progress)
    raise still_busy(api)


def run_operation(api: ComposerApi, kind: str, start: Callable[[], Json], label: str, progress: Progress) -> Json:
    """Run an operation of a type such as SAVE_SNAPSHOT, after any other that holds the environment.

    One of the same type in flight is taken as ours, from a lost reply or an interrupted run, if the type says all.
    A snapshot's does not: it may be a scheduled one, begun earlier and bound for another place.
    """
    progress.note(f"{label}...")
    for _ in polls(label, progress, TIME_LIMIT, clock=api.clock):
        try:
            return finish(api, start(), label, progress)
        except ApiError as problem:
            is_held, operation = holder(api, problem)
            if not is_held:
                raise
        if operation and _type(operation) == kind and kind in ("CREATE", "DELETE", "HIBERNATE", "RESUME"):
            return finish(api, operation, label, progress)
        if operation:
            _sit_out(api, operation, progress)
    raise still_busy(api)


def still_busy(api: ComposerApi) -> Failure:
    return Failure(f"{api.composer.name} is still busy after {duration(TIME_LIMIT)}. Run the command again later.")


def _type(operation: Json) -> str:
    return str(operation["metadata"].get("operationType", "unknown"))


def _sit_out(api: ComposerApi, operation: Json, progress: Progress) -> None:
    label = f"The {_type(operation).lower().replace('_', ' ')} operation in progress"
    progress.note(f"{api.composer.name} is busy; waiting for {operation['name']}")
    try:
        finish(api, operation, label, progress)
    except OperationFailed as failure:
        progress.warn(str(failure))


def _get_through_outages(api: ComposerApi, name: str, progress: Progress) -> Json:
    """Half an hour's work is not given up over a few minutes without a network."""
    for _ in polls("Composer does not answer; trying again", progress, OUTAGE_LIMIT, clock=api.clock):
        try:
            return api.call("GET", name)
        except ApiError as problem:
            if not problem.transient:
                raise
    return api.call("GET", name)
