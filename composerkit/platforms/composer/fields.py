"""The `composer` block and the service's resource, both brought to one flat form in which equal means equal.

Keys are the block's own, such as `workloads.worker.cpu`. Each value has one spelling.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network
from typing import Any, get_args

import msgspec

from composerkit.definitions.model import Composer, Weekday
from composerkit.platforms.composer.live import Json, Live, dig, plant

Fields = dict[str, Any]

WEEK: tuple[str, ...] = get_args(Weekday)
EVERYONE = ("0.0.0.0/0", "::/0")
SIZE_PREFIX = "ENVIRONMENT_SIZE_"
NODE, PRIVATE = "config.nodeConfig", "config.privateEnvironmentConfig"
ACCESS, WINDOW = "config.webServerNetworkAccessControl", "config.maintenanceWindow"
RETENTION = "config.dataRetentionConfig.airflowMetadataRetentionConfig"
DEFAULT_RETENTION_DAYS = 60
SNAPSHOTS = "config.recoveryConfig.scheduledSnapshotsConfig"


def _camel(name: str) -> str:
    return re.sub(r"_(.)", lambda found: found[1].upper(), name)


# The fields whose value is the same on both sides.
_PATHS = {
    "service_account": f"{NODE}.serviceAccount",
    **{
        f"workloads.{component}.{setting}": f"config.workloadsConfig.{_camel(component)}.{_camel(setting)}"
        for component in ("scheduler", "dag_processor", "triggerer", "web_server", "worker")
        for setting in ("count", "min_count", "max_count", "cpu", "memory_gb", "storage_gb")
    },
    "network.network": f"{NODE}.network",
    "network.subnetwork": f"{NODE}.subnetwork",
    "network.attachment": f"{NODE}.composerNetworkAttachment",
    "network.internal_range": f"{NODE}.composerInternalIpv4CidrBlock",
    "network.tags": f"{NODE}.tags",
    "network.private_builds": f"{PRIVATE}.enablePrivateBuildsOnly",
    "snapshots.enabled": f"{SNAPSHOTS}.enabled",
    "snapshots.location": f"{SNAPSHOTS}.snapshotLocation",
    "snapshots.schedule": f"{SNAPSHOTS}.snapshotCreationSchedule",
    "snapshots.time_zone": f"{SNAPSHOTS}.timeZone",
    "lineage": "config.softwareConfig.cloudDataLineageIntegration.enabled",
    "kms_key": "config.encryptionConfig.kmsKeyName",
}
_COLLECTIONS = {
    "network.network": "global/networks",
    "network.subnetwork": "regions/{}/subnetworks",
    "network.attachment": "regions/{}/networkAttachments",
}


def group_of(key: str) -> str:
    return key.partition(".")[0]


def declared_fields(composer: Composer) -> Fields:
    block = msgspec.to_builtins(composer)
    for key in ("project", "location", "name", "managed", "labels"):
        del block[key]
    if composer.network and composer.network.attachment:
        block["network"] |= {"network": None, "subnetwork": None}  # the service ignores them beside an attachment
    return _canonical(dict(_flattened(block)), composer)


def live_fields(live: Live, composer: Composer) -> Fields:
    """What is false, zero or empty is left out, as in the service's replies."""
    resource = live.resource
    networking, access = dig(resource, f"{PRIVATE}.networkingType"), dig(resource, ACCESS)
    fields = {
        "mode": resource.get("mode") == "DEVELOPMENT" and "development",
        "size": (dig(resource, "config.environmentSize") or "").removeprefix(SIZE_PREFIX).lower(),
        "resilience": "high" if dig(resource, "config.resilienceMode") == "HIGH_RESILIENCE" else "standard",
        **{key: dig(resource, path) for key, path in _PATHS.items()},
        "network.private_ip": networking == "PRIVATE"
        if networking
        else dig(resource, f"{PRIVATE}.enablePrivateEnvironment"),
        "network.allowed_ips": EVERYONE
        if access is None
        else [one["value"] for one in access.get("allowedIpRanges", ())],
        **_window_fields(dig(resource, WINDOW)),
        "database_retention_days": dig(resource, f"{RETENTION}.retentionMode") == "RETENTION_MODE_ENABLED"
        and (dig(resource, f"{RETENTION}.retentionDays") or DEFAULT_RETENTION_DAYS),
    }
    return _canonical({key: value for key, value in fields.items() if value}, composer)


