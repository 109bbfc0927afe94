"""One environment's definition, merged over base.yaml. In the Composer block, None means "not declared".

A field that is `Annotated` with a description is a key of the definition. Its reading, its place in the JSON Schema
and its row in the manual all follow from that line. Its links start at docs/reference/.
"""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Struct, field

from composerkit.catalog import Target, target_of
from composerkit.core.data.files import OWN_FOLDER
from composerkit.core.findings import Finding, Location
from composerkit.sources.model import DEFAULT_SOURCES, Source
from composerkit.storage.address import folder_of

OWNER = r"[a-z0-9]([a-z0-9_-]{0,61}[a-z0-9])?"
OWNER_RULE = "up to 63 lowercase letters, digits, `-` and `_`, starting and ending with a letter or digit"

Weekday = Literal["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
Size = Literal["small", "medium", "large", "extra_large", "x_extra_large"]
TextOrJson = Annotated[str, "Any value. A map or a list becomes JSON, as Airflow stores it."]


class Workload(Struct, frozen=True, kw_only=True):
    count: Annotated[int | None, "How many of them run. For the worker, use `min_count` and `max_count` instead."] = (
        None
    )
    min_count: Annotated[int | None, "The smallest number of workers."] = None
    max_count: Annotated[int | None, "The largest number of workers."] = None
    cpu: Annotated[float | None, "The number of virtual CPUs for each."] = None
    memory_gb: Annotated[float | None, "The memory for each, in GB."] = None
    storage_gb: Annotated[float | None, "The disk space for each, in GB."] = None


class Workloads(Struct, frozen=True, kw_only=True):
    scheduler: Annotated[Workload | None, "Airflow's schedulers."] = None
    dag_processor: Annotated[Workload | None, "Airflow's DAG processors."] = None
    triggerer: Annotated[Workload | None, "Airflow's triggerers."] = None
    web_server: Annotated[Workload | None, "Airflow's web server."] = None
    worker: Annotated[Workload | None, "Airflow's workers."] = None


class Network(Struct, frozen=True, kw_only=True):
    network: Annotated[str | None, "The VPC network. On Composer 2 it is fixed at creation."] = None
    subnetwork: Annotated[str | None, "The subnetwork of that network. On Composer 2 it is fixed at creation."] = None
    attachment: Annotated[str | None, "A network attachment, instead of `network` and `subnetwork`."] = None
    private_ip: Annotated[
        bool | None, "Whether the environment has only private addresses. On Composer 2 this is fixed at creation."
    ] = None
    private_builds: Annotated[bool | None, "Whether packages are installed with no access to the internet."] = None
    internal_range: Annotated[
        str | None, "The address range of Composer's own components. It is fixed at creation."
    ] = None
    tags: Annotated[tuple[str, ...] | None, "The network tags. They are fixed at creation."] = None
    allowed_ips: Annotated[
        tuple[str, ...] | None, "The address ranges that may reach Airflow's web server and its REST API."
    ] = None


class Maintenance(Struct, frozen=True, kw_only=True):
    start: Annotated[str, "When each window starts, as HH:MM in UTC."]
    hours: Annotated[float, "How many hours each window lasts."]
    days: Annotated[tuple[Weekday, ...], "The days that have a window. By default, every day has one."] = (
        "MO",
        "TU",
        "WE",
        "TH",
        "FR",
        "SA",
        "SU",
    )


class Snapshots(Struct, frozen=True, kw_only=True):
    enabled: Annotated[bool, "Whether the snapshots are taken."] = True
    location: Annotated[str | None, "The `gs://` folder that holds the snapshots."] = None
    schedule: Annotated[str | None, "When to take them, as a cron expression."] = None
    time_zone: Annotated[str, "The schedule's time zone, as a fixed offset such as `UTC+01`."] = "UTC"


class Composer(Struct, frozen=True, kw_only=True):
    project: Annotated[str, "The id of the Google Cloud project."]
    location: Annotated[str, "The region, such as `europe-west1`."]
    name: Annotated[str, "The environment's name in Composer."]
    managed: Annotated[
        bool,
        "Write `false` if Terraform or another tool manages the environment. `env apply` then only reports "
        "differences.",
    ] = True
    mode: Annotated[
        Literal["development"] | None,
        "In development mode, an environment can hibernate. The mode needs Airflow 3, and is fixed at creation.",
    ] = None
    service_account: Annotated[
        str | None,
        "The email address of the account that the environment runs as. You need it to create an environment, and "
        "it is fixed from then on.",
    ] = None
    size: Annotated[Size | None, "The environment's size."] = None
    workloads: Annotated[Workloads | None, "The number and size of Airflow's components."] = None
    network: Annotated[Network | None, "How the environment is connected to your network."] = None
    maintenance: Annotated[
        Maintenance | None,
        "When Google may update the environment. Each window must last at least 4 hours, and together they must "
        "give 12 hours a week.",
    ] = None
    resilience: Annotated[
        Literal["standard", "high"] | None, "With `high`, the environment runs in more than one zone."
    ] = None
    snapshots: Annotated[Snapshots | None, "Snapshots that Composer takes on a schedule."] = None
    lineage: Annotated[bool | None, "Whether Composer reports data lineage."] = None
    database_retention_days: Annotated[
        int | None,
        "How long Composer 3 keeps the history of runs. Give 30 to 730 days, or 0 to keep it for ever. Composer's "
        "own default is 60.",
    ] = None
    kms_key: Annotated[
        str | None, "The resource name of a customer-managed encryption key. It is fixed at creation."
    ] = None
    labels: Annotated[dict[str, str], "The environment's labels, as a map."] = {}

    @property
    def resource(self) -> str:
        return f"projects/{self.project}/locations/{self.location}/environments/{self.name}"


class Logging(Struct, frozen=True, kw_only=True):
    project: Annotated[str, "The Google Cloud project that receives the logs."]


class DeclaredPool(Struct, frozen=True, kw_only=True):
    slots: Annotated[
        int,
        "How many tasks can run at once. On Airflow 3, -1 means no limit. Airflow 2's REST API fails on such a "
        "pool, so give a large number there.",
    ]
    description: Annotated[str | None, "The text that Airflow's UI shows. If you give none, the present one stays."] = (
        None
    )
    include_deferred: Annotated[bool, "Whether deferred tasks take up slots."] = False


class StandIns(Struct, frozen=True, kw_only=True):
    connections: Annotated[dict[str, TextOrJson], "Stand-ins for connections, by id."] = {}
    variables: Annotated[dict[str, TextOrJson], "Stand-ins for Variables, by name."] = {}


class Retention(Struct, frozen=True, kw_only=True):
    releases: Annotated[int, "How many of the newest releases are kept."] = 20
    days: Annotated[int, "For how many days a release is kept."] = 30


class Generator(Struct, frozen=True, kw_only=True):
    """Paths are as typed. Exactly one of `parameters` and `variable` is set."""

    template: Annotated[str, "The path of a Jinja template. It can include and import the templates beside it."]
    to: Annotated[str, "The path of each generated file. It can use the parameters and `{{ environment }}`."]
    parameters: Annotated[
        str | None,
        "A JSON or YAML file, a folder of them, or a pattern such as `exports/*.yaml`. A file holds one set of "
        "parameters, or a list of sets. In a list, a lone `orders` stands for `{name: orders}`. Git must ignore all "
        "of these files or none.",
    ] = None
    variable: Annotated[
        str | None,
        "The name of a list under `variables`, instead of `parameters`. It may not come from a file that git ignores.",
    ] = None
    location: Location = Location("environments/base.yaml")


class Environment(Struct, frozen=True, kw_only=True):
    """Values keep their `${env:NAME}` references; only the code that must send one resolves it."""

    name: str
    root: Path
    owner: Annotated[
        str,
        f"This repository's [name in the bucket](../concepts/owners.md), which others may share. It has {OWNER_RULE}.",
    ]
    protected: Annotated[
        bool,
        "A [protected environment](../concepts/protected.md) asks before each change, and takes only a commit that "
        "descends from the live one.",
    ] = False
    image: Annotated[
        str | None,
        "A Composer 2 or 3 image, or an alias such as `composer-3-airflow-2`. The checks then apply Composer's rules.",
    ] = None
    airflow: Annotated[
        str | None,
        "A version of plain Airflow, such as `3.3.1`, instead of `image`. If you give neither, only the rules that "
        "need no version are checked.",
    ] = None
    # Once read, a folder is absolute.
    bucket: Annotated[
        str | None,
        "Where the files go, as `gs://NAME` or as a folder such as `./.composerkit/local/bucket`. If you leave it "
        "out, the bucket of the `composer` environment is looked up. If you give both, `pip_conf` still goes to "
        "Composer's own bucket.",
    ] = None
    composer: Annotated[
        Composer | None,
        "The Composer environment to deploy to. A key that you leave out of this block keeps its live value. You "
        "must give `bucket`, `composer` or both.",
    ] = None
    sources: Annotated[
        tuple[Source, ...],
        "A list that says [which files go where](../guides/set-up/sources.md) in the bucket. By default, `dags` "
        "goes to `dags`, and `plugins` goes to `plugins` if that folder exists.",
    ] = ()
    requirements: Annotated[
        Path | None,
        "The path of the [requirements file](../guides/set-up/environments.md#requirements) for Airflow. There is "
        "no default. Markers are evaluated for Linux and the image's Python, or 3.11 for plain Airflow. A local "
        "`-c` file limits the packages that you name, but not their dependencies.",
    ] = None
    image_packages: Annotated[
        Path | None,
        "The path of a [list of the image's packages](../guides/set-up/environments.md#requirements), as `env "
        "packages`, `pip list` or `pip freeze` prints it.",
    ] = None
    test_packages: Annotated[
        tuple[str, ...],
        "The packages that [your tests](../guides/develop/run-and-test.md#running-the-tests) need beside pytest, "
        "such as `pytest-mock>=3`. They are never deployed.",
    ] = ()
    pip_conf: Annotated[
        Path | None,
        "The path of a `pip.conf` that names a private package index. The checks, `up` and Composer's build use it.",
    ] = None
    overrides: Annotated[
        dict[str, dict[str, str]],
        "Airflow's configuration options, written as `core: {parallelism: 32}` or as `core-parallelism: 32`, in any "
        "letter case.",
    ] = {}
    env: Annotated[
        dict[str, str],
        "Environment variables for Airflow. Write `${env:NAME}` to [keep a secret out of the "
        "file](../guides/set-up/environments.md#secrets).",
    ] = {}
    env_file: Annotated[
        tuple[str, ...],
        "Dotenv files with more environment variables. `env` wins over them. An environment's list replaces that of "
        "`base.yaml`, so name both files to get both.",
    ] = ()
    variables: Annotated[dict[str, TextOrJson], "Airflow Variables, by name. A map or a list is stored as JSON."] = {}
    variables_file: Annotated[
        tuple[str, ...],
        "Files with more Variables, in YAML or in the JSON that `airflow variables export` writes. `variables` wins "
        "over them.",
    ] = ()
    pools: Annotated[
        dict[str, DeclaredPool],
        "Airflow's [pools](../guides/set-up/environments.md#pools-and-connections), by name. Each is a number of "
        "slots, or a map. You can declare `default_pool`, but it is never removed, and its description cannot "
        "change.",
    ] = {}
    # Each is a URI or JSON, as Airflow reads it from AIRFLOW_CONN_<ID>.
    connections: Annotated[
        dict[str, TextOrJson],
        "Airflow's [connections](../guides/set-up/environments.md#pools-and-connections), by id. Each is a URI, or "
        "a map with `conn_type`, `host`, `port`, `schema`, `login`, `password`, `extra` and `description`.",
    ] = {}
    stand_ins: Annotated[
        StandIns,
        "Values that [stand in for a secrets backend](../guides/develop/check.md#values-from-a-secrets-backend) in "
        "the deep check, `run`, `test` and `up`. They win over declared values, and are never deployed.",
    ] = field(default_factory=StandIns)
    generate: Annotated[
        tuple[Generator, ...], "A list of templates to [generate DAG files](../guides/develop/generate.md) from."
    ] = ()
    read_only: Annotated[
        tuple[str, ...],
        "Airflow options that no environment may set or remove, written as `section.option`, with `*` as a "
        "wildcard. This key goes only in `base.yaml`.",
    ] = ()
    silence: Annotated[
        tuple[str, ...],
        "The [findings to silence](../guides/develop/check.md#silencing-a-finding), each as `RULE` or `RULE:PATH`.",
    ] = ()
    airflow_url: Annotated[
        str | None, "The address of a self-hosted Airflow's web server, for the commands that use its REST API."
    ] = None
    logging: Annotated[
        Logging | None,
        "With this block, a self-hosted environment's [logs](../guides/operate/logs.md) go to Cloud Logging instead "
        "of the bucket.",
    ] = None
    retention: Annotated[
        Retention,
        "How long the bucket [keeps old releases](../concepts/releases.md#retention). A release is dropped once it "
        "is outside both limits.",
    ] = field(default_factory=Retention)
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
    def has_scratch_bucket(self) -> bool:
        """Whether the bucket lies in the project's own scratch folder, where `up` is what reads it."""
        return self.bucket is not None and Path(self.bucket).is_relative_to(self.root / OWN_FOLDER)

    @property
    def bucket_is_url(self) -> bool:
        """Whether other machines are taken to read it. That is what sets a `file://` folder apart from a plain one."""
        return "://" in (self.bucket or "")

    @property
    def bucket_folder(self) -> Path | None:
        return folder_of(self.bucket) if self.bucket else None

    @property
    def is_local(self) -> bool:
        """Whether nothing says that it runs elsewhere than on this machine."""
        return not (self.composer or self.airflow_url or self.bucket_is_url)

    @property
    def possible_sources(self) -> tuple[Source, ...]:
        """Without `sources`, a default folder is one as soon as it exists."""
        return self.sources if ("sources",) in self.origins else DEFAULT_SOURCES

    @property
    def destination(self) -> str:
        """Where a deploy goes, for people to read."""
        return self.bucket or (self.composer.resource if self.composer else "")

    def where(self, *keys: str) -> Location:
        """Where a key was written, such as `("overrides", "core", "parallelism")`, or else its nearest parent."""
        while keys and keys not in self.origins:
            keys = keys[:-1]
        return self.origins.get(keys, Location(f"environments/{self.name}.yaml"))
