"""Requirements, read as pip reads them and then held to what Composer accepts."""

import re
from codecs import BOM_UTF8
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from composerkit.catalog import Target
from composerkit.catalog.images import DEFAULT_PYTHON, package_name
from composerkit.core.findings import Finding, Location, did_you_mean
from composerkit.core.redacting import without_credentials
from composerkit.definitions.model import Environment
from composerkit.definitions.reading.nodes import FindingLog, read_bytes, relative_name
from composerkit.definitions.requirements.lines import ARCHIVES, RequirementLine, decode, follow_includes, logical_lines
from composerkit.definitions.requirements.paths import worker_findings
from composerkit.definitions.secrets import has_url_credential

_INDEX_OPTIONS = ("--index-url", "--extra-index-url", "--find-links", "--no-index", "--trusted-host")
_OTHER_OPTIONS = ("--constraint", "--no-binary", "--only-binary", "--prefer-binary", "--pre", "--require-hashes")
_OPTIONS = (*_INDEX_OPTIONS, *_OTHER_OPTIONS, "--use-feature", "--requirement", "--editable")
_PLAIN_PIN = r"([A-Za-z0-9]+(?:[-_.][A-Za-z0-9]+)*)(==\d+(?:\.\d+)*)?"
_PRIVATE_INDEX = "name the index in `pip_conf`, which Composer's build reads as config/pip/pip.conf in the bucket"


class Requirements(Struct, frozen=True, kw_only=True):
    packages: dict[str, str] = {}  # normalised name to `[extras]specifier`, as Composer's pypiPackages takes them
    lines: list[str] = []  # a requirements file for an installer; see `paths.on_this_machine`
    others: frozenset[str] = frozenset()  # the lines that `packages` does not stand for, such as URLs and options
    data: bytes | None = None  # what travels with a release; None without a requirements file
    kept: list[RequirementLine] = []  # the lines of `data`, without comments
    findings: list[Finding] = []
    locations: dict[str, Location] = {}
    files: set[Path] = set()  # the file and those that it includes, also missing ones

    def same_as(self, other: "Requirements") -> bool:
        """Whatever their order, their comments and the spelling of a package."""
        return (self.packages, self.others) == (other.packages, other.others)


class _Package(Struct, frozen=True):
    name: str
    extras: frozenset[str] = frozenset()
    specifiers: frozenset[str] = frozenset()

    def __str__(self) -> str:
        extras = f"[{','.join(sorted(self.extras))}]" if self.extras else ""
        return extras + ",".join(sorted(self.specifiers))


def read_requirements(env: Environment) -> Requirements:
    if env.requirements is None:
        return Requirements()
    report, file = FindingLog(), relative_name(env.requirements, env.root)
    data = read_bytes(env.requirements, file, (), env.where("requirements"), report)
    if data is None:
        return Requirements(findings=report.findings, files=report.files)
    written = list(logical_lines(text := decode(data), file))
    reader = _Reader(env.target, env.follows_composer, env.pip_conf is not None, report)
    requirements = reader.read(lines := follow_includes(written, env.requirements, env.root, report))
    if not env.follows_composer:
        refused = {finding.location for finding in requirements.findings}
        requirements.findings.extend(worker_findings(env, (line for line in lines if line.location not in refused)))
    # A credential in a comment is no error, but it is not sent all the same.
    if has_url_credential(text) or any(line.included is not None for line in written):
        return requirements
    # Whatever reads a release expects UTF-8.
    return replace(requirements, data=data if data.removeprefix(BOM_UTF8) == text.encode() else text.encode())


def parse_requirements(text: str | bytes, target: Target | None = None, file: str = "requirements.txt") -> Requirements:
    """For the text that travelled with a release, which includes no other file. Its index was checked then."""
    text = text if isinstance(text, str) else decode(text)
    reader = _Reader(target, bool(target and target.composer), has_pip_conf=True, report=FindingLog())
    return reader.read(list(logical_lines(text, file)))


