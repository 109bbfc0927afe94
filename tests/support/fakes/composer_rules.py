"""What the Composer service accepts, refuses and fills in. Written from its documentation, apart from the client."""

import re
import struct
from copy import deepcopy
from datetime import UTC, datetime

IMAGES = [  # newest first within an Airflow version
    "composer-3-airflow-2.11.1-build.21",
    "composer-3-airflow-2.11.1-build.20",
    "composer-3-airflow-2.10.5-build.52",
    "composer-3-airflow-3.3.1-build.4",
    "composer-3-airflow-3.2.2-build.8",
    "composer-2.17.15-airflow-2.11.1",
    "composer-2.17.14-airflow-2.11.1",
    "composer-2.17.14-airflow-2.10.5",
]
BLOCKED = {"core-dags_folder", "core-fernet_key", "core-unit_test_mode", "core-load_examples", "celery-broker_url"}
RESERVED = {"PATH", "PORT", "PROJECT_ID", "GCP_PROJECT", "GCS_BUCKET", "AIRFLOW_HOME", "DAGS_FOLDER"}

SOFTWARE, NODE, PRIVATE = "config.softwareConfig.", "config.nodeConfig.", "config.privateEnvironmentConfig."
IMAGE, WORKLOADS = SOFTWARE + "imageVersion", "config.workloadsConfig"
OVERRIDES, VARIABLES, PACKAGES = (SOFTWARE + key for key in ("airflowConfigOverrides", "envVariables", "pypiPackages"))
SNAPSHOTS, ATTACHMENT = "config.recoveryConfig.scheduledSnapshotsConfig", NODE + "composerNetworkAttachment"
VPC = {NODE + "network", NODE + "subnetwork"}
OLD_PRIVATE = PRIVATE + "enablePrivateEnvironment"  # what gcloud sent before there was `networkingType`
RETENTION = "config.dataRetentionConfig.airflowMetadataRetentionConfig"
ROLLBACK_FROM = {(2, 11, 1): 20, (3, 2, 2): 7, (3, 3, 1): 3}  # the first build to which an upgrade can be undone
KEYED = (OVERRIDES, PACKAGES, "labels")
COMPOSER_3_MASKS = {*VPC, ATTACHMENT, PRIVATE + "networkingType", PRIVATE + "enablePrivateBuildsOnly", OLD_PRIVATE}
COMPOSER_3_MASKS |= {RETENTION}
MASKS = {*KEYED, IMAGE, VARIABLES, WORKLOADS, SNAPSHOTS, SOFTWARE + "cloudDataLineageIntegration"} | {
    f"config.{name}"
    for name in ("webServerNetworkAccessControl", "maintenanceWindow", "environmentSize", "resilienceMode")
}
DEFAULT_WORKLOADS = {
    "scheduler": {"count": 1, "cpu": 0.5, "memoryGb": 2, "storageGb": 1},
    "dagProcessor": {"count": 1, "cpu": 1, "memoryGb": 4, "storageGb": 1},
    "triggerer": {"count": 1, "cpu": 1, "memoryGb": 2},
    "webServer": {"cpu": 1, "memoryGb": 4, "storageGb": 1},
    "worker": {"minCount": 1, "maxCount": 3, "cpu": 0.5, "memoryGb": 2, "storageGb": 10},
}
RESILIENT_COUNTS = {"scheduler.count": 2, "dagProcessor.count": 2, "triggerer.count": 2, "worker.minCount": 2}
EVERYONE = [
    {"value": "0.0.0.0/0", "description": "Allows access from all IPv4 addresses (default value)"},
    {"value": "::0/0", "description": "Allows access from all IPv6 addresses (default value)"},
]


class Refused(Exception):
    def __init__(self, message, status="INVALID_ARGUMENT", code=400):
        super().__init__(message)
        self.status, self.code = status, code


def require(condition, message, *status):
    if not condition:
        raise Refused(message, *status)


def at(tree, path, default=None):
    for key in path.split("."):
        if not isinstance(tree, dict) or key not in tree:
            return default
        tree = tree[key]
    return tree


