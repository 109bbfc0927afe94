"""Whether the requirements install on top of the image. Needs a package index, and takes seconds."""

import os
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from composerkit.airflow.venvs.uv import Pin
from composerkit.catalog.images import AIRFLOW_PACKAGES, DEFAULT_PYTHON, as_pins, package_name, pin_lines
from composerkit.checks.definitions.resolver import Resolver, Unavailable, Unsatisfiable
from composerkit.checks.definitions.silence import silenced
from composerkit.core.data.cache import keep, recall
from composerkit.core.findings import Finding, Location, error, has_errors, in_order, warning
from composerkit.core.wording import some
from composerkit.definitions import Environment
from composerkit.definitions.reading.nodes import relative_name
from composerkit.definitions.requirements.image import how_to_get_the_list, image_list
from composerkit.definitions.requirements.paths import on_this_machine, shipped_from
from composerkit.definitions.requirements.reader import Requirements, read_requirements


def check_packages(
    env: Environment, preinstalled: Mapping[str, str] | None = None, *, keeps: bool = False
) -> list[Finding]:
    """`preinstalled` (name to version) stands in for the image's published list.

    With `keeps`, an answer without errors stands for the day.
    """
    requirements = read_requirements(env)
    if env.requirements is None or not requirements.lines or has_errors(requirements.findings):
        return []
    requirements = replace(requirements, lines=on_this_machine(requirements.lines, shipped_from(env)))
    file = Location(relative_name(env.requirements, env.root))
    question = _question(env, requirements, file) if keeps else None
    if question and (answer := recall(question)) is not None:
        return in_order(silenced(env, answer))
    try:
        findings = list(_findings(env, requirements, preinstalled, file))
        if question and not has_errors(findings):
            keep(question, findings)
    except Unavailable as problem:
        findings = [warning("unchecked-packages", f"The requirements were not resolved: {problem}", file)]
    return in_order(silenced(env, findings))


def _question(env: Environment, requirements: Requirements, file: Location) -> str | None:
    """All that the answer depends on but the index. None if a line may name something on this machine."""
    if any(re.search(r"/|^[.-][.ef]?( |$)", re.sub(r"https?://\S+", "", line)) for line in requirements.lines):
        return None
    indexes = sorted(item for item in os.environ.items() if item[0].startswith(("UV_", "PIP_")))
    target = env.name, env.image, env.target, env.follows_composer, image_list(env)
    asked = requirements.lines, requirements.kept, file, env.pip_conf and env.pip_conf.read_bytes(), indexes
    return repr((datetime.now(UTC).date(), target, asked))


def _findings(
    env: Environment, requirements: Requirements, preinstalled: Mapping[str, str] | None, file: Location
) -> Iterator[Finding]:
    target = env.target
    resolver = Resolver(target.python if target else DEFAULT_PYTHON, env.root, env.pip_conf)
    check, image = _Check(resolver, requirements, file), image_list(env)
    if preinstalled is not None:
        yield from check.on_image(as_pins(preinstalled.items()))
    elif not env.follows_composer:
        yield from check.beside([f"apache-airflow=={target.airflow_version}"] if target else [])
    elif image.borrowed_from:
        message = f"There is no package list for {env.image}, so the requirements were tried on {image.borrowed_from}."
        yield warning("unchecked-packages", f"{message} {how_to_get_the_list(env)}", file)
        yield from (replace(finding, severity="warning") for finding in check.on_image(image.pins))
    elif image.pins:
        yield from check.on_image(image.pins)
    elif env.image:
        raise Unavailable(f"there is no package list for {env.image}. {how_to_get_the_list(env)}")
    else:
        raise Unavailable("the definition names no `image`. A conflict will show only when Composer builds them.")


