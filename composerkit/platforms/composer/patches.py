"""The requests that change an environment. Masks are spelled as gcloud spells them.

Each needs a fresh `Live`: some masks replace a whole map or message, and the service has no conditional update.
"""

import re
from collections.abc import Mapping

from composerkit.catalog.images import generation_of
from composerkit.platforms.composer.fields import (
    ACCESS,
    NODE,
    PRIVATE,
    RETENTION,
    SNAPSHOTS,
    WINDOW,
    Fields,
    group_of,
    resource_of,
    without_switched_off,
)
from composerkit.platforms.composer.live import IMAGE_PATH, MAP_PATHS, Json, Live, canonical_name, dig, plant

Patch = tuple[str, Json]  # an update mask and a body

VPC = ("network.network", "network.subnetwork", "network.attachment")
_STEP_PATHS = {
    "private_ip": f"{PRIVATE}.networkingType",
    "private_builds": f"{PRIVATE}.enablePrivateBuildsOnly",
    "allowed_ips": ACCESS,
    "lineage": "config.softwareConfig.cloudDataLineageIntegration",
    "size": "config.environmentSize",
    "workloads": "config.workloadsConfig",
    "resilience": "config.resilienceMode",
    "maintenance": WINDOW,
    "snapshots": SNAPSHOTS,
    "database_retention_days": RETENTION,
}
_NETWORK, _ATTACHMENT = (f"{NODE}.network", f"{NODE}.subnetwork"), (f"{NODE}.composerNetworkAttachment",)


def step_of(key: str) -> str:
    """The kind of step that changes a field."""
    if key in VPC:
        return "network"
    return key.removeprefix("network.") if group_of(key) == "network" else group_of(key)


def creation(image: str, fields: Fields, labels: Mapping[str, str | None]) -> Json:
    resource = plant(resource_of(fields, generation_of(image)), IMAGE_PATH, image)
    return resource | {"labels": labels} if labels else resource


def image_patch(image: str) -> Patch:
    return _patch(plant({}, IMAGE_PATH, image), IMAGE_PATH)


def field_patch(kind: str, after: Fields, changed: Fields, live: Live) -> Patch:
    fields = {key: value for key, value in without_switched_off(after).items() if step_of(key) == kind}
    resource = resource_of(fields, generation_of(live.image), live)
    if kind != "network":
        return _patch(resource, _STEP_PATHS[kind])
    return _patch(resource, *(_ATTACHMENT if "network.attachment" in changed else _NETWORK))


def connection_of(live: Live) -> Patch | None:
    """The request that would connect it as it is now. With an empty body, its mask disconnects."""
    paths = next((paths for paths in (_NETWORK, _ATTACHMENT) if dig(live.resource, paths[0])), None)
    return _patch(live.resource, *paths) if paths else None


def map_patch(kind: str, values: Mapping[str, str | None], live: Live) -> Patch:
    """None removes a name. Where a mask can name single keys it does, so that no other key is touched."""
    path, entries = MAP_PATHS[kind], live.entries(kind)
    spellings = {canonical_name(kind, name): name for name in entries}
    values = {spellings.get(name, name): value for name, value in values.items()}
    by_key = kind != "env" and all(re.fullmatch(r"[\w-]+", name, re.ASCII) for name in values)
    after = {name: value for name, value in (values if by_key else {**entries, **values}).items() if value is not None}
    mask = ",".join(f"{_mask(path)}.{name}" for name in sorted(values)) if by_key else _mask(path)
    return mask, plant({}, path, after)


def _patch(resource: Json, *paths: str) -> Patch:
    body: Json = {}
    for path in paths:
        if (value := dig(resource, path)) is not None:
            plant(body, path, value)
    return ",".join(map(_mask, paths)), body


def _mask(path: str) -> str:
    return re.sub(r"[A-Z]", lambda found: f"_{found[0].lower()}", path)
