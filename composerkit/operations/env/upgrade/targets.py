"""The targets of an upgrade: what `--to` means, which can be reached and how, and naming one in the definition."""

import codecs
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from composerkit.catalog import Target, target_of
from composerkit.catalog.files import Version, version_of
from composerkit.catalog.images import image_matches, known_images
from composerkit.catalog.options import described_versions
from composerkit.core.data.files import write_atomically
from composerkit.core.data.settings import Keys
from composerkit.core.errors import Refusal, WrongUsage
from composerkit.core.wording import some
from composerkit.definitions import Environment
from composerkit.platforms import kind_of
from composerkit.scaffold.editing import edited

# `manual`: its own machines or another tool must do it. `none`: it already runs the target.
Route = Literal["in_place", "side_by_side", "local", "rollback", "manual", "none"]

_VERSION = r"\d+(\.\d+(\.\d+(-build\.\d+)?)?)?"
_OLDEST_TO_MIGRATE_TO_3 = (2, 7)
# Composer loads into Airflow 3 only the snapshots of this release, and only from that one on.
_SNAPSHOTS_FROM, _SNAPSHOTS_INTO = (2, 11, 1), (3, 2, 2)


class Candidate(Struct, frozen=True):
    to: str
    route: Route


class Detour(Struct, frozen=True):
    by_way_of: str  # a release of Airflow 2
    why: str


class Targets(Struct, frozen=True):
    environment: str
    current: str
    targets: list[Candidate]
    unfinished: str | None = None  # a reminder of an upgrade that has not ended


class Requested(Struct, frozen=True):
    """What `--to` says: an image id, an alias, or as much of an Airflow version as was written."""

    text: str
    image: Target | None  # None for a version
    airflow: Version
    build: Version

    @classmethod
    def parse(cls, text: str) -> Self:
        text = text.strip().lower()
        image = None if re.fullmatch(_VERSION, text, re.ASCII) else target_named(text)
        version, _, build = text.rpartition("-airflow-")[2].partition("-build.")
        return cls(text, image, version_of(version), version_of(build) if build else ())

    def newest_of(self, targets: Iterable[Target], current: Target) -> Target | None:
        """The newest that it stands for. A bare version keeps to the current generation where it can."""
        if self.image:
            alias = self.text
        elif current.composer:
            generation = 3 if self.build or self.airflow >= (3,) else current.composer
            alias = f"composer-{generation}-airflow-{self.text}"
        else:
            plain = (to for to in targets if not (to.image or self.build))
            return max((to for to in plain if to.airflow[: len(self.airflow)] == self.airflow), key=_rank, default=None)
        return max((to for to in targets if to.image and image_matches(alias, to.image)), key=_rank, default=None)

    def in_full(self, current: Target) -> Target | None:
        """The target, if a whole image id or release number was written. It may be newer than our list."""
        if self.image:
            return without_alias(self.image) if self.image.release else None
        return None if current.composer else target_of(None, self.text)

    def not_offered(self, current: Target, by: str, candidates: Collection[Candidate]) -> Refusal:
        choices = f"Choose from {some([one.to for one in candidates], 8)}." if candidates else "There is nothing newer."
        if self._is_older_than(current):
            return Refusal(
                f"`{self.text}` is older than the current {name_of(current)}, so it is not an upgrade. {choices}"
            )
        return Refusal(f"{by} no `{self.text}`. {choices}")

    def _is_older_than(self, current: Target) -> bool:
        """Only as many parts count as were written."""
        if self.image and self.image.release and current.composer:
            return goes_back(current, self.image)
        if self.build and current.composer == 3 and self.airflow == current.airflow:
            return self.build < current.release
        return self.airflow < current.airflow[: len(self.airflow)]


def target_named(name: str) -> Target:
    """From an image id or a release number."""
    if (target := target_of(name) or target_of(None, name)) is None:
        raise WrongUsage(f"`{name}` is neither an image of Composer 2 or 3 nor a release of Airflow such as 3.3.1.")
    return target


def images_named(ids: Iterable[str]) -> list[Target]:
    """Less those of Composer 1, which the service still lists."""
    return [target for image in ids if (target := target_of(image))]


def name_of(target: Target) -> str:
    return target.image or target.airflow_version


def without_alias(target: Target) -> Target:
    """The newest image that an alias stands for, where that is known."""
    return replace(target, image=target.listed.id) if target.listed else target


def catalogued(current: Target) -> list[Target]:
    """What there is to choose from where no service can be asked."""
    if current.composer:
        return images_named(image.id for image in known_images().images)
    return [target_named(version) for version in described_versions()]


def _rank(target: Target) -> tuple[Version, Version]:
    return target.airflow, target.release


