"""Records a change in Cloud Logging, for environments that log there."""

from collections.abc import Mapping

from composerkit.core.threads import background
from composerkit.operations.common.context import Context
from composerkit.releases.formats.state import Actor

DEADLINE = 5.0  # seconds, finding credentials included
RETRY_SECONDS = 1.5


def audit(
    context: Context, action: str, details: Mapping[str, object], gist: str = "", actor: Actor | None = None
) -> None:
    """Never raises: the change has been made, and the journal holds it."""
    if not context.platform.has_cloud_logging:
        return
    try:
        background(_write, context, action, details, gist, actor).result(DEADLINE)
    except Exception as problem:
        reason = str(problem) or "Cloud Logging did not answer in time."
        context.progress.warn(f"The audit entry was not written. {reason}")


def _write(context: Context, action: str, details: Mapping[str, object], gist: str, actor: Actor | None) -> None:
    from composerkit.logs.cloud.audit import write_audit
    from composerkit.logs.place import CloudPlace

    if isinstance(place := context.platform.log_place, CloudPlace):
        owner, actor = context.env.owner, actor or context.actor
        message = f"{action} of {place.environment} by {actor.who} for {owner}{gist and f': {gist}'}"
        write_audit(place, owner, action, {**details, "actor": actor, "message": message}, RETRY_SECONDS)