class _Reader:
    def __init__(self, target: Target | None, for_composer: bool, has_pip_conf: bool, report: FindingLog) -> None:
        self._python = target.python if target else DEFAULT_PYTHON
        self._for_composer = for_composer
        self._has_pip_conf = has_pip_conf
        self._report = report
        self._packages: dict[str, _Package] = {}
        self._others: set[str] = set()
        self._locations: dict[str, Location] = {}

    def read(self, lines: list[RequirementLine]) -> Requirements:
        kept = [line for line in sorted(lines, key=lambda line: line.constrains) if self._take(line)]
        texts = [line.text for line in kept]
        packages = {name: str(package) for name, package in self._packages.items()}
        return Requirements(
            packages=packages,
            lines=[name + rest for name, rest in packages.items()] if self._for_composer else texts,
            others=frozenset(self._others),
            kept=kept,
            data="".join(f"{text}\n" for text in texts).encode(),
            findings=self._report.findings,
            locations=self._locations,
            files=self._report.files,
        )

    def _take(self, line: RequirementLine) -> bool:
        """Record what the line asks for. Says whether it belongs in the flattened file."""
        if has_url_credential(line.text):
            advice = "Write ${NAME} in its place, which pip fills in, or move the index to `pip_conf`."
            self._error(line, "credential-in-requirements", f"This line would put a credential in the bucket. {advice}")
            return False
        if "\0" in line.text or "\ufffd" in line.text:
            self._error(line, "unreadable-file", "This line is not text. Save the file as UTF-8.")
            return False
        if line.option[0]:
            self._option(line)
            self._others.add(line.text)
            return True
        text, *options = re.split(r"\s+(?=--)", line.text)
        if not (package := self._parse(text, line)):
            self._others.update([] if line.constrains else [line.text])
            return not line.constrains
        if line.constrains and package.name not in self._packages:
            return False
        if options and self._for_composer and not any(f.rule == "ignored-pip-option" for f in self._report.findings):
            self._ignored(line, options[0].split("=")[0].split()[0])
        self._add(package, line)
        return True

    def _option(self, line: RequirementLine) -> None:
        option = line.option[0]
        if option not in _OPTIONS:
            self._error(line, "invalid-requirement", f"pip has no `{option}` here.{did_you_mean(option, _OPTIONS)}")
        elif not self._for_composer:
            return
        elif option == "--editable":
            self._not_from_an_index(line)
        elif option == "--requirement":
            self._error(line, "unsupported-requirement", "This file cannot be read offline. Copy it into the project.")
        elif option in _INDEX_OPTIONS and not self._has_pip_conf:
            message = (
                f"Composer takes no `{option}`, and would install from the public index. Instead {_PRIVATE_INDEX}."
            )
            self._error(line, "unsupported-requirement", message)
        else:
            self._ignored(line, option)

    def _parse(self, text: str, line: RequirementLine) -> _Package | None:
        """None for a line that is reported, comes from no index, or is for another platform."""
        is_archive = text.lower().endswith(ARCHIVES)
        if not is_archive and (plain := re.fullmatch(_PLAIN_PIN, text)):  # spares most files the import below
            return _Package(package_name(plain[1]), specifiers=frozenset(filter(None, [plain[2]])))
        if is_archive or re.match(r"[./~]|[\w+.-]+:[/\\]|[\w.-]+[/\\]|\$\{", text) or ("@" in text and "${" in text):
            self._not_from_an_index(line)
            return None

        from packaging.requirements import Requirement
        from packaging.utils import canonicalize_name

        try:
            parsed = Requirement(text)
            canonicalize_name(parsed.name, validate=True)  # older releases of packaging let `a_` through
            if parsed.marker and not parsed.marker.evaluate(_marker_values(self._python)):
                return None
        except (ValueError, KeyError) as problem:
            cause = without_credentials(str(problem).splitlines()[0])
            self._error(line, "invalid-requirement", f"pip cannot read this line: {cause}. Write NAME==VERSION.")
            return None
        if parsed.url:
            self._not_from_an_index(line)
            return None
        specifiers = frozenset(str(specifier).lower() for specifier in parsed.specifier)
        return _Package(package_name(parsed.name), frozenset(map(package_name, parsed.extras)), specifiers)

    def _add(self, package: _Package, line: RequirementLine) -> None:
        """pip wants every line about one package to hold, and Composer takes each name once."""
        first = self._locations.setdefault(package.name, line.location)
        if earlier := self._packages.get(package.name):
            package = _Package(package.name, earlier.extras | package.extras, earlier.specifiers | package.specifiers)
            if _excludes_its_pin(package):
                message = f"No version of {package.name} meets both this line and {first}. Keep one of them."
                self._error(line, "package-conflict", message)
        self._packages[package.name] = package

    def _not_from_an_index(self, line: RequirementLine) -> None:
        if self._for_composer and not line.constrains:
            message = (
                f"Composer installs from an index only, not from a URL or a path. Publish it, and {_PRIVATE_INDEX}."
            )
            self._error(line, "unsupported-requirement", message)

    def _ignored(self, line: RequirementLine, option: str) -> None:
        message = f"Composer takes only names and versions, so `{option}` has no effect there. Remove it."
        self._report.warn((), "ignored-pip-option", message, line.location)

    def _error(self, line: RequirementLine, rule: str, message: str) -> None:
        self._report.error((), rule, message, line.location)


def _excludes_its_pin(package: _Package) -> bool:
    from packaging.specifiers import SpecifierSet

    allowed = SpecifierSet(",".join(package.specifiers))
    pins = [found.version for found in allowed if found.operator == "==" and "*" not in found.version]
    return bool(pins) and not any(allowed.contains(pin, prereleases=True) for pin in pins)


def _marker_values(python: str) -> dict[str, str]:
    """Airflow's machine, not the one that runs the check."""
    full = python if python.count(".") == 2 else f"{python}.0"
    return {
        "python_version": full.rpartition(".")[0],
        "python_full_version": full,
        "implementation_version": full,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": "x86_64",
    }