def goes_back(current: Target, to: Target) -> bool:
    assert current.composer
    assert to.composer
    same_generation = to.composer == current.composer
    # Composer 2's own version only goes up. Composer 3 counts builds anew for each Airflow release.
    older_build = to.release < current.release and (to.composer == 2 or to.airflow == current.airflow)
    return to.composer < current.composer or to.airflow < current.airflow or (same_generation and older_build)


def composer_obstacle(current: Target, to: Target) -> str | None:
    if goes_back(current, to):
        return (
            f"Composer cannot go back from {current.image} to {to.image}, and a snapshot does not change the image. "
            "Create a new environment on the old image, and load a snapshot from before the upgrade into that."
        )
    if to.airflow[0] > current.airflow[0] and to.airflow < _SNAPSHOTS_INTO:
        return f"{to} does not load snapshots of Airflow 2. Choose Airflow 3.2.2 or later."
    return None


def composer_detour(current: Target, to: Target) -> Detour | None:
    why = f"Airflow 3 loads only snapshots of Airflow 2.11.1, and this is {current}. Upgrade to 2.11.1 first."
    return Detour("2.11.1", why) if to.airflow[0] > current.airflow[0] and current.airflow < _SNAPSHOTS_FROM else None


def composer_route(current: Target, to: Target) -> Route:
    return "in_place" if (current.composer, current.airflow[0]) == (to.composer, to.airflow[0]) else "side_by_side"


def migration_obstacle(current: Target, to: Target) -> str | None:
    """For a database that `airflow db migrate` upgrades."""
    if to.airflow < current.airflow:
        return f"Airflow's database is not migrated back from {current.airflow_version} to {to.airflow_version}."
    return None


def migration_detour(current: Target, to: Target) -> Detour | None:
    why = f"Airflow 3 migrates only databases of 2.7 or later, and this is {current}. Upgrade to 2.11 first."
    return Detour("2.11", why) if to.airflow >= (3,) and current.airflow < _OLDEST_TO_MIGRATE_TO_3 else None


def composer_candidates(current: Target, offered: Iterable[Target], rollbacks: Iterable[Target]) -> list[Candidate]:
    found: list[tuple[Target, Route]] = [
        (to, composer_route(current, to))
        for to in offered
        if to != current and not (composer_obstacle(current, to) or composer_detour(current, to))
    ]
    forward = [to for to, _ in found]
    found += [(to, "rollback") for to in rollbacks if to not in forward]
    return [Candidate(name_of(to), route) for to, route in sorted(found, key=lambda one: _rank(one[0]), reverse=True)]


def catalogued_candidates(current: Target, route: Route) -> list[Candidate]:
    """The newest image of each Airflow release and generation."""
    newest = {}
    for to in sorted(catalogued(current), key=_rank):
        is_newer = (to.composer, _rank(to)) > (current.composer, _rank(current))
        if is_newer and not (migration_obstacle(current, to) or migration_detour(current, to)):
            newest[to.airflow, to.composer] = Candidate(name_of(to), route)
    return list(reversed(newest.values()))


def running(env: Environment, target: Target) -> Environment:
    """The definition as it would be on that image or release."""
    then = replace(env, image=target.image, airflow=None if target.image else target.airflow_version)
    is_same = env.target is not None and name_of(env.target) == name_of(target)
    return then if is_same else replace(then, image_packages=None)  # which describes the present image


def asks_for(env: Environment, target: Target) -> bool:
    """On Composer an alias is met by whichever image it runs; here it stands for the newest."""
    if env.image and not kind_of(env).pulls_releases:
        return image_matches(env.image, name_of(target))
    return env.target is not None and name_of(without_alias(env.target)) == name_of(target)


def write_target(env: Environment, target: Target) -> str | None:
    """Gives the file, or None if the definition asks for that already. base.yaml stays: others inherit from it."""
    if asks_for(env, target):
        return None
    key, other = ("image", "airflow") if target.image else ("airflow", "image")
    return change_definition(env, {(key,): name_of(target), (other,): None})


def change_definition(env: Environment, changes: Mapping[Keys, object]) -> str:
    """The file is replaced whole, so a link to another environment's file leaves that one as it is."""
    path = env.root / env.where().file
    saved = path.read_bytes()
    text = edited(path.read_text(encoding="utf-8-sig"), changes)
    encoding = "utf-8-sig" if saved.startswith(codecs.BOM_UTF8) else "utf-8"
    newline = "\r\n" if b"\r\n" in saved else "\n"
    write_atomically(path, text.replace("\n", newline).encode(encoding), mode=path.stat().st_mode)
    return env.where().file
