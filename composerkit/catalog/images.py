"""From `image:` or `airflow:` to the versions that rules and installers need."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from msgspec import Struct

from composerkit.catalog.files import DATA, Version, read_data, version_of

AIRFLOW_PACKAGES = ("apache-airflow", "apache-airflow-core", "apache-airflow-task-sdk")
MONITORING_DAG_ID = "airflow_monitoring"  # every environment has it, and Composer's health metric depends on its runs
DEFAULT_PYTHON = "3.11"  # the one that every supported Airflow runs on

_IMAGE = re.compile(
    r"composer-(latest|3|2(?:\.\d+\.\d+(?:-preview\.\d+)?)?)-airflow-([23](?:\.\d+(?:\.\d+(-build\.\d+)?)?)?)", re.ASCII
)


class Image(Struct, frozen=True):
    id: str
    python: str
    released: str
    support_end: str


class Images(Struct, frozen=True):
    as_of: str
    default: str
    # Older images, all out of support, are not listed: by Airflow release, the first Composer 3 build that is.
    first_listed_builds: dict[str, int]
    last_ended_composer_2: str  # its later versions are listed only from 2.16.10
    images: list[Image]  # newest first


class Target(Struct, frozen=True, kw_only=True):
    composer: int | None  # the generation; None for plain Airflow
    airflow: tuple[int, int, int]
    python: str
    image: str | None = None  # as it was written, which may be an alias
    listed: Image | None = None  # the published image that it names, or the newest that the alias stands for

    @property
    def airflow_version(self) -> str:
        return ".".join(map(str, self.airflow))

    @property
    def release(self) -> Version:
        """Composer 2's own version or Composer 3's build number; empty where an alias or plain Airflow has none."""
        found = re.search(r"composer-(2\.\d+\.\d+)|-build\.(\d+)", self.listed.id if self.listed else self.image or "")
        return version_of(found[1] or found[2]) if found else ()

    def __str__(self) -> str:
        return f"Airflow {self.airflow_version}" + (f" on Composer {self.composer}" if self.composer else "")


@cache
def known_images() -> Images:
    return read_data("images.json", Images)


@cache
def target_of(image: str | None, airflow: str | None = None) -> Target | None:
    """None when neither is given, or when the one given is not a valid image id or release number."""
    if image:
        return _image_target(image)
    if airflow and re.fullmatch(r"[2-9]\.\d+\.\d+", airflow, re.ASCII):
        return Target(composer=None, airflow=_three_parts(version_of(airflow)), python=DEFAULT_PYTHON)
    return None


def _image_target(image: str) -> Target | None:
    if not (parts := _IMAGE.fullmatch(image)):
        return None
    if generation_of(image) != 3 and (parts[3] or parts[2].startswith("3")):
        return None

    images = known_images().images
    fitting = [found for found in images if image_matches(image, found.id)]
    listed = max(fitting, key=lambda found: airflow_of(found.id), default=None)
    return Target(
        composer=generation_of(image),
        airflow=airflow_of(listed.id if listed else image),
        python=(listed or images[0]).python,
        image=image,
        listed=listed,
    )


def _numbers(image: str) -> list[Version]:
    """Those of Composer, and those of Airflow with any build."""
    halves = image.replace("composer-latest", "composer-3").partition("-airflow-")
    return [tuple(map(int, re.findall(r"\d+", half))) for half in halves[::2]]


def generation_of(image: str) -> int:
    return _numbers(image)[0][0]


def airflow_of(image: str) -> tuple[int, int, int]:
    return _three_parts(_numbers(image)[1])


def image_matches(written: str, resolved: str) -> bool:
    """Whether an id or an alias stands for this image. Only as many parts count as were written."""
    return all(its[: len(ours)] == ours for ours, its in zip(_numbers(written), _numbers(resolved), strict=True))


def _three_parts(airflow: Version) -> tuple[int, int, int]:
    major, minor, patch, *_ = *airflow, 0, 0
    return major, minor, patch


def predates_list(target: Target) -> bool:
    """Whether an image is known to be out of support, and so not listed."""
    first_builds = known_images().first_listed_builds
    if target.composer == 2 and () < target.release <= version_of(known_images().last_ended_composer_2):
        return True
    if target.airflow_version in first_builds:
        return target.composer == 3 and () < target.release < (first_builds[target.airflow_version],)
    return target.airflow < max(map(version_of, first_builds))


def is_newer_than_list(target: Target) -> bool:
    listed = [known for image in known_images().images if (known := target_of(image.id))]
    line = [each for each in listed if each.composer == target.composer]
    if target.composer == 3:  # which numbers the builds of each Airflow release on their own
        line = [each for each in line if each.airflow == target.airflow]
    return all(target.release > each.release for each in line)


def package_name(name: str) -> str:
    """The one spelling that an index gives a package (PEP 503)."""
    return re.sub(r"[-_.]+", "-", name).lower()


def as_pins(packages: Iterable[Sequence[str]]) -> dict[str, str]:
    """Pairs of a name and a version, as an index knows them: with no `+composer`."""
    return {package_name(name): version.partition("+")[0] for name, version in packages}


def pin_lines(pins: Mapping[str, str]) -> list[str]:
    return [f"{name}=={version}" for name, version in pins.items()]


def pins_of(target: Target) -> dict[str, str] | None:
    """The image's preinstalled packages, or None without a list."""
    path = DATA / "packages" / f"{target.listed.id if target.listed else target.image}.txt"
    if not path.exists():
        return None
    lines = path.read_text(encoding="utf-8").splitlines()
    return as_pins(line.split("==") for line in lines if not line.startswith("#"))


def ever_preinstalled() -> set[str]:
    """The packages of all the images that have a list, which is the best guess for one that has none."""
    targets = (target_of(path.stem) for path in (DATA / "packages").iterdir())
    return {name for target in targets if target for name in pins_of(target) or ()}


def sibling_with_pins(target: Target) -> Target | None:
    """Another image of the same Airflow release whose packages are listed, of the same generation if there is one."""
    others = (target_of(path.stem) for path in sorted((DATA / "packages").iterdir()))
    siblings = [other for other in others if other and other.airflow == target.airflow]
    return max(siblings, key=lambda other: other.composer == target.composer, default=None)
