"""Paths in a requirements file. A worker runs uv in the release's tree, not in the project."""

import hashlib
import json
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from composerkit.core.data.names import REQUIREMENTS, is_under
from composerkit.core.findings import Finding, Location, error, warning
from composerkit.definitions.model import Environment
from composerkit.definitions.requirements.lines import ARCHIVES, RequirementLine, decode, logical_lines
from composerkit.sources.model import Source
from composerkit.sources.scan import scan, select

_RULE = "unsupported-requirement"
_PLACE_OPTIONS = ("--find-links", "--index-url", "--extra-index-url", "--requirement", "--constraint")
_SOURCE_FOLDER = Source(path=".", to="data", exclude=("/build/", "*.egg-info/"))  # less what installing it leaves


def worker_findings(env: Environment, lines: Iterable[RequirementLine]) -> Iterator[Finding]:
    report = warning if env.has_scratch_bucket else error  # `up` installs from the project's root
    for line in lines:
        option = line.option[0]
        if line.constrains:
            continue
        if not option and (unknown := re.search(r"\s(--(?!hash\b)[\w-]+)", line.text)):
            message = f"Workers install with uv, which takes no `{unknown[1]}` after a package. Remove it."
            yield error(_RULE, message, line.location)
        path = _path_in(line)
        if path is not None and path.startswith(("/", "~", "${")):
            if not path.startswith("${"):
                message = (
                    "This path is not part of a release, so it must exist on every worker. Prefer a package index."
                )
                yield warning(_RULE, message, line.location)
        elif option == "--editable":
            message = (
                "Workers cannot install this as editable: they get a release, and no checkout. "
                "Ship the code through `sources`, or publish it to an index."
            )
            yield report(_RULE, message, line.location)
        elif path is not None and not shipped_from(env)(_object_name(line, path)):
            message = (
                "This path is not part of a release, so no worker can install from it. Publish the package to an "
                "index, or ship its wheel through `sources` and name it as in the bucket, such as ./data/NAME.whl."
            )
            yield report(_RULE, message, line.location)


def shipped_from(env: Environment) -> Callable[[str], Path | None]:
    """Finds the project's file or folder that a name in the bucket stands for."""
    return lambda name: select(env.root, env.sources).find(name)


def on_this_machine(lines: Iterable[str], find: Callable[[str], Path | None]) -> list[str]:
    """The lines for an installer that runs here: what is named as in the bucket points to where `find` has it."""
    located = []
    for text in lines:
        line = RequirementLine(text, Location(""))
        if (path := _path_in(line)) and (found := find(_object_name(line, path))):
            written = re.escape(path).replace("/", r"[/\\]")
            place = re.search(rf"""(?:file:(?://)?)?["']?{written}["']?(?=$|[\s\[#;])""", text)
            text = f"{text[: place.start()]}{found.absolute().as_uri()}{text[place.end() :]}" if place else text
        located.append(text)
    return located


def local_digests(lines: Iterable[str], root: Path) -> dict[str, str]:
    """Of each archive or source folder on this machine that the lines name, by its path."""
    digests = {}
    for line in (RequirementLine(text, Location("")) for text in lines):
        if not (path := _path_in(line)):
            continue
        place = root / unquote(path)
        if place.is_dir() and not line.option[0]:
            listing = {name: file.content.sha256 for name, file in scan(place, [_SOURCE_FOLDER]).files.items()}
            digests[path] = hashlib.sha256(json.dumps(listing, sort_keys=True).encode()).hexdigest()
            continue
        files = {f"{path}/{file.name}": file for file in place.iterdir()} if place.is_dir() else {path: place}
        for name, file in files.items():
            if name.lower().endswith(ARCHIVES) and file.is_file():
                digests[name] = hashlib.sha256(file.read_bytes()).hexdigest()
    return digests


def objects_named(lines: Iterable[RequirementLine], names: Collection[str]) -> list[str]:
    """Those of a release's objects that the lines name by their path, or by that of a folder."""
    places = {(_object_name(line, path), line.option[0]) for line in lines if (path := _path_in(line))}
    return sorted({name for place, option in places for name in names if _is_taken(name, place, option)})


def _is_taken(name: str, place: str, option: str) -> bool:
    """Of a folder of links, only the archives count."""
    if option == "--find-links" and name != place:
        return is_under(name, place) and name.lower().endswith(ARCHIVES)
    return is_under(name, place)


def lost_paths(text: bytes, before: Collection[str], after: Collection[str]) -> list[str]:
    """The lines whose path names objects among `before`, and none among `after`."""
    lines = logical_lines(decode(text), "")
    return [line.text for line in lines if objects_named([line], before) and not objects_named([line], after)]


def _path_in(line: RequirementLine) -> str | None:
    option, argument = line.option
    if not option:
        return _path(line.text, certain=False)
    return _path(argument, certain=True) if option in (*_PLACE_OPTIONS, "--editable") else None


def _object_name(line: RequirementLine, path: str) -> str:
    """uv looks for an option's path beside the requirements file."""
    return posixpath.normpath(posixpath.join(REQUIREMENTS if line.option[0] in _PLACE_OPTIONS else "", unquote(path)))


def _path(text: str, *, certain: bool) -> str | None:
    """The place on disk that the text names, if any. `certain` says that it cannot be a package's name."""
    text = re.split(r"\s+--|\s*;", text)[0]
    if named := re.match(r"[\w.-]+\s*(\[[^]]*\])?\s*@\s*", text):
        text, certain = text[named.end() :], True
    if local := re.match(r"(?:\w+\+)?file:(?://(?:localhost)?)?", text):
        text, certain = text[local.end() :], True
    elif "://" in text:
        return None
    text = re.sub(r"(\[[^]]*\])?(#.*)?$", "", text, count=1).replace("\\", "/")
    return text if certain or text.startswith(".") or "/" in text or text.lower().endswith(ARCHIVES) else None
