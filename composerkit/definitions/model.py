"""One environment's definition, merged over base.yaml. In the Composer block, None means "not declared".

A field that is `Annotated` with a description is a key of the definition. Its reading, its place in the JSON Schema
and its row in the manual all follow from that line.
"""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Struct, field

from composerkit.catalog import Target, target_of
from composerkit.core.findings import Finding, Location
from composerkit.sources.model import Source

OWNER = r"[a-z0-9]([a-z0-9_-]{0,61}[a-z0-9])?"
OWNER_RULE = "up to 63 lowercase letters, digits, `-` and `_`, starting and ending with a letter or digit"

Weekday = Literal["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
Size = Literal["small", "medium", "large", "extra_large", "x_extra_large"]
TextOrJson = Annotated[str, "Any value. A map or a list becomes JSON, as Airflow stores it."]


class Workload(Struct, frozen=True, kw_only=True):
    count: Annotated[int | None, "How many run. The worker takes the next two instead."] = None
    min_count: Annotated[int | None, "The fewest workers."] = None
    max_count: Annotated[int | None, "The most workers."] = None
    cpu: Annotated[float | None, "Virtual CPUs for each."] = None
    memory_gb: Annotated[float | None, "Memory for each."] = None
    storage_gb: Annotated[float | None, "Disk space for each."] = None


class Workloads(Struct, frozen=True, kw_only=True):
    scheduler: Annotated[Workload | None, "Airflow's schedulers."] = None
    dag_processor: Annotated[Workload | None, "Airflow's DAG processors."] = None
    triggerer: Annotated[Workload | None, "Airflow's triggerers."] = None
    web_server: Annotated[Workload | None, "Airflow's web server."] = None
    worker: Annotated[Workload | None, "Airflow's workers."] = None


class Network(Struct, frozen=True, kw_only=True):
    network: Annotated[str | None, "The VPC network."] = None
    subnetwork: Annotated[str | None, "Its subnetwork."] = None
    attachment: Annotated[str | None, "A network attachment, in place of those two."] = None
    private_ip: Annotated[bool | None, "Whether the environment has private addresses only."] = None
    private_builds: Annotated[bool | None, "Whether packages are installed with no access to the internet."] = None
    internal_range: Annotated[str | None, "The address range of Composer's own components."] = None
    tags: Annotated[tuple[str, ...] | None, "Network tags."] = None
    allowed_ips: Annotated[tuple[str, ...] | None, "The address ranges that may reach the web server."] = None


class Maintenance(Struct, frozen=True, kw_only=True):
    start: Annotated[str, "HH:MM in UTC."]
    hours: Annotated[float, "How long each slot lasts."]
    days: Annotated[tuple[Weekday, ...], "Every day by default."] = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")


class Snapshots(Struct, frozen=True, kw_only=True):
    enabled: Annotated[bool, "Whether they are taken."] = True
    location: Annotated[str | None, "The `gs://` folder that holds them."] = None
    schedule: Annotated[str | None, "A cron expression."] = None
    time_zone: Annotated[str, "A fixed offset, such as `UTC+01`."] = "UTC"


class Composer(Struct, frozen=True, kw_only=True):
    project: Annotated[str, "The Google Cloud project's id."]
    location: Annotated[str, "The region, such as `europe-west1`."]
    name: Annotated[str, "The environment's name in Composer."]
    managed: Annotated[bool, "`false` when Terraform owns the environment: `env apply` then changes nothing."] = True
    mode: Annotated[
        Literal["development"] | None, "Development mode can hibernate. It needs Airflow 3, and is fixed at creation."
    ] = None
    service_account: Annotated[str | None, "The email address of the account that the environment runs as."] = None
    size: Annotated[Size | None, "The environment's size."] = None
    workloads: Annotated[Workloads | None, "Counts and sizes of the components."] = None
    network: Annotated[Network | None, "How the environment is connected."] = None
    maintenance: Annotated[
        Maintenance | None, "When Google may update the environment: slots of 4 hours or more, 12 hours a week."
    ] = None
    resilience: Annotated[Literal["standard", "high"] | None, "Whether it runs in more than one zone."] = None
    snapshots: Annotated[Snapshots | None, "Scheduled snapshots."] = None
    lineage: Annotated[bool | None, "Whether to report data lineage."] = None
    database_retention_days: Annotated[
        int | None, "How long Composer 3 keeps run history: 30 to 730 days, or 0 for ever. Its own default is 60."
    ] = None
    kms_key: Annotated[str | None, "The resource name of a customer-managed encryption key. Fixed at creation."] = None
    labels: Annotated[dict[str, str], "A map of labels."] = {}

    @property
    def resource(self) -> str:
        return f"projects/{self.project}/locations/{self.location}/environments/{self.name}"


class Logging(Struct, frozen=True, kw_only=True):
    project: Annotated[str, "The Google Cloud project that gets them."]


class DeclaredPool(Struct, frozen=True, kw_only=True):
    slots: Annotated[int, "How many tasks run at once, or -1 for no limit."]
    description: Annotated[str | None, "Shown in Airflow's UI."] = None
    include_deferred: Annotated[bool, "Whether deferred tasks take slots."] = False


class StandIns(Struct, frozen=True, kw_only=True):
    connections: Annotated[dict[str, TextOrJson], "Connections, by id."] = {}
    variables: Annotated[dict[str, TextOrJson], "Variables, by name."] = {}


class Retention(Struct, frozen=True, kw_only=True):
    releases: Annotated[int, "How many of the newest releases stay."] = 20
    days: Annotated[int, "How many days a release stays."] = 30


class Generator(Struct, frozen=True, kw_only=True):
    """Paths are as typed. Exactly one of `parameters` and `variable` is set."""

    template: Annotated[str, "A Jinja template."]
    to: Annotated[str, "Each file's path, which may use the parameters and `{{ environment }}`."]
    parameters: Annotated[str | None, "A JSON or YAML file, a folder of them, or a pattern."] = None
    variable: Annotated[str | None, "In place of `parameters`: the name of a list under `variables`."] = None
    location: Location = Location("environments/base.yaml")


class Environment(Struct, frozen=True, kw_only=True):
    """Values keep their `${env:NAME}` references; only the code that must send one resolves it."""

    name: str
    root: Path
    owner: Annotated[str, f"This repository's name in a bucket that others may share: {OWNER_RULE}."]
    protected: Annotated[
        bool, "Changes are shown and confirmed first, and must come from a commit that descends from the live one."
    ] = False
    image: Annotated[
        str | None, "A Composer 2 or 3 image, or an alias such as `composer-3-airflow-2`. Composer's rules apply."
    ] = None
    airflow: Annotated[
        str | None,
        "A release of plain Airflow, such as `3.3.1`, in place of `image`. "
        "With neither, only the rules that need no version run.",
    ] = None
    # Once read, a folder is absolute.
    bucket: Annotated[
        str | None,
        "`gs://NAME`, or a folder such as `./.composerkit/local/bucket`. By default it is looked up from `composer`.",
    ] = None
    composer: Annotated[
        Composer | None,
        "The [Composer environment](#the-composer-block). One of `bucket` and `composer` is required.",
    ] = None
    sources: Annotated[
        tuple[Source, ...],
        "[What goes where](sources.md) in the bucket. By default `dags`, and `plugins` if it exists. `to` is `dags`, "
        "`plugins`, `data` or below. A single file keeps its name if `to` is one of those three or ends in `/`.",
    ] = ()
    requirements: Annotated[Path | None, "The [requirements file](#requirements). There is no default."] = None
    image_packages: Annotated[
        Path | None,
        "The [image's packages](rules.md#the-images-packages), as `pip list` or `pip freeze` prints them.",
    ] = None
    test_packages: Annotated[
        tuple[str, ...], "What [`test`](developing.md#test) installs beside pytest, such as `pytest-mock>=3`."
    ] = ()
    pip_conf: Annotated[
        Path | None, "A `pip.conf` that names a private index, for the package check and Composer's build."
    ] = None
    overrides: Annotated[
        dict[str, dict[str, str]],
        "Airflow options: `core: {parallelism: 32}` or `core-parallelism: 32`, in any letter case.",
    ] = {}
    env: Annotated[dict[str, str], "Environment variables. `${env:NAME}` takes a [value](#values) from outside."] = {}
    env_file: Annotated[tuple[str, ...], "Dotenv files with more of them. `env` wins."] = ()
    variables: Annotated[dict[str, TextOrJson], "Airflow Variables. A map or a list is stored as JSON."] = {}
    variables_file: Annotated[
        tuple[str, ...], "Files with more of them: JSON as `airflow variables export` writes it, or YAML."
    ] = ()
    pools: Annotated[
        dict[str, DeclaredPool],
        "[Pools](#pools-and-connections), by name: a number, or `slots`, `description` and `include_deferred`.",
    ] = {}
    # Each is a URI or JSON, as Airflow reads it from AIRFLOW_CONN_<ID>.
    connections: Annotated[
        dict[str, TextOrJson], "[Connections](#pools-and-connections), by id: a URI, or a map of Airflow's fields."
    ] = {}
    stand_ins: Annotated[StandIns, "What DAGs read at parse time from a secrets backend; on this machine only."] = (
        field(default_factory=StandIns)
    )
    generate: Annotated[tuple[Generator, ...], "Templates to [generate DAG files](generate.md) from."] = ()
    read_only: Annotated[
        tuple[str, ...],
        "In `base.yaml` only: options that no environment may set or remove, as `section.option` with `*` wildcards.",
    ] = ()
    silence: Annotated[
        tuple[str, ...], "[Warnings to leave out](rules.md#silencing-a-warning), as `RULE` or `RULE:PATH`."
    ] = ()
    airflow_url: Annotated[str | None, "Where a self-hosted Airflow answers."] = None
    logging: Annotated[Logging | None, "Sends a self-hosted environment's logs to Cloud Logging."] = None
    retention: Annotated[Retention, "A release is dropped once it is outside both limits."] = field(
        default_factory=Retention
    )
    origins: dict[tuple[str, ...], Location] = {}
    # The overrides and `env` values that the environment's own file sets or removes, as opposed to base.yaml.
    own_settings: dict[tuple[str, ...], Location] = {}
    files: frozenset[Path] = frozenset()  # that it was read from or names, apart from what the requirements include
    warnings: tuple[Finding, ...] = ()  # from reading the files; `check_definition` reports them

    @property
    def target(self) -> Target | None:
        return target_of(self.image, self.airflow)

    @property
    def follows_composer(self) -> bool:
        """Whether Composer's rules apply: also to a local rehearsal of an image."""
        return self.image is not None or self.composer is not None

    @property
    def is_local(self) -> bool:
        """Whether the bucket lies in the project's own scratch folder, where `up` is what reads it."""
        return self.bucket is not None and Path(self.bucket).is_relative_to(self.root / ".composerkit")

    @property
    def destination(self) -> str:
        """Where a deploy goes, for people to read."""
        return self.bucket or (self.composer.resource if self.composer else "")

    def where(self, *keys: str) -> Location:
        """Where a key was written, such as `("overrides", "core", "parallelism")`, or else its nearest parent."""
        while keys and keys not in self.origins:
            keys = keys[:-1]
        return self.origins.get(keys, Location(f"environments/{self.name}.yaml"))