class _Check:
    """Models Composer's build: `pip install -r` on top of the image, then `pip check`.

    A line that is found at fault is set aside, so that one run shows every conflict.
    """

    def __init__(self, resolver: Resolver, requirements: Requirements, file: Location) -> None:
        self._resolver, self._requirements, self._file = resolver, requirements, file
        self._errors: dict[str, Finding] = {}  # by the package whose line is at fault; "" if it is not known

    def beside(self, others: list[str]) -> Iterator[Finding]:
        self._pick(others, {})
        yield from self._errors.values()

    def on_image(self, image: Mapping[str, str]) -> Iterator[Finding]:
        wanted = self._requirements.packages
        if all(name in image and _is_met(rest, image[name]) for name, rest in wanted.items()):
            return
        warnings: list[Finding] = []
        while picked := self._pick([], image):
            sound = {name: rest for name, rest in wanted.items() if name not in self._errors}
            changes, known = _Changes(self._resolver, image, picked, sound), len(self._errors)
            airflow = next((name for name in AIRFLOW_PACKAGES if name in changes.replaced), None)
            if airflow is None:
                self._ask_the_image(changes)
                warnings = list(self._harmless(changes))
                break
            self._pick(pin_lines({name: image[name] for name in AIRFLOW_PACKAGES if name in image}), image)
            if len(self._errors) == known:  # the lines can keep Airflow, but pip will not choose so
                self._blame(changes, airflow, "")
            if len(self._errors) == known:
                break
        yield from (*self._errors.values(), *warnings)

    def _pick(self, others: list[str], image: Mapping[str, str]) -> dict[str, Pin]:
        """The versions for the lines that are not at fault. Empty if there are none, or no line can be blamed."""
        while "" not in self._errors:
            lines = [line for line in self._requirements.lines if _package_in(line) not in self._errors]
            try:
                return self._resolver.resolve([*lines, *others], prefer=image)
            except Unsatisfiable as problem:
                names = (name for name in self._requirements.packages if name not in self._errors)
                name = next(filter(problem.names, names), "")
                what = self._spelt(name) if name else "The requirements"
                self._fail(name, f"{what} cannot be installed: {problem} Correct or loosen the pin.")
        return {}

    def _ask_the_image(self, changes: "_Changes") -> None:
        """Whether a package of the image objects to one that was replaced."""
        versions, doubted = {**changes.image, **changes.changed}, list(changes.replaced)
        while doubted:
            held = {name: version for name, version in versions.items() if name not in doubted}
            try:
                self._resolver.resolve(pin_lines(versions), hold=held)
                return
            except Unsatisfiable as problem:
                if name := problem.needed(doubted):
                    self._blame(changes, name, f", but {problem}")
                    doubted.remove(name)
                    doubted = [name for name in doubted if not changes.causes(name).keys() <= self._errors.keys()]
                elif name := problem.needed(held):
                    del versions[name]  # no index has it, so it has no say
                else:
                    raise Unavailable(str(problem)) from None

    def _blame(self, changes: "_Changes", name: str, objection: str) -> None:
        was = changes.image[name]
        for cause, through in changes.causes(name).items():
            line = f"{cause}{self._requirements.packages.get(cause, '')}"
            try:
                picked = self._resolver.resolve([line, f"{name}=={was}"], prefer=changes.image)
                kept = through or cause
                pin = f"{kept}=={picked[kept].version}" if kept in picked else f"{name}=={was}"
                advice = f"Pin {pin}, which keeps it."
            except Unsatisfiable:
                advice = f"Choose a version that fits {name} {was}, or upgrade the image."
            via = f" for {through} {changes.changed[through]}" if through else ""
            moved = f"would replace the image's {name} {was} with {changes.changed[name]}{via}"
            self._fail(cause, f"{self._spelt(cause)} {moved}{objection or '.'} {advice}")

    def _harmless(self, changes: "_Changes") -> Iterator[Finding]:
        moves: dict[str, list[str]] = {}
        for name in changes.replaced:
            for cause in changes.causes(name).keys() - self._errors.keys():
                moves.setdefault(cause, []).append(f"{name} {changes.image[name]} with {changes.changed[name]}")
        for cause, moved in moves.items():
            message = (
                f"{self._spelt(cause)} replaces the image's {some(moved)}. No conflict shows, but Google's Airflow has "
                "pins of its own that cannot be seen from here. Prefer the image's version."
            )
            yield warning("replaced-package", message, self._place(cause))

    def _fail(self, cause: str, message: str) -> None:
        key = cause if cause in self._requirements.packages else ""
        self._errors.setdefault(key, error("package-conflict", message, self._place(cause)))

    def _place(self, name: str) -> Location:
        return self._requirements.locations.get(name, self._file)

    def _spelt(self, name: str) -> str:
        return f"`{name}{self._requirements.packages.get(name, '')}`"


class _Changes:
    """What the requirements add to an image or replace in it, and which of their lines cause each change."""

    def __init__(
        self, resolver: Resolver, image: Mapping[str, str], picked: Mapping[str, Pin], wanted: Mapping[str, str]
    ) -> None:
        self._resolver, self._picked, self._wanted = resolver, picked, wanted
        self._demanders: dict[str, list[str]] = {}
        self.image = image
        self.changed = {name: pin.version for name, pin in picked.items() if image.get(name) != pin.version}
        self.replaced = sorted(self.changed.keys() & image.keys())

    def causes(self, name: str) -> dict[str, str | None]:
        """The required packages, each with the one between it and `name` that refuses the image's version, if any."""
        causes, trail = {}, dict[str, str | None]({name: None})
        for package in (queue := [name]):
            if self._is_asked_for(package):
                causes[package] = trail[package] if trail[package] != package else None
                continue
            for parent in self._demanded_by(package):
                if parent not in trail:
                    trail[parent] = trail[package] or parent
                    queue.append(parent)
        return causes or {name: None}

    def _is_asked_for(self, name: str) -> bool:
        return name in self._wanted and not (name in self.image and _is_met(self._wanted[name], self.image[name]))

    def _demanded_by(self, name: str) -> list[str]:
        """Many packages may need one, and only some of them a version that the image does not have."""
        if name not in self._demanders:
            parents = [parent for parent in self._picked[name].needed_by if parent in self._picked]
            parents = [parent for parent in parents if parent in self.changed or self._is_asked_for(parent)] or parents
            if len(parents) > 1 and name in self.image:
                parents = [parent for parent in parents if self._refuses(parent, name)] or parents
            self._demanders[name] = parents
        return self._demanders[name]

    def _refuses(self, parent: str, name: str) -> bool:
        held = {other: pin.version for other, pin in self._picked.items() if other != name}
        try:
            self._resolver.resolve([parent, f"{name}=={self.image[name]}"], hold=held)
        except Unsatisfiable:
            return True
        return False


def _is_met(rest: str, version: str) -> bool:
    return not rest.startswith("[") and SpecifierSet(rest).contains(version, prereleases=True)


def _package_in(line: str) -> str | None:
    found = re.match(r"\w[\w.-]*", line)
    return package_name(found[0]) if found else None