def put(tree, path, value):
    *parents, last = path.split(".")
    for key in parents:
        tree = tree.setdefault(key, {})
    tree.pop(last, None)
    if value is not None:
        tree[last] = deepcopy(value)


def versions(image):
    """The Composer version, and the Airflow version with its build, as tuples."""
    halves = image.replace("latest", "3").split("-airflow-")
    return [tuple(map(int, re.findall(r"\d+", half))) for half in halves]


def is_composer_3(environment):
    return versions(at(environment, IMAGE))[0] == (3,)


def resolve_image(alias, images):
    def fits(image):
        return all(its[: len(ours)] == ours for its, ours in zip(versions(image), versions(alias), strict=True))

    require("-airflow-" in alias and any(map(fits, images)), f"Unsupported image version: {alias}")
    return max(filter(fits, images), key=versions)


def check_upgrade_path(environment, image):
    (composer, airflow), (to_composer, to_airflow) = versions(at(environment, IMAGE)), versions(image)
    if image in [target["imageVersion"] for target in at(environment, SOFTWARE + "imageVersionRollbackTargets", [])]:
        return
    require(composer[0] == to_composer[0], "Cannot upgrade between Composer's major versions.")
    require(airflow[0] == to_airflow[0], "Cannot upgrade between Airflow's major versions.")
    require(to_composer >= composer and to_airflow >= airflow, "Cannot downgrade the image version.")


def created(body, images, blocked):
    """The environment that a create request makes."""
    environment = deepcopy(body)
    name = body.get("name", "").rpartition("/")[2]
    require(re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name), "Invalid environment name.")
    require(not at(body, PACKAGES), "pypi_packages cannot be set during environment creation.")
    put(environment, IMAGE, resolve_image(at(body, IMAGE, images[0]), images))
    account = at(body, NODE + "serviceAccount")
    require(account, "Please specify a service account to be used by the environment.")
    put(environment, NODE + "serviceAccount", account.rpartition("/")[2])
    defaults = {"config.environmentSize": "ENVIRONMENT_SIZE_SMALL", "config.encryptionConfig": {}}
    defaults |= {"config.webServerNetworkAccessControl": {"allowedIpRanges": EVERYONE}}
    defaults |= {SOFTWARE + "cloudDataLineageIntegration": {}, PRIVATE + "networkingConfig": {}}
    workloads = deepcopy(DEFAULT_WORKLOADS)
    if at(body, "config.resilienceMode") == "HIGH_RESILIENCE":
        for path, count in RESILIENT_COUNTS.items():
            put(workloads, path, count)
    if is_composer_3(environment):
        private = "PRIVATE" if at(body, OLD_PRIVATE) else "PUBLIC"
        defaults |= {PRIVATE + "networkingType": private, NODE + "composerInternalIpv4CidrBlock": "100.64.128.0/20"}
        defaults |= {SOFTWARE + "webServerPluginsMode": "PLUGINS_ENABLED"}
        defaults |= {RETENTION: {"retentionMode": "RETENTION_MODE_ENABLED", "retentionDays": 60}}
    else:
        del workloads["dagProcessor"]
        for path in ATTACHMENT, NODE + "composerInternalIpv4CidrBlock", PRIVATE + "enablePrivateBuildsOnly", RETENTION:
            require(not at(body, path), f"{path} is not supported in Composer 2.")
        defaults[NODE + "network"] = f"projects/{body['name'].split('/')[1]}/global/networks/default"
        if at(body, OLD_PRIVATE):
            defaults[PRIVATE + "cloudSqlIpv4CidrBlock"] = "10.0.0.0/12"
            defaults[PRIVATE + "privateClusterConfig"] = {"masterIpv4ReservedRange": "172.16.2.0/23"}
    if body.get("mode") == "DEVELOPMENT":
        require(versions(at(environment, IMAGE))[1][0] == 3, "Development mode needs Airflow 3.")
        require(not at(body, WORKLOADS), "Development mode has fixed resources.")
    _check_triggerer(at(body, WORKLOADS + ".triggerer", {}))
    put(environment, WORKLOADS, _overlaid(workloads, at(body, WORKLOADS, {})))
    for path, value in defaults.items():
        put(environment, path, at(environment, path, value))
    return _stored(environment, blocked)


