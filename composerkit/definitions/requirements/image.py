"""The packages that an environment's image has before any requirement is installed."""

import re
from collections.abc import Mapping

from msgspec import Struct

from composerkit.catalog import pins_of
from composerkit.catalog.images import as_pins, pin_lines, sibling_with_pins
from composerkit.core.findings import Finding, Location, error, warning
from composerkit.definitions.model import Environment
from composerkit.definitions.reading.nodes import FindingLog, read_bytes, relative_name
from composerkit.definitions.requirements.lines import decode

_RULE = "invalid-image-packages"
_PIN = re.compile(r"([A-Za-z0-9][\w.-]*)(?:\s*===?\s*|\s+)(\d[\w.!+-]*)(?:\s.*)?")
# Comments, pip's headings and notices, and what was installed from no index.
_NO_PIN = re.compile(r"$|[#-]|Package\s+Version|\[notice]|WARNING|DEPRECATION|[\w.-]+ @ ", re.IGNORECASE)


class ImageList(Struct, frozen=True):
    pins: dict[str, str] = {}  # by name, as an index knows them
    borrowed_from: str | None = None  # another image, where this one's own list is not known
    findings: list[Finding] = []

    @property
    def is_own(self) -> bool:
        return bool(self.pins) and not self.borrowed_from


def image_list(env: Environment) -> ImageList:
    """From `image_packages`, else the catalog. Another build of the same Airflow is nearer than any date cut-off."""
    declared, target = _declared(env), env.target
    if declared.pins or not (target and target.composer):
        return declared
    if pins := pins_of(target):
        return ImageList(pins, None, declared.findings)
    if sibling := sibling_with_pins(target):
        return ImageList(pins_of(sibling) or {}, sibling.image, declared.findings)
    return declared


def how_to_get_the_list(env: Environment) -> str:
    file = f"environments/{env.name}.packages.txt"
    source = f"`composerkit env packages {env.name}`" if env.composer else "`pip list` on the image"
    return f"Save the output of {source} as {file}, and name that under `image_packages`."


def list_text(pins: Mapping[str, str]) -> str:
    return "".join(f"{line}\n" for line in pin_lines(dict(sorted(pins.items()))))


def _declared(env: Environment) -> ImageList:
    if env.image_packages is None:
        return ImageList()
    report, file = FindingLog(), relative_name(env.image_packages, env.root)
    if (data := read_bytes(env.image_packages, file, (), env.where("image_packages"), report)) is None:
        return ImageList(findings=report.findings)
    pins: dict[str, str] = {}
    for number, line in enumerate(map(str.strip, decode(data).removeprefix("\ufeff").splitlines()), 1):
        if pin := _PIN.fullmatch(line):
            pins |= as_pins([pin.groups()])
        elif not _NO_PIN.match(line):
            message = (
                "This line is not a package with its version. The file holds what `pip list` or `pip freeze` prints."
            )
            return ImageList(findings=[error(_RULE, message, Location(file, number))])
    if not pins:
        return ImageList(findings=[error(_RULE, f"This lists no package. {how_to_get_the_list(env)}", Location(file))])
    listed = pins.get("apache-airflow")
    if listed and env.target and listed != env.target.airflow_version:
        message = f"This list has Airflow {listed}, so it is not used for {env.target}. {how_to_get_the_list(env)}"
        return ImageList(findings=[warning(_RULE, message, Location(file))])
    return ImageList(pins)
