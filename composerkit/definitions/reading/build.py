"""From the merged nodes to an Environment. What is unsound is reported and left out."""

import posixpath
import re
from collections.abc import Iterator
from os.path import isfile
from pathlib import Path
from typing import Any

from composerkit.catalog import target_of
from composerkit.catalog.images import known_images
from composerkit.core.data.names import SOURCE_FOLDERS
from composerkit.core.data.settings import Keys
from composerkit.core.findings import Location
from composerkit.definitions.keys import keys_of
from composerkit.definitions.model import OWNER, OWNER_RULE, Environment, Generator
from composerkit.definitions.reading.dotenv_file import read_dotenv
from composerkit.definitions.reading.layers import project_path
from composerkit.definitions.reading.nodes import FindingLog, Node, dotted, walk
from composerkit.definitions.reading.typed import convert_keys
from composerkit.definitions.references import REFERENCE, has_broken_reference, has_reference, use_dotenv
from composerkit.definitions.secrets import has_url_credential
from composerkit.sources.model import DEFAULT_SOURCES, Source
from composerkit.storage.address import gcs_name, takes_releases

_HOLD_VALUES = ("overrides", "env", "variables", "connections", "stand_ins")


def build(
    name: str, root: Path, top: Node, own_settings: dict[Keys, Location], report: FindingLog, is_copy: bool
) -> Environment:
    nodes = dict(walk(top))
    origins = {(): top.location} | {keys: node.location for keys, node in nodes.items() if node.value is not None}
    found = convert_keys(top, Environment, (), report, skip=("sources", "generate"))
    _check_references(nodes, report)
    texts = (node.value for node in nodes.values() if isinstance(node.value, str))
    if not is_copy and (referenced := {variable for text in texts for variable in REFERENCE.findall(text)}):
        use_dotenv(read_dotenv(root, referenced, report))

    def reject(key: str, rule: str, message: str) -> None:
        report.error((key,), rule, message, origins.get((key,), top.location))
        found.pop(key, None)

    if ("owner",) not in origins:
        reject("owner", "missing-key", "`owner` is required. Put this repository's name in base.yaml: `owner: NAME`.")
    elif "owner" in found and not re.fullmatch(OWNER, found["owner"]):
        reject("owner", "invalid-owner", f"`owner` becomes part of object names. Use {OWNER_RULE}.")
    if ("bucket",) not in origins and ("composer",) not in origins:
        reject("bucket", "missing-key", f"`{name}` has nowhere to deploy to. Add `bucket` or a `composer` block.")
    for key, rule, message in _faults(found):
        reject(key, rule, message)

    if bucket := found.get("bucket"):
        is_folder = "://" not in bucket
        found["bucket"] = str(project_path(root, bucket)) if is_folder else re.sub(r"(?<=[^/:])/+$", "", bucket)
    if "airflow_url" in found:
        found["airflow_url"] = found["airflow_url"].rstrip("/")
    for key in [key for key in found if keys_of(Environment)[key].kind is Path]:
        report.files.add(path := project_path(root, found[key]))
        if not isfile(path):
            reject(key, "missing-file", f"`{found[key]}` is not a file. Give its path from the project's root.")
        else:
            found[key] = path
    absent = Node(None, top.location)
    return Environment(
        owner=found.pop("owner", ""),
        **found,
        name=name,
        root=root,
        sources=_sources(nodes.get(("sources",), absent), root, report),
        generate=tuple(_generators(nodes.get(("generate",), absent), report)),
        origins=origins,
        own_settings=own_settings,
        files=frozenset(report.files),
        warnings=tuple(finding for finding in report.findings if finding.severity == "warning"),
    )