def mask_paths(mask):
    """Each path of an update mask as (field in camelCase, map key or None). Both spellings are in use."""
    require(mask, "Found 1 problem: 1) Request must not contain an empty update_mask.")
    for path in mask.split(","):
        parts = path.split(".")
        camel = [re.sub(r"_([a-z])", lambda found: found[1].upper(), part) for part in parts]
        keyed = ".".join(camel[:-1]) in KEYED
        yield (".".join(camel[:-1]), parts[-1]) if keyed else (".".join(camel), None)


def patched(before, mask, body, images, blocked):
    """The environment that an update makes."""
    paths, after = list(mask_paths(mask)), deepcopy(before)
    fields = {field for field, _ in paths}
    allowed = MASKS | (COMPOSER_3_MASKS if is_composer_3(before) else set())
    require(fields <= allowed, f"Unsupported update mask: {mask}")
    require(fields == VPC if fields & VPC else len(fields) == 1, "Only one update type may be given in a request.")
    require(len({key is None for _, key in paths}) == 1, "A map and one of its keys cannot both be in the mask.")
    if fields & {*VPC, ATTACHMENT}:
        for field in (*VPC, ATTACHMENT):
            put(after, field, None)
    for field, key in paths:
        value = at(body, field)
        if key is not None:
            others = {name: text for name, text in at(after, field, {}).items() if name != key}
            value = others | ({key: value[key]} if key in (value or {}) else {})
        elif field == WORKLOADS:
            require(before.get("mode") != "DEVELOPMENT", "Development mode has fixed resources.")
            _check_triggerer(at(value, "triggerer", {}))
            value = _overlaid(at(before, field), value or {})
        elif field == OLD_PRIVATE:
            field, value = PRIVATE + "networkingType", "PRIVATE" if value else "PUBLIC"
        elif field == IMAGE:
            value = resolve_image(value or "", images)
            check_upgrade_path(before, value)
        put(after, field, value)
    after = _stored(after, blocked)
    require(after != before, f"No change in configuration. Must specify a change to {mask}")
    if fields == {IMAGE} and is_composer_3(before):
        was, now = (versions(at(one, IMAGE))[1] for one in (before, after))
        undoable = (2, 7, 3) <= was < now and now[3] >= ROLLBACK_FROM.get(now[:3], float("inf"))
        target = {"imageVersion": at(before, IMAGE), "lastActiveTime": datetime.now(UTC).isoformat()}
        put(after, SOFTWARE + "imageVersionRollbackTargets", [target] if undoable else None)
    return after


def override_conflicts(environment, blocked):
    for key in at(environment, OVERRIDES, {}):
        section, _, option = key.partition("-")
        if key in blocked or section == "cli" or not re.fullmatch(r"[^-\[\].]+-[^=;.]+", key):
            yield f"Error validating property [{section}]{option}. Overriding [{section}]{option} is not permitted."


def _overlaid(workloads, given):
    return {name: workloads.get(name, {}) | given.get(name, {}) for name in workloads | given}


def _stored(environment, blocked):
    _check_software(environment, blocked)
    _check_sizing(environment)
    if window := at(environment, "config.maintenanceWindow"):
        start, end = (datetime.fromisoformat(window[key]).astimezone(UTC) for key in ("startTime", "endTime"))
        days = re.fullmatch(r"FREQ=DAILY|FREQ=WEEKLY;BYDAY=((?:,?(?:MO|TU|WE|TH|FR|SA|SU))+)", window["recurrence"])
        require(days, "Invalid maintenance window recurrence.")
        hours, slots = (end - start).total_seconds() / 3600, len(days[1].split(",")) if days[1] else 7
        require(hours >= 4 and hours * slots >= 12, "A maintenance window needs 4 hours a slot and 12 a week.")
        window.update(startTime=f"{start:%Y-%m-%dT%H:%M:%SZ}", endTime=f"{end:%Y-%m-%dT%H:%M:%SZ}")
    if (snapshots := at(environment, SNAPSHOTS, {})).get("enabled"):
        require(snapshots.get("snapshotLocation", "").startswith("gs://"), "Snapshot location must be a gs:// URI.")
        require(snapshots.get("snapshotCreationSchedule"), "Snapshot creation schedule must be given.")
        require(re.fullmatch(r"UTC([+-](0?[1-9]|1[0-2]))?", snapshots.get("timeZone", "")), "Invalid time zone.")
    for path in (*VPC, ATTACHMENT):
        require(at(environment, path, "projects/").startswith("projects/"), f"{path} must be a relative resource name.")
    if is_composer_3(environment):
        require(len({bool(at(environment, path)) for path in VPC}) == 1, "Give both network and subnetwork.")
        require(at(environment, NODE + "composerInternalIpv4CidrBlock").endswith("/20"), "The range must be a /20.")
        if at(environment, RETENTION + ".retentionMode") == "RETENTION_MODE_ENABLED":
            require(30 <= at(environment, RETENTION + ".retentionDays", 60) <= 730, "Retention is 30 to 730 days.")
        if subnetwork := at(environment, NODE + "subnetwork"):
            put(environment, ATTACHMENT, subnetwork.replace("/subnetworks/", "/networkAttachments/composer-"))
        put(environment, OLD_PRIVATE, at(environment, PRIVATE + "networkingType") == "PRIVATE")
    return _as_proto_json(environment)


