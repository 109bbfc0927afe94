"""How a node fares, going by its last report and the age of that."""

from datetime import datetime

from msgspec import Struct, convert
from msgspec.structs import asdict

from composerkit.core.wording import utc
from composerkit.releases.formats.state import Release
from composerkit.worker.nodes.reports import SILENT_AFTER, Heard

GONE_AFTER = 3600  # seconds; a pod that was killed never says so


class NodeStatus(Struct, frozen=True, kw_only=True):
    name: str
    role: str | None
    state: str  # the report's, or "silent", or "gone"
    serves: dict[str, int]
    manifests: dict[str, str]
    runs: dict[str, int]
    restart_for: list[str]
    waiting: dict[str, str]
    error: str | None
    heard: datetime

    def has(self, release: Release) -> bool:
        """Not by its number, which a history that was lost may have used too."""
        return self.manifests.get(release.owner) == release.manifest

    @property
    def label(self) -> str:
        return f"{self.name} ({self.role})" if self.role else self.name

    @property
    def trouble(self) -> str | None:
        """The rest of a sentence that begins with its name."""
        parts = " and ".join(self.restart_for)
        if self.state in ("silent", "gone"):
            return f"has not reported since {utc(self.heard)}"
        if self.state == "stopped":
            return f"has been stopped since {utc(self.heard)}" + (f": {self.error}" if self.error else "")
        if self.error:
            return f"has failed: {self.error}"
        if self.state == "restarting":
            return f"is restarting for new {parts}, once its tasks have ended"
        if parts and self.role:
            return f"waits for its turn to restart for new {parts}"
        if parts:
            return f"needs a restart for new {parts}: restart Airflow there, and `pull` with it"
        return "is starting" if self.state == "starting" else None


def node_status(heard: Heard, now: datetime) -> NodeStatus:
    report, age = heard.report, (now - heard.time).total_seconds()
    state: str = report.state
    if age > GONE_AFTER:
        state = "gone"
    elif age > SILENT_AFTER and state != "stopped":
        state = "silent"
    return convert(asdict(report) | {"state": state, "heard": heard.time}, NodeStatus)
