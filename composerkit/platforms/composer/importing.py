"""The definition that describes a live environment."""

import re
from collections.abc import Iterable, Mapping

from msgspec import Struct

from composerkit.airflow.connections import FIELDS
from composerkit.airflow.rest.records import DEFAULT_POOL, Pool
from composerkit.core.redacting import MASK
from composerkit.definitions import Environment
from composerkit.definitions.references import has_broken_reference, has_reference
from composerkit.definitions.secrets import in_clear
from composerkit.platforms.composer.fields import EVERYONE, declared_fields, group_of, live_fields, without_switched_off
from composerkit.platforms.composer.live import Json, Live, plant
from composerkit.platforms.composer.resources.maps import flat_overrides

TERRAFORM_LABEL = "goog-terraform-provisioned"
_COMPOSERS_CONNECTIONS = (
    "airflow_db",
    "bigquery_default",
    "google_cloud_default",
    "google_cloud_datastore_default",
    "google_cloud_storage_default",
)
_SENSITIVE_NAME = r"(?i)passw|secret|token|credential|private|^airflow_conn_|(^|_)(key|auth|pw|salt|cert|pin)s?(_|$)"


class ImportedKeys(Struct, frozen=True):
    document: Json  # to be laid over base.yaml, so None removes what that would bring
    references: list[str]  # the variables that stand in for secrets


def describe(live: Live, inherited: Environment, variables: Mapping[str, str | None]) -> ImportedKeys:
    """`inherited` is the environment with nothing but its address in its file. A masked Variable is None."""
    references: list[str] = []

    def without_secrets(kind: str, entries: Mapping[str, str | None], base: Mapping[str, str]) -> Json:
        own = _own({name: MASK if text is None else text for name, text in entries.items()}, base)
        for name, value in own.items():
            if value is not None and _may_be_secret(kind, name, value):
                references.append(name if kind == "env" else _as_variable(name))
                own[name] = f"${{env:{references[-1]}}}"
        return own

    sections: Json = {}
    for name, value in without_secrets("overrides", live.named("overrides"), flat_overrides(inherited)).items():
        section, _, option = name.partition("-")
        sections.setdefault(section, {})[option] = value
    document = {"image": live.image, "composer": _block(live, inherited), "overrides": sections}
    document["env"] = without_secrets("env", live.named("env"), inherited.env)
    document["variables"] = without_secrets("variables", variables, inherited.variables)
    return ImportedKeys({key: value for key, value in document.items() if value}, references)


def describe_objects(pools: Iterable[Pool], connections: Mapping[str, Json], inherited: Environment) -> ImportedKeys:
    """The pools and connections, less those that every Composer environment starts with."""
    references: list[str] = []

    def reference(*words: str) -> str:
        name = _as_variable("_".join(words))
        while name in references:
            name += "_"
        references.append(name)
        return f"${{env:{name}}}"

    def without_secrets(value: object, *keys: str) -> object:
        if isinstance(value, dict):
            return {key: without_secrets(item, *keys, key) for key, item in value.items()}
        if isinstance(value, list):
            return [without_secrets(item, *keys) for item in value]
        is_secret = isinstance(value, str | int) and _may_be_secret("connections", keys[-1], str(value))
        return reference(*keys) if is_secret else value

    own_pools: Json = dict.fromkeys(inherited.pools)
    for pool in pools:
        base = inherited.pools.get(pool.name)
        if pool.name == DEFAULT_POOL and base is None:
            continue  # Composer sizes it
        fields: Json = {"slots": pool.slots}
        if pool.description and pool.name != DEFAULT_POOL:
            fields["description"] = pool.description
        if pool.include_deferred or (base and base.include_deferred):
            fields["include_deferred"] = pool.include_deferred
        own_pools[pool.name] = fields if len(fields) > 1 else pool.slots

    own_connections: Json = {name: None for name in inherited.connections if name not in connections}
    for name, live in sorted(connections.items()):
        if name not in _COMPOSERS_CONNECTIONS and name not in inherited.connections:
            fields = {"password": MASK} if "login" in live else {}  # Airflow 2 does not tell whether there is one
            if isinstance(live.get("extra"), str):
                fields["extra"] = MASK
            fields = live | fields
            own_connections[name] = {key: without_secrets(fields[key], name, key) for key in FIELDS if key in fields}
    document = {"pools": own_pools, "connections": own_connections}
    return ImportedKeys({key: value for key, value in document.items() if value}, references)


def _as_variable(name: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII).upper()


def _own(live: Mapping[str, str], base: Mapping[str, str]) -> Json:
    own: Json = {name: None for name in base if name not in live}
    own |= {
        name: value for name, value in live.items() if base.get(name) != value and not has_reference(base.get(name, ""))
    }
    return dict(sorted(own.items()))


def _may_be_secret(kind: str, name: str, value: str) -> bool:
    """Errs on the side of hiding: a plain value is quickly written back in, and a committed secret is not undone."""
    if value == MASK or has_reference(value) or has_broken_reference(value) or in_clear(name, value):
        return True
    if kind != "overrides" and re.search(_SENSITIVE_NAME, name) and value.lower() not in ("", "true", "false"):
        return True
    long_words = re.findall(r"[A-Za-z0-9+]{16,}|[0-9a-fA-F-]{36}", value)
    return any(re.search(r"\d", word) and re.search("[A-Za-z]", word) for word in long_words)


def _block(live: Live, inherited: Environment) -> Json:
    composer = inherited.composer
    assert composer is not None
    fields, labels = live_fields(live, composer), live.entries("labels")
    if "network.network" in fields:
        fields.pop("network.attachment", None)  # the service made it for that network
    if fields.get("network.allowed_ips") == EVERYONE:
        del fields["network.allowed_ips"]
    if "mode" in fields:  # its resources are fixed
        fields = {key: value for key, value in fields.items() if group_of(key) != "workloads"}
    fields = without_switched_off(fields)

    block: Json = {"project": composer.project, "location": composer.location, "name": composer.name}
    if TERRAFORM_LABEL in labels:
        block["managed"] = False
    for key, value in fields.items():
        plant(block, key, _as_written(value))
    for key in sorted(declared_fields(composer).keys() - fields.keys()):
        group_is_live = group_of(key) in map(group_of, fields)
        plant(block, key if group_is_live else group_of(key), None)
    if own := _own({name: value for name, value in labels.items() if not name.startswith("goog-")}, composer.labels):
        block["labels"] = own
    return block


def _as_written(value: object) -> object:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value