def _faults(found: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Key, rule and message for each value that has the right type and still cannot be used."""
    if "image" in found and "airflow" in found:
        yield "airflow", "conflicting-keys", "Set `image` for Composer or `airflow` for plain Airflow, not both."
    if "airflow" in found and "composer" in found:
        example = f"`image: composer-3-airflow-{found['airflow']}`"
        yield "airflow", "conflicting-keys", f"`airflow` means plain Airflow. With `composer`, write {example}."
    if "image" in found and not target_of(found["image"]):
        yield "image", "invalid-image", f"This is not a Composer 2 or 3 image. Write one like {known_images().default}."
    if "airflow" in found and not target_of(None, found["airflow"]):
        yield "airflow", "invalid-image", "`airflow` must be a full version of Airflow 2 or later, such as 3.3.1."
    if "bucket" in found and (fault := _bucket_fault(found["bucket"])):
        yield "bucket", "invalid-bucket", fault
    if (url := found.get("airflow_url")) is not None and (
        not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", url) or has_url_credential(url)
    ):
        yield "airflow_url", "invalid-value", "Write `airflow_url` as https://HOST, with no user, password or query."
    if "retention" in found and found["retention"].releases < 1:
        yield "retention", "invalid-value", "`retention.releases` must be at least 1."


def _bucket_fault(bucket: str) -> str | None:
    if bucket.startswith("gs://"):
        if gcs_name(bucket):
            return None
        if "/" in bucket[5:].rstrip("/"):
            return "Name the bucket alone, as gs://NAME. The folders in it come from `sources`."
        return "A bucket's name has 3 or more lowercase letters, digits, `-`, `_` and `.`. Write gs://NAME."
    if has_url_credential(bucket):
        return "`bucket` is printed and logged, so it must not hold a password. Remove it."
    if not takes_releases(bucket):
        return "Releases need Cloud Storage or a folder, for their lock. Write gs://NAME, or ./NAME for a folder."
    if not re.match(r"file:///.|[./\\~]|[A-Za-z]:[/\\]|[^:]+[/\\]", bucket):
        return "Write gs://NAME for Cloud Storage, or ./NAME for a folder."
    return None


def _check_references(nodes: dict[Keys, Node], report: FindingLog) -> None:
    for keys, node in nodes.items():
        if not isinstance(node.value, str):
            continue
        if has_broken_reference(node.value):
            message = "Write a reference exactly as ${env:NAME}. It takes no default and no spaces."
            report.error(keys, "invalid-reference", message, node.location)
        elif keys[0] not in _HOLD_VALUES and has_reference(node.value):
            message = f"`{dotted(keys)}` is printed and stored, so it cannot hold ${{env:...}}. Write the value."
            report.error(keys, "invalid-reference", message, node.location)


def _generators(node: Node, report: FindingLog) -> Iterator[Generator]:
    for index, item in enumerate(node.items):
        keys = ("generate", str(index))
        found = convert_keys(item, Generator, keys, report)
        if item.entries and ("parameters" in found) == ("variable" in found):
            rule = "conflicting-keys" if "variable" in found else "missing-key"
            report.error(keys, rule, "A generator takes either `parameters` or `variable`. Give one.", item.location)
        elif found.keys() >= {"template", "to"}:
            yield Generator(**found, location=item.location)


def _sources(node: Node, root: Path, report: FindingLog) -> tuple[Source, ...]:
    if node.value is None:
        return tuple(one for one in DEFAULT_SOURCES if one.path == "dags" or (root / one.path).is_dir())
    if not node.items:
        report.error(("sources",), "invalid-source", "`sources` is empty. List a folder, or remove it.", node.location)
    sources = (_source(item, ("sources", str(index)), root, report) for index, item in enumerate(node.items))
    return tuple(filter(None, sources))


def _source(node: Node, keys: Keys, root: Path, report: FindingLog) -> Source | None:
    if not isinstance(node.value, dict):
        report.error(keys, "wrong-type", "Write a source as `{from: FOLDER, to: dags}`.", node.location)
        return None
    found = convert_keys(node, Source, keys, report)
    if not found.keys() >= {"from", "to"}:
        return None
    origin, destination = (found.pop(key).replace("\\", "/") for key in ("from", "to"))
    path, to = posixpath.normpath(origin), posixpath.normpath(destination)
    if to.split("/")[0] not in SOURCE_FOLDERS or ".." in destination.split("/"):
        message = "`to` must be dags, plugins, data or a path below one of them, without `..`."
        report.error(keys, "invalid-source", message, node.value["to"].location)
        return None
    if not origin or re.match(r"/|[A-Za-z]:/", origin) or "\0" in origin:
        message = "`from` must be a path from the project's root, so that it holds on every machine."
        report.error(keys, "invalid-source", message, node.value["from"].location)
        return None
    if isfile(root / path):
        to = Source(path=path, to=f"{to}/" if destination.endswith("/") else to).file_object
    return Source(path=path, to=to, location=node.location, **found)
