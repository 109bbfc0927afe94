"""An environment as the service describes it."""

from typing import Any

from msgspec import Struct

from composerkit.catalog.images import package_name

Json = dict[str, Any]

MAP_PATHS = {
    "overrides": "config.softwareConfig.airflowConfigOverrides",
    "env": "config.softwareConfig.envVariables",
    "packages": "config.softwareConfig.pypiPackages",
    "labels": "labels",
}
IMAGE_PATH = "config.softwareConfig.imageVersion"
# While the copy of a side-by-side upgrade has this label, the upgrade holds that override, and no apply changes it.
STANDBY_LABEL, PAUSED_AT_CREATION = "composerkit-standby", "core-dags_are_paused_at_creation"
BUSY_STATES = ("CREATING", "UPDATING", "DELETING")


def dig(tree: Json, path: str) -> Any:
    """The value at a dotted path, or None: replies leave out whatever is false, zero or empty."""
    value: Any = tree
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def plant(tree: Json, path: str, value: object) -> Json:
    *parents, last = path.split(".")
    branch = tree
    for key in parents:
        branch = branch.setdefault(key, {})
    branch[last] = value
    return tree


def canonical_name(kind: str, name: str) -> str:
    if kind == "packages":
        return package_name(name)
    return name.lower() if kind == "overrides" else name


class Live(Struct, frozen=True):
    """Holds environment variables in clear, so it is never printed or stored."""

    resource: Json

    def __repr__(self) -> str:
        return f"Live({self.resource.get('name')}, {self.state})"

    @property
    def state(self) -> str:
        return str(self.resource.get("state", "STATE_UNSPECIFIED"))

    @property
    def image(self) -> str:
        return dig(self.resource, IMAGE_PATH) or ""

    @property
    def rollback_images(self) -> list[str]:
        targets = dig(self.resource, "config.softwareConfig.imageVersionRollbackTargets") or ()
        return [target["imageVersion"] for target in targets]

    @property
    def bucket(self) -> str | None:
        """As `gs://name`. An environment that is still being created may have none."""
        prefix = dig(self.resource, "config.dagGcsPrefix") or ""
        name = prefix.removeprefix("gs://").partition("/")[0] or dig(self.resource, "storageConfig.bucket")
        return f"gs://{name}" if name else None

    @property
    def airflow_url(self) -> str | None:
        return dig(self.resource, "config.airflowUri") or None

    def entries(self, kind: str) -> dict[str, str]:
        """The overrides (keyed `section-option`), env, packages or labels."""
        return dict(dig(self.resource, MAP_PATHS[kind]) or {})

    def named(self, kind: str) -> dict[str, str]:
        """The same, with each name spelled as a definition's is once it has been read."""
        return {canonical_name(kind, name): value for name, value in self.entries(kind).items()}
