"""The environment itself: its image and the `composer` block. Each key belongs to whoever first applied it."""

from collections.abc import Collection, Iterator
from functools import cached_property

from composerkit.catalog.images import generation_of, image_matches
from composerkit.catalog.sizing import RESILIENT, WORKER_BOUNDS, contradictions
from composerkit.core.findings import Finding, Location, error, warning
from composerkit.platforms.composer.fields import Fields, declared_fields, group_of, live_fields
from composerkit.platforms.composer.network import change_network
from composerkit.platforms.composer.patches import VPC, creation, field_patch, step_of
from composerkit.platforms.composer.platform import ComposerPlatform
from composerkit.platforms.composer.resources.maps import Labels
from composerkit.resources.base import Resource
from composerkit.resources.model import Owners, SettingChange, SettingsDifference, Step

FIXED = ("mode", "service_account", "kms_key", "network.tags", "network.internal_range")
FIXED_ON_COMPOSER_2 = (*FIXED, *VPC, "network.private_ip", "network.private_builds")
# The service takes one of these in a request. The network goes before the packages, whose build may need it.
ORDER = {"create": 0, "network": 100, "private_ip": 110, "private_builds": 120, "allowed_ips": 130, "lineage": 500}
ORDER |= {"size": 510, "workloads": 520, "resilience": 530, "maintenance": 540, "snapshots": 550}
ORDER |= {"database_retention_days": 560}
_INTERRUPTING = ("network", "private_ip", "resilience")  # Google is silent, but they move or restart components
_WORKER_SHAPE = tuple(f"workloads.worker.{setting}" for setting in ("cpu", "memory_gb", "storage_gb"))
_REPLICAS = 2  # under high resilience