def _check_software(environment, blocked):
    for conflict in override_conflicts(environment, blocked):
        raise Refused(conflict)
    for name in at(environment, VARIABLES, {}):
        taken = name in RESERVED or re.fullmatch(r"AIRFLOW__[A-Z0-9_]+__[A-Z0-9_]+", name)
        require(
            re.fullmatch(r"[a-zA-Z_]\w*", name) and not taken, f"Environment variables [{name}] may not be overridden."
        )
    for name, specifier in at(environment, PACKAGES, {}).items():
        require(re.fullmatch(r"[a-z0-9]([-a-z0-9._]*[a-z0-9])?", name), f"Invalid PyPI package name: {name}")
        require(re.fullmatch(r"(\[[-a-z0-9_.,]+\])?([<>=!~][^;@]+)?", specifier), f"Invalid specifier: {specifier}")
    for key, value in environment.get("labels", {}).items():
        require(re.fullmatch(r"[^\W\d_][-\w]{0,62}=[-\w]{0,63}", f"{key}={value}"), f"Invalid label: {key}")


def _check_sizing(environment):
    workloads = at(environment, WORKLOADS)
    require(is_composer_3(environment) or "dagProcessor" not in workloads, "Composer 2 has no DAG processor.")
    worker = workloads["worker"]
    require(1 <= worker["minCount"] <= worker["maxCount"], "Worker min count must not exceed max count.")
    triggerer = workloads["triggerer"]
    if not triggerer.get("count"):
        triggerer.clear()
    require(not triggerer or triggerer.keys() >= {"cpu", "memoryGb"}, "A triggerer needs CPU and memory.")
    most = 8 if is_composer_3(environment) else 6.5
    for name, one in workloads.items():
        require(not one or 1 <= round(one["memoryGb"] / one["cpu"], 4) <= most, f"Invalid memory for the {name}'s CPU.")
    if at(environment, "config.resilienceMode") == "HIGH_RESILIENCE":
        counts = {path: at(workloads, path) for path in RESILIENT_COUNTS}
        require(counts["scheduler.count"] == 2 and 1 not in counts.values(), "High resilience needs two of each.")
        require(is_composer_3(environment) or at(environment, OLD_PRIVATE), "High resilience needs a private IP.")


def _check_triggerer(sent):
    require(sent.get("count") or not sent.keys() & {"cpu", "memoryGb"}, "A triggerer with a size needs a count.")


def _as_proto_json(message):
    """Floats have 32 bits, and whatever is false, zero, unspecified or an empty collection is left out."""
    kept = {}
    for key, value in message.items():
        if key in ("labels", "airflowConfigOverrides", "envVariables", "pypiPackages"):
            value = value or None
        elif isinstance(value, dict):
            value = _as_proto_json(value)
        elif key in ("cpu", "memoryGb", "storageGb"):
            value = struct.unpack("f", struct.pack("f", value))[0]
        if value == {} or (value and not str(value).endswith("_UNSPECIFIED")):
            kept[key] = value
    return kept