def resource_of(fields: Fields, generation: int, live: Live | None = None) -> Json:
    """The fields as the service takes them. Address ranges that `live` has keep their descriptions."""
    values = {_PATHS[key]: value for key, value in fields.items() if key in _PATHS}
    if "mode" in fields:
        values["mode"] = fields["mode"].upper()
    if "size" in fields:
        values["config.environmentSize"] = SIZE_PREFIX + fields["size"].upper()
    if "resilience" in fields:
        high = fields["resilience"] == "high"
        values["config.resilienceMode"] = "HIGH_RESILIENCE" if high else "RESILIENCE_MODE_UNSPECIFIED"
    if (private := fields.get("network.private_ip")) is not None and generation >= 3:
        values[f"{PRIVATE}.networkingType"] = "PRIVATE" if private else "PUBLIC"
    elif private:
        values[f"{PRIVATE}.enablePrivateEnvironment"] = True
    if "network.allowed_ips" in fields:
        known = dig(live.resource, f"{ACCESS}.allowedIpRanges") if live else None
        described = {_address_range(one["value"]): one for one in known or ()}
        ranges = [described.get(value, {"value": value}) for value in fields["network.allowed_ips"]]
        values[ACCESS] = {"allowedIpRanges": ranges}
    if days := fields.get("database_retention_days"):
        values[RETENTION] = {"retentionMode": "RETENTION_MODE_ENABLED", "retentionDays": days}
    elif days == 0 and generation >= 3:
        values[RETENTION] = {"retentionMode": "RETENTION_MODE_DISABLED"}
    if "maintenance.start" in fields:
        values[WINDOW] = _window(fields["maintenance.start"], fields["maintenance.hours"], fields["maintenance.days"])
    resource: Json = {}
    for path, value in values.items():
        plant(resource, path, list(value) if isinstance(value, tuple) else value)
    return resource


def _flattened(block: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in block.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, value


def _canonical(fields: Fields, composer: Composer) -> Fields:
    return {
        key: _spelled(key, value, composer) for key, value in without_switched_off(fields, unset_is_on=True).items()
    }


def without_switched_off(fields: Fields, *, unset_is_on: bool = False) -> Fields:
    """Less the details of whatever is switched off. The service may keep or forget them, and takes no new ones."""
    switches = {switch.rpartition(".")[0]: switch for switch in ("snapshots.enabled", "workloads.triggerer.count")}
    off = {part: switch for part, switch in switches.items() if not fields.get(switch, unset_is_on)}
    return {key: value for key, value in fields.items() if off.get(key.rpartition(".")[0], key) == key}


def _spelled(key: str, value: Any, composer: Composer) -> Any:
    if key.endswith((".cpu", "_gb")):
        (as_stored,) = struct.unpack("f", struct.pack("f", value))
        return float(f"{as_stored:.6g}")
    if key in _COLLECTIONS:
        if "/" not in value:
            return f"projects/{composer.project}/{_COLLECTIONS[key].format(composer.location)}/{value}"
        return re.sub(r"^.*?/(?=projects/)", "", value)  # a self link
    match key:
        case "service_account":
            return value.rpartition("/")[2].lower()
        case "network.tags":
            return tuple(sorted(set(value)))
        case "network.allowed_ips":
            return tuple(sorted(set(map(_address_range, value))))
        case "maintenance.start":
            return value.zfill(len("HH:MM"))
        case "maintenance.hours":
            return round(round(value * 60) / 60, 3)
        case "maintenance.days":
            return tuple(day for day in WEEK if day in value)
        case "snapshots.location":
            return value.rstrip("/")
        case "snapshots.time_zone" if offset := re.fullmatch(r"UTC([+-]\d+)?", value):
            hours = int(offset[1] or 0)
            return f"UTC{hours:+03}" if hours else "UTC"
    return value


def _address_range(text: str) -> str:
    with suppress(ValueError):
        return str(ip_network(text, strict=False))
    return text


def _window_fields(window: Json | None) -> Fields:
    """Only the time of day counts: the service ignores the dates."""
    if not window:
        return {}
    start, end = (datetime.fromisoformat(window[key]).astimezone(UTC) for key in ("startTime", "endTime"))
    days = re.search(r"BYDAY=([A-Z,]+)", window["recurrence"])
    return {
        "maintenance.start": f"{start:%H:%M}",
        "maintenance.hours": (end - start) / timedelta(hours=1),
        "maintenance.days": days[1].split(",") if days else WEEK,
    }


def _window(time_of_day: str, hours: float, days: tuple[str, ...]) -> Json:
    start = datetime.fromisoformat(f"2024-01-01T{time_of_day}")
    return {
        "startTime": f"{start.isoformat()}Z",
        "endTime": f"{(start + timedelta(minutes=round(hours * 60))).isoformat()}Z",
        "recurrence": "FREQ=DAILY" if days == WEEK else f"FREQ=WEEKLY;BYDAY={','.join(days)}",
    }