class Block(Resource[ComposerPlatform]):
    kind = "composer"
    shared = False
    set_at_creation = True

    @cached_property
    def wanted(self) -> Fields:
        return declared_fields(self.host.composer)

    def observed(self) -> Fields:
        return live_fields(self.host.existing, self.host.composer)

    def names(self) -> Collection[str]:
        groups = {group_of(key) for key in self.wanted}
        return groups | {"image"} if self.env.image else groups

    def difference(self, owners: Owners, *, applying: bool = False) -> SettingsDifference:
        if not self.host.exists:
            return self._creation()
        found, before, changed = SettingsDifference(), self.observed(), {}
        for key, value in self._differing(before).items():
            if finding := self._why_it_stays(key, value, before, owners):
                found.findings.append(finding)
            else:
                changed[key] = value
        found.findings += self._contradictions(before | changed, changed, generation_of(self.host.existing.image))
        for kind, place in ORDER.items():
            changes = [
                SettingChange("change" if key in before else "add", key, _text(before.get(key)), _text(value))
                for key, value in changed.items()
                if step_of(key) == kind
            ]
            if changes:
                late = kind == "workloads" and changed.get("resilience") == "standard"  # high refuses single replicas
                step = Step(kind, changes, _interrupts(kind, before, changed))
                found.steps.append((ORDER["resilience"] + 1 if late else place, step))
        return found

    def apply(self, step: Step, label: str) -> None:
        host = self.host
        if step.kind == "create":
            assert self.env.image
            labels = Labels(host)
            resource = creation(self.env.image, self.wanted, {name: labels.value(name) for name in labels.names()})
            host.run("CREATE", lambda: host.api.create(resource), label)
            return
        changed = {change.name: self.wanted.get(change.name, _REPLICAS) for change in step.changes}
        patch = field_patch(step.kind, self.observed() | self.wanted | changed, changed, host.existing)
        if step.kind == "network":
            change_network(host, patch, label)
        else:
            host.patch(patch, label)

    def _creation(self) -> SettingsDifference:
        """Overrides and variables follow as patches: until the bucket exists, their owner cannot be recorded."""
        env, composer = self.env, self.host.composer
        labels = {f"labels.{name}": value for name, value in sorted(composer.labels.items())}
        fields = {"image": env.image, **self.wanted, **labels}
        changes = [SettingChange("add", key, after=_text(value)) for key, value in fields.items() if value is not None]
        found = SettingsDifference(steps=[(ORDER["create"], Step("create", changes))])
        for key, value in ("image", env.image), ("composer.service_account", composer.service_account):
            if not value:
                message = (
                    f"{composer.name} does not exist, and creating it needs `{key}`. Set it, or correct `composer`."
                )
                found.findings.append(error("cannot-create", message, env.where("composer")))
        if env.image:
            found.findings += self._contradictions(self.wanted, self.wanted, generation_of(env.image))
        return found

    def _differing(self, before: Fields) -> Fields:
        differing = {key: value for key, value in self.wanted.items() if (value or None) != before.get(key)}
        if self.env.image and not image_matches(self.env.image, self.host.existing.image):
            differing["image"] = self.env.image
        elif differing.get("resilience") == "high":
            differing |= {key: _REPLICAS for key in _single_replicas(before) if key not in self.wanted}
        return differing

    def _why_it_stays(self, key: str, value: object, before: Fields, owners: Owners) -> Finding | None:
        image, where = self.host.existing.image, self._where(key)
        now = image if key == "image" else _text(before.get(key)) or "not set"
        fact = f"`{key}` is {_text(value)} here and {now} in {self.host.composer.name}"
        if rivals := owners.rivals(self.kind, group_of(key)):
            message = f"{fact}. It belongs to `{rivals[0]}` and stays: match it, or pass --take-over {rivals[0]}."
            return warning("setting-owned", message, where)
        if key == "image":
            upgrade = f"composerkit env upgrade {self.env.name} --to {value}"
            return error("image-differs", f"{fact}. Run `{upgrade}`, or write the live image here.", where)
        if key in (FIXED if generation_of(image) >= 3 else FIXED_ON_COMPOSER_2):
            message = (
                f"{fact}. It cannot be changed after creation, and composerkit never recreates an environment. "
                "Write the live value here, or define a new environment and load a snapshot into it."
            )
            return error("fixed-at-creation", message, where)
        return None

    def _contradictions(self, after: Fields, changed: Fields, generation: int) -> Iterator[Finding]:
        """The checks of a definition see only what is declared, and the other half may be live."""
        for found in contradictions({"network.private_ip": False} | after, generation):
            if key := next((key for key in found.keys if key in changed), None):
                yield error(
                    "worker-range" if found.keys == WORKER_BOUNDS else found.rule, found.message, self._where(key)
                )
        if "network.network" in changed and "network.subnetwork" not in changed and generation >= 3:
            message = "A subnetwork belongs to one network, and this one is the present network's. Change it too."
            yield error("invalid-network", message, self._where("network.subnetwork"))
        size, count = ("workloads.triggerer.cpu", "workloads.triggerer.memory_gb"), "workloads.triggerer.count"
        if (resized := next((key for key in size if key in changed), None)) and not after.get(count):
            yield error("invalid-workload", "A triggerer with a size needs a `count`. Add it.", self._where(resized))
        if changed.get(count) and self.host.exists and not all(map(after.get, size)):
            message = "Switching the triggerer on needs its `cpu` and `memory_gb`. Add them."
            yield error("invalid-workload", message, self._where(count))

    def _where(self, key: str) -> Location:
        return self.env.where(key) if key == "image" else self.env.where("composer", *key.split("."))


def _single_replicas(fields: Fields) -> list[str]:
    """The counts for which high resilience is refused."""
    spans = {f"workloads.{name}.{key}": span for (name, key), span in RESILIENT.items()}
    counts = {key: fields[key] for key in spans if fields.get(key)}
    counts.setdefault("workloads.scheduler.count", 0)  # the one count that must be given
    return [key for key, span in spans.items() if key in counts and not span.allows(counts[key])]


def _interrupts(kind: str, before: Fields, changed: Fields) -> bool:
    if kind != "workloads":
        return kind in _INTERRUPTING
    most = "workloads.worker.max_count"
    fewer_workers = most in changed and changed[most] < before.get(most, 0)
    return fewer_workers or any(key in changed for key in _WORKER_SHAPE)


def _text(value: object) -> str | None:
    match value:
        case None:
            return None
        case tuple():
            return ", ".join(value) or "(none)"
        case bool():
            return str(value).lower()
        case float():
            return f"{value:g}"
    return str(value)
