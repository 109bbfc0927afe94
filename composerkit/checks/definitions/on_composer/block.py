"""The `composer` block against the rules of the Composer API."""

import re
from collections.abc import Iterator
from ipaddress import ip_network

from msgspec.structs import asdict

from composerkit.catalog import Target
from composerkit.catalog.sizing import WORKLOADS, Span, contradictions
from composerkit.core.findings import Finding, error, warning
from composerkit.definitions import Environment
from composerkit.definitions.model import Composer, Maintenance, Network, Snapshots, Workload, Workloads

_RFC_1035 = r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?"
_RFC_1035_RULE = "up to 63 lowercase letters, digits and `-`, starting with a letter and not ending with `-`"
_PROJECT = r"([a-z0-9.-]+:)?[a-z0-9][a-z0-9-]*"
_LABEL_RULE = "up to 63 lowercase letters, digits, `_` and `-`"
Fault = tuple[tuple[str, ...], str]  # the keys below `composer`, and what is wrong there


def composer_findings(env: Environment, composer: Composer) -> Iterator[Finding]:
    target = env.target
    for keys, message in _name_faults(composer):
        yield error("invalid-name", message, env.where("composer", *keys))
    # Nothing of an environment that Terraform owns is ever sent, so nothing here can fail.
    report = error if composer.managed else warning
    for rule, faults in {
        "invalid-workload": _workload_faults(composer, target),
        "invalid-resilience": _resilience_faults(composer, target),
        "invalid-mode": _mode_faults(target) if composer.mode else (),
        "invalid-network": _network_faults(composer.network, target) if composer.network else (),
        "invalid-maintenance": _maintenance_faults(composer.maintenance) if composer.maintenance else (),
        "invalid-snapshots": _snapshot_faults(composer.snapshots) if composer.snapshots else (),
        "invalid-retention": _retention_faults(composer.database_retention_days, target),
        "invalid-key": _key_faults(composer),
        "invalid-label": _label_faults(composer.labels),
    }.items():
        for keys, message in faults:
            yield report(rule, message, env.where("composer", *keys))
    for found in contradictions(_sizing(composer), target.composer if target else None):
        yield report(found.rule, found.message, env.where("composer", *found.keys[0].split(".")))
    web_server = _declared(composer.workloads).get("web_server")
    is_small = web_server and web_server.memory_gb and 2 <= web_server.memory_gb < 3
    if is_small and target and target.composer == 3 and target.airflow == (2, 11, 1) and target.release >= (7,):
        message = "From build 7 of Airflow 2.11.1 the web server needs 3 GB. Raise `memory_gb`."
        yield warning("invalid-workload", message, env.where("composer", "workloads", "web_server", "memory_gb"))


def _name_faults(composer: Composer) -> Iterator[Fault]:
    if not re.fullmatch(_RFC_1035, composer.name):
        yield ("name",), f"A Composer environment's name has {_RFC_1035_RULE}."
    if not re.fullmatch(_PROJECT, composer.project):
        yield ("project",), "`project` must be the project's id, such as acme-prod, not its display name or path."
    if not re.fullmatch(r"[a-z]+(-[a-z]+)+\d+", composer.location):
        yield ("location",), "`location` must be a region, such as europe-west1, not a zone."
    if composer.service_account is not None and not re.fullmatch(r"\S+@[\w.-]+\.\w+", composer.service_account):
        yield ("service_account",), "`service_account` must be the account's email address."


def _mode_faults(target: Target | None) -> Iterator[Fault]:
    if target and target.airflow < (3,):
        yield ("mode",), "Development mode needs Composer 3 with Airflow 3. Change the image, or remove `mode`."


def _retention_faults(days: int | None, target: Target | None) -> Iterator[Fault]:
    if days and target and target.composer == 2:
        yield ("database_retention_days",), "Composer 2 keeps all run history. Remove this, or write 0."
    elif days and not 30 <= days <= 730:
        yield ("database_retention_days",), "Write a number of days from 30 to 730, or 0 to keep all run history."


def _key_faults(composer: Composer) -> Iterator[Fault]:
    form = f"projects/[^/]+/locations/{re.escape(composer.location)}/keyRings/[^/]+/cryptoKeys/[^/]+"
    if composer.kms_key is not None and not re.fullmatch(form, composer.kms_key):
        name = f"projects/PROJECT/locations/{composer.location}/keyRings/RING/cryptoKeys/KEY"
        yield ("kms_key",), f"The key must be in the environment's region. Write it as {name}."


