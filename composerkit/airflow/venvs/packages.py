"""Which packages an Airflow environment gets.

On Composer every preinstalled package can be imported, but a whole image is several gigabytes. So a project that uses
only Airflow and its own requirements gets those, and any other gets the image less a few giants that it never mentions.
"""

import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date, timedelta
from difflib import get_close_matches
from itertools import combinations

from msgspec import Struct

from composerkit.catalog.files import version_of

# What composerkit's DAG bundle and log reader import inside Airflow's environment. There they open only
# folders, so the bounds are lower than in pyproject.toml and leave a project's own pins alone.
TOOLKIT = ("filelock>=3.13", "fsspec>=2023.10", "google-crc32c>=1.5", "msgspec>=0.19", "zstandard>=0.23")
TOOLKIT_PYTHON = "3.11"
OLDEST_AIRFLOW = (2, 6, 2)  # the first Airflow to run on that Python
CELERY_EXTRAS = ("celery", "postgres", "redis")
# The providers that Composer preinstalls, for an image whose own list is not known.
IMAGE_EXTRAS = ("cncf.kubernetes", "dbt.cloud", "google", "hashicorp", "http", "postgres", "sendgrid", "ssh")

# A word in the project's files, and the image's packages that only this word brings in.
ON_MENTION = {
    r"tensorflow|keras|h5py": ("tensorflow", "keras", "h5py", "libclang", "ml-dtypes"),
    r"ray": ("ray", "py-spy"),
    r"litellm|tiktoken|tokenizers|huggingface_hub": ("tokenizers", "hf-xet", "huggingface-hub"),
}
# These have to be compiled. PyMySQL, which the images also have, stands in for the first.
NO_WHEEL = ("mysqlclient", "dbt-core-experimental-parser")

PROVIDER = "apache-airflow-providers-"
_WITH_AIRFLOW = """
    airflow attr attrs certifi click croniter cryptography dateutil dill httpx jinja2 jsonschema jwt markupsafe
    packaging pendulum psutil requests rich six slugify sqlalchemy sqlparse tabulate tenacity typing_extensions urllib3
    yaml
"""
# Modules whose names cannot be told from their packages'.
_MODULES = {
    "beautifulsoup4": "bs4",
    "dnspython": "dns",
    "gitpython": "git",
    "google-api-python-client": "googleapiclient apiclient",
    "google-cloud-aiplatform": "vertexai vertex_ray agentplatform",
    "grpcio": "grpc grpc_gcp grpc_status grpc_tools",
    "mysqlclient": "mysqldb",
    "opencv-python": "cv2",
    "pillow": "pil",
    "pymongo": "bson gridfs",
    "scikit-learn": "sklearn",
    "setuptools": "pkg_resources",
    "universal-pathlib": "upath",
    "apache-airflow-client": "airflow_client",
    "apache-airflow-ctl": "airflowctl",
    "cattrs": "cattr",
    "orchestration-pipelines": "orchestration_pipelines_lib orchestration_pipelines_models",
}
_IMPORT = re.compile(r"(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+([\w., \t]+))", re.MULTILINE)
_CORE_MODULES = (
    "base bash branch datetime date_time dummy email empty external_task filesystem latest_only python time_ trigger"
)
_OLD_NAME = re.compile(r"airflow\.(?:operators|hooks|sensors)\.(\w+)")  # Airflow 2 forwards these to providers
_NEEDS_A_PROVIDER = re.compile(
    r"airflow\.(?:contrib|kubernetes)|conn_id|task\.kubernetes|[vV]irtualenv|import_module|__import__"
)

# For 2.11.1 the day is a later one: it requires a provider that came out after it.
_RELEASE_DAYS = """
    2.6.2 2023-06-17   2.6.3 2023-07-10   2.7.0 2023-08-18   2.7.1 2023-09-07   2.7.2 2023-10-12   2.7.3 2023-11-06
    2.8.0 2023-12-18   2.8.1 2024-01-19   2.8.2 2024-02-26   2.8.3 2024-03-11   2.8.4 2024-03-25   2.9.0 2024-04-08
    2.9.1 2024-05-06   2.9.2 2024-06-10   2.9.3 2024-07-16   2.10.0 2024-08-15  2.10.1 2024-09-06  2.10.2 2024-09-20
    2.10.3 2024-11-05  2.10.4 2024-12-16  2.10.5 2025-02-10  2.11.0 2025-05-20  2.11.1 2026-02-22  2.11.2 2026-03-14
    3.0.0 2025-04-22   3.0.1 2025-05-12   3.0.2 2025-06-10   3.0.3 2025-07-14   3.0.4 2025-08-08   3.0.5 2025-08-20
    3.0.6 2025-08-29   3.1.0 2025-09-25   3.1.1 2025-10-27   3.1.2 2025-11-05   3.1.3 2025-11-14   3.1.4 2025-12-10
    3.1.5 2025-12-12   3.1.6 2026-01-13   3.1.7 2026-02-04   3.1.8 2026-03-11   3.2.0 2026-04-07   3.2.1 2026-04-22
    3.2.2 2026-05-29   3.3.0 2026-07-06   3.3.1 2026-08-12   3.3.2 2026-09-17   3.4.1 2026-12-11
"""


