"""What a snapshot does not hold, and the new environment of a side-by-side upgrade must have all the same."""

from collections.abc import Iterator, Mapping

from composerkit.catalog.images import generation_of
from composerkit.core.wording import some
from composerkit.platforms.composer.fields import (
    DEFAULT_RETENTION_DAYS,
    EVERYONE,
    Fields,
    declared_fields,
    group_of,
    live_fields,
)
from composerkit.platforms.composer.patches import map_patch
from composerkit.platforms.composer.platform import ComposerPlatform

_RETENTION = "database_retention_days"
# Without these the new environment would delete history or be less guarded than the old.
_NEEDED = (_RETENTION, "kms_key", "network.private_ip", "network.private_builds", "network.allowed_ips")
_CARRIED = (
    *_NEEDED,
    "service_account",
    "size",
    "lineage",
    "maintenance.start",
    "maintenance.hours",
    "maintenance.days",
)
_TOLD = ("network.network", "network.attachment", "network.tags", "resilience", "snapshots.enabled")
_PIP = "config/pip/"  # pip.conf, and the certificates that it names


def carried_fields(old: ComposerPlatform) -> Fields:
    """What is live and not declared, and goes into a definition that the upgrade writes."""
    declared = declared_fields(old.composer)
    return {key: value for key, value in _particular(old).items() if key in _CARRIED and key not in declared}


def left_to_defaults(old: ComposerPlatform, declared: Fields) -> list[str]:
    lost = [key for key in _particular(old) if key in (*_CARRIED, *_TOLD) and key not in declared]
    return lost if "workloads" in map(group_of, declared) else [*lost, "workloads"]


def missing_fields(old: ComposerPlatform, new: ComposerPlatform, declared: Fields) -> Iterator[str]:
    """An objection for each needed setting that the new environment neither declares nor has."""
    has, gets = _particular(old), _particular(new) if new.live else {_RETENTION: DEFAULT_RETENTION_DAYS}
    for key in _NEEDED:
        if key in has and key not in declared and has[key] != gets.get(key):
            value = list(has[key]) if isinstance(has[key], tuple) else has[key]
            yield (
                f"{new.env.name} would not have the `{key}` of {old.env.name}, which is {value}. "
                f"Write that, or the value that you want, under `composer` in {new.env.where().file}."
            )


def missing_secrets(old: ComposerPlatform, new: ComposerPlatform) -> str | None:
    if lacking := _lacking("Secrets", old, new):
        return (
            f"{new.env.name} lacks the Kubernetes Secrets {some(sorted(lacking))}, whose values cannot be read. "
            "Between a trial and the cut-over, add them with `gcloud composer environments user-workloads-secrets`."
        )
    return None


def copy_what_builds_and_pods_read(old: ComposerPlatform, new: ComposerPlatform) -> None:
    """Comes before the packages, whose private names would otherwise be looked up on the public index."""
    present = {stored.name for stored in new.own_store.list(_PIP)}
    for stored in old.own_store.list(_PIP):
        if stored.name not in present and not stored.name.endswith("/"):
            new.own_store.write_bytes(stored.name, old.own_store.read_bytes(stored.name))
    folder = f"{new.api.name}/userWorkloadsConfigMaps"
    for name, data in _lacking("ConfigMaps", old, new).items():
        new.api.call("POST", folder, {"name": f"{folder}/{name}", "data": data})


def set_entries(platform: ComposerPlatform, kind: str, values: Mapping[str, str | None]) -> None:
    """Overrides or labels that belong to no owner. None removes one."""
    live = platform.settled()
    if changed := {name: value for name, value in values.items() if live.named(kind).get(name) != value}:
        label = f"Setting the {kind} of {platform.env.name}"
        platform.patch_when_free(lambda: map_patch(kind, changed, platform.settled()), label)


def _particular(platform: ComposerPlatform) -> Fields:
    """Less what every environment has by default. No retention is a choice, since Composer 3 starts with one."""
    fields = {_RETENTION: 0} | live_fields(platform.existing, platform.composer)
    access = {"network.allowed_ips": fields.get("network.allowed_ips", ())}  # no address at all is left out there
    return {key: value for key, value in (fields | access).items() if value not in ("standard", EVERYONE)}


def _lacking(kind: str, old: ComposerPlatform, new: ComposerPlatform) -> dict[str, dict[str, str]]:
    def of(platform: ComposerPlatform) -> dict[str, dict[str, str]]:
        if platform.live is None or generation_of(platform.live.image) < 3:
            return {}
        return {one["name"].rpartition("/")[2]: one.get("data", {}) for one in platform.api.user_workloads(kind)}

    present = of(new)
    return {name: data for name, data in of(old).items() if name not in present}
