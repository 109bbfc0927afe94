"""A folder with environments/, and the environments defined there."""

import re
from collections.abc import Collection
from os.path import splitext
from pathlib import Path
from typing import Self

from composerkit.core.data.settings import Keys
from composerkit.core.errors import WrongUsage, refuse_errors
from composerkit.core.findings import Finding, Location, did_you_mean, in_order
from composerkit.definitions.keys import keys_of
from composerkit.definitions.model import Environment
from composerkit.definitions.reading.build import build
from composerkit.definitions.reading.layers import combine
from composerkit.definitions.reading.nodes import FindingLog, Node, read_text, relative_name
from composerkit.definitions.reading.yaml_file import only_blocks, parse_yaml

FOLDER = "environments"
BASE = "base"

_VITAL = ("owner", "bucket", "composer", "protected")
_BUCKET_KEYS = (*_VITAL, "retention", "logging", "airflow_url")


def defined_by(file_name: str) -> str | None:
    """The environment that a file in the folder defines, or `base`."""
    stem, suffix = splitext(file_name)
    if suffix.lower() not in (".yaml", ".yml") or stem.startswith((".", "_")):
        return None
    return BASE if stem.lower() == BASE else stem


class Project:
    def __init__(self, root: Path, *, is_copy: bool = False) -> None:
        """A copy, as of an earlier commit, leaves references to the `.env` of the project that it was made from."""
        self.root, self._is_copy = root, is_copy

    @classmethod
    def find(cls, folder: Path) -> Self:
        """The nearest project at or above the folder. One with a base.yaml wins: other tools use that name too."""
        folder = folder.resolve()
        found = [project for project in map(cls, (folder, *folder.parents)) if project.files()]
        if not found:
            raise WrongUsage(
                f"no {FOLDER}/ folder with definitions in {folder} or above it. "
                "Run `composerkit init` to make one, or name the project with -C."
            )
        nearest, with_base = found[0], next((project for project in found if BASE in project.files()), found[0])
        return nearest if nearest is with_base or nearest.names_an_owner() else with_base

    @property
    def names(self) -> list[str]:
        return sorted(self.files().keys() - {BASE})

    def files(self) -> dict[str, list[Path]]:
        """By environment name, `base` included. More than one file for a name is an error when it is read."""
        found: dict[str, list[Path]] = {}
        try:
            paths = sorted((self.root / FOLDER).iterdir())
        except OSError:
            return found
        for path in paths:
            if name := defined_by(path.name):
                found.setdefault(name, []).append(path)
        return found

    def names_an_owner(self) -> bool:
        """Other tools have a folder of the same name. A slip must not hide a project, so then the text decides."""

        def names_one(path: Path) -> bool:
            if top := self._parse([path], FindingLog(), salvage=False):
                return "owner" in top.entries
            return path.is_file() and re.search(rb"\bowner\W*:", path.read_bytes().replace(b"\0", b"")) is not None

        return any(names_one(path) for paths in self.files().values() for path in paths)

    def read(self, name: str) -> tuple[Environment | None, list[Finding]]:
        """As much of the environment as is sound, with all findings. None if a file cannot be parsed."""
        report = FindingLog()
        return self._read(name, report), in_order(report.findings)

    def readable(self, *, but: Collection[str] = ()) -> list[Environment]:
        """By name, as much of each environment as is sound."""
        return [env for name in self.names if name not in but and (env := self.read(name)[0])]

    def load(self, name: str) -> Environment:
        env, findings = self.read(name)
        refuse_errors(findings)
        assert env is not None
        return env

    def load_bucket(self, name: str) -> Environment:
        """For emergencies: refuses only errors that put the bucket, the owner or the guards in doubt."""
        report = FindingLog()
        env = self._read(name, report)
        if env is None:
            salvaged = FindingLog()
            if env := self._read(name, salvaged, salvage=True):
                report = salvaged
        refuse_errors(finding for keys, finding in report.entries if _concerns_bucket(keys))
        assert env is not None
        return env

    def inputs(self, name: str) -> set[Path]:
        """Every file that the definition and its requirements read or miss, also while they have errors."""
        from composerkit.definitions.requirements.reader import read_requirements  # `pull` has no use for it

        report = FindingLog()
        env = self._read(name, report) if name in self.names else None
        return report.files | (read_requirements(env).files if env else set())

    def shared(self) -> Environment | None:
        """What is sound of base.yaml by itself."""
        files, report = self.files(), FindingLog()
        base = self._parse(files[BASE], report, salvage=False) if BASE in files else None
        if base is None:
            return None
        return build(BASE, self.root, *combine(base, Node({}, base.location), self.root, report), report, self._is_copy)

    def _read(self, name: str, report: FindingLog, *, salvage: bool = False) -> Environment | None:
        files = self.files()
        if name == BASE or name not in files:
            names = self.names
            choices = f"The environments are {', '.join(names)}." if names else "Add one with `composerkit env new`."
            stem = Path(name).stem.lower()
            meant = max((known for known in names if stem.startswith(known)), key=len, default=stem)
            hint = did_you_mean(stem, names) or did_you_mean(meant, names)
            raise WrongUsage(f"there is no environment `{name}`.{hint} {choices}")
        base = self._parse(files[BASE], report, salvage) if BASE in files else Node({}, Location(FOLDER))
        own = self._parse(files[name], report, salvage)
        if base is None or own is None:
            return None
        return build(name, self.root, *combine(base, own, self.root, report), report, self._is_copy)

    def _parse(self, paths: list[Path], report: FindingLog, salvage: bool) -> Node | None:
        file = relative_name(paths[0], self.root)
        if len(paths) > 1:
            message = f"{paths[1].name} defines the same environment. Keep one of the two files."
            report.error((), "duplicate-environment", message, Location(file))
            return None
        text = read_text(paths[0], file, (), Location(file), report)
        if salvage and text is not None and parse_yaml(text, file, FindingLog()) is None:
            text = only_blocks(text, _BUCKET_KEYS, _VITAL)
        return None if text is None else parse_yaml(text, file, report)


def _concerns_bucket(keys: Keys) -> bool:
    if not keys:
        return True
    if keys[0] not in keys_of(Environment):
        return bool(did_you_mean(keys[0], _VITAL))  # a misspelt `bucket` must not fall back to base.yaml's
    if keys[0] == "composer" and len(keys) > 1:
        return bool(did_you_mean(keys[1], ("project", "location", "name", "managed")))
    return keys[0] in _BUCKET_KEYS