def _network_faults(network: Network, target: Target | None) -> Iterator[Fault]:
    for key in ("attachment", "private_builds", "internal_range"):
        if target and target.composer == 2 and getattr(network, key):
            yield ("network", key), f"Only Composer 3 has `{key}`. Remove it."
    if network.subnetwork and not network.network:
        yield ("network", "subnetwork"), "`subnetwork` needs `network`. Add it."
    if network.network and not (network.subnetwork or network.attachment) and target and target.composer == 3:
        yield ("network", "network"), "On Composer 3, `network` needs `subnetwork`. Add it."
    if network.attachment and not re.fullmatch(
        r"[^/]+|projects/[^/]+/regions/[^/]+/networkAttachments/[^/]+", network.attachment
    ):
        yield ("network", "attachment"), "Write it as projects/PROJECT/regions/REGION/networkAttachments/NAME."
    for index, tag in enumerate(network.tags or ()):
        if not re.fullmatch(_RFC_1035, tag):
            yield ("network", "tags", str(index)), f"A network tag has {_RFC_1035_RULE}."
    if network.internal_range and (_ip_version(network.internal_range) != 4 or network.internal_range[-3:] != "/20"):
        yield ("network", "internal_range"), "Write an IPv4 /20 from its first address, such as 100.64.128.0/20."
    for index, allowed in enumerate(network.allowed_ips or ()):
        if not _ip_version(allowed):
            message = f"`{allowed}` is not an address, or a range from its first address such as 192.0.2.0/24."
            yield ("network", "allowed_ips", str(index)), message


def _ip_version(text: str) -> int | None:
    try:
        return ip_network(text).version
    except ValueError:
        return None


def _maintenance_faults(window: Maintenance) -> Iterator[Fault]:
    if not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", window.start):
        yield ("maintenance", "start"), "Write `start` as HH:MM, in UTC."
    if not 4 <= window.hours <= 24:
        yield ("maintenance", "hours"), "Each maintenance slot must last from 4 to 24 hours."
    elif window.hours * len(set(window.days)) < 12:
        yield ("maintenance",), "Composer needs 12 hours of maintenance a week. Add days or hours."


def _snapshot_faults(snapshots: Snapshots) -> Iterator[Fault]:
    if not snapshots.enabled:
        return
    if not re.fullmatch(r"gs://[^/\s]+(/.*)?", snapshots.location or ""):
        yield ("snapshots", "location"), "Scheduled snapshots need a `location` such as gs://BUCKET/snapshots."
    if not _is_cron(snapshots.schedule or ""):
        yield (
            ("snapshots", "schedule"),
            'Scheduled snapshots need a `schedule` of five cron fields, such as "0 4 * * *".',
        )
    if not re.fullmatch(r"UTC([-+](0?\d|1[0-2]))?", snapshots.time_zone):
        yield ("snapshots", "time_zone"), "`time_zone` must be a fixed offset from UTC-12 to UTC+12, such as UTC+01."


def _is_cron(text: str) -> bool:
    if re.fullmatch(r"[0-5]?\d (\*|(\*/)?[1-9]|[01]?\d|2[0-3]) \* \* [*0-6]", text):
        return True  # the usual schedules, without the import below on every sync
    from croniter import croniter

    return len(text.split()) == 5 and croniter.is_valid(text)


def _label_faults(labels: dict[str, str]) -> Iterator[Fault]:
    if len(labels) > 64:
        yield ("labels",), "An environment takes at most 64 labels. Remove some."
    for key, value in labels.items():
        if not (key[:1].isalpha() and _is_label_text(key)):
            yield ("labels", key), f"A label's key has {_LABEL_RULE}, starting with a letter."
        elif not _is_label_text(value):
            yield ("labels", key), f"A label's value has {_LABEL_RULE}."


def _is_label_text(text: str) -> bool:
    return re.fullmatch(r"[\w-]{0,63}", text) is not None and text == text.lower() and len(text.encode()) <= 128


def _declared(workloads: Workloads | None) -> dict[str, Workload]:
    return {name: found for name in Workloads.__struct_fields__ if (found := getattr(workloads, name, None))}


def _sizing(composer: Composer) -> dict[str, object]:
    """The declared values that `contradictions` judges."""
    fields: dict[str, object] = {key: getattr(composer, key) for key in ("mode", "size", "resilience")}
    fields["network.private_ip"] = composer.network.private_ip if composer.network else None
    for name, workload in _declared(composer.workloads).items():
        fields |= {f"workloads.{name}.{key}": value for key, value in asdict(workload).items()}
    return {key: value for key, value in fields.items() if value is not None}


def _workload_faults(composer: Composer, target: Target | None) -> Iterator[Fault]:
    for name, workload in _declared(composer.workloads).items():
        if target and target.composer:
            for keys, message in _component_faults(name, workload, target.composer, target.airflow[0]):
                yield ("workloads", name, *keys), message


def _component_faults(name: str, workload: Workload, generation: int, airflow: int) -> Iterator[Fault]:
    spans = WORKLOADS[generation].get(name)
    if spans is None:
        yield (), f"Composer {generation} has no `{name}` workload. Remove it."
        return
    if name == "triggerer" and workload.count == 0:
        return
    for key in Workload.__struct_fields__:
        value, span = getattr(workload, key), spans.get(key)
        if value is None:
            continue
        if span is None:
            yield (key,), f"The {name} takes no `{key}`. It has {', '.join(spans)}."
            continue
        if key == "memory_gb" and airflow >= 3:
            span = Span(max(span.low, 2), span.high, span.step)
        if not span.allows(value):
            yield (key,), f"On Composer {generation} with Airflow {airflow}, the {name}'s `{key}` must be {span}."


def _resilience_faults(composer: Composer, target: Target | None) -> Iterator[Fault]:
    if composer.resilience == "high" and target and target.composer == 2 and () < target.release < (2, 2):
        yield ("resilience",), "High resilience needs Composer 2.2.0 or later. Upgrade the image first."