class Recipe(Struct, frozen=True, kw_only=True):
    """All that decides an environment's content, and so its name in the cache."""

    airflow: str
    python: str  # major.minor
    extras: tuple[str, ...] = ()
    pins: dict[str, str] = {}  # the image's versions, which stay wherever the requirements allow
    preinstalled: tuple[str, ...] = ()  # the pinned packages to install though nothing requires them
    requirements: tuple[str, ...] = ()
    local: dict[str, str] = {}  # the digests of the archives and folders that they name

    @property
    def fits_toolkit(self) -> bool:
        """Whether composerkit can be imported there. An older Python still serves to import DAGs."""
        return version_of(self.python) >= version_of(TOOLKIT_PYTHON)


def cut_off(airflow: str) -> date | None:
    """Later releases of Airflow's dependencies break it sooner or later; those of its own time do not."""
    words = _RELEASE_DAYS.split()
    day = dict(zip(words[::2], words[1::2], strict=True)).get(airflow)
    return date.fromisoformat(day) + timedelta(days=1) if day else None


def why_image(
    texts: Iterable[str], own_modules: Collection[str], required: Collection[str], image: Collection[str]
) -> str | None:
    """A sentence on what the code may use of the `image`'s packages. A slip is none of them, and no reason."""
    known = {*sys.stdlib_module_names, *_WITH_AIRFLOW.split(), *own_modules}
    known |= {name.replace("-", "_") for name in required}
    modules, core = _modules_of(image), tuple(_CORE_MODULES.split())
    # Google's provider uses others that it does not require.
    at_hand = tuple(_providers_in(required) - {".google."} | {".standard.", ".common.compat."})
    theirs = _providers_in(image)
    for text in texts:
        if found := _NEEDS_A_PROVIDER.search(text):
            return f"The code mentions `{found[0]}`, which may need a provider."
        for found in _OLD_NAME.finditer(text):
            if not (found[1].startswith(core) or get_close_matches(found[1], core, cutoff=0.75)):
                return f"The code uses `{found[0]}`, which may be in a provider."
        for rest in re.findall(r"airflow\.providers([\w.]*)", text):
            path = f"{rest.rstrip('.')}."
            if not path.startswith(at_hand) and any(path.startswith(one) or one.startswith(path) for one in theirs):
                return f"The code uses `airflow.providers{rest}`."
        for name in imported_packages(text):
            if name not in known and name.lower() in modules:
                return f"The code imports `{name}`, which the image has and the requirements lack."
    return None


def imported_packages(text: str) -> Iterator[str]:
    """The first name of each absolute import, also in text that does not parse."""
    for package, listed in _IMPORT.findall(text):
        yield from [package] if package else re.findall(r"(?:^|,)\s*(\w+)", listed)


def _providers_in(packages: Iterable[str]) -> set[str]:
    return {f".{name.removeprefix(PROVIDER).replace('-', '.')}." for name in packages if name.startswith(PROVIDER)}


def _modules_of(packages: Iterable[str]) -> set[str]:
    """In lower case, and more than there are: any run of a name's words, as in python-dateutil or google-re2."""
    found = set()
    for package in packages:
        found.update(_MODULES.get(package, "").split())
        words = [] if package.startswith(PROVIDER) else package.split("-")
        for start, end in combinations(range(len(words) + 1), 2):
            for name in ("_".join(words[start:end]), "".join(words[start:end])):
                found |= {name, name.removeprefix("py")}
    return found


def image_packages(pins: Mapping[str, str], texts: Collection[str]) -> tuple[str, ...]:
    left_out = {
        name
        for words, names in ON_MENTION.items()
        if not any(re.search(rf"\b(?:{words})\b", text) for text in texts)
        for name in names
    }
    return tuple(sorted(set(pins) - left_out - set(NO_WHEEL)))
