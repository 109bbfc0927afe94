"""Write the definition of a live Composer environment."""

from contextlib import ExitStack

import yaml
from msgspec import Struct

from composerkit.checks.definitions import check_definition
from composerkit.core.errors import Failure, Refusal
from composerkit.core.findings import Finding
from composerkit.core.wording import some
from composerkit.definitions import Environment, Project
from composerkit.definitions.model import Composer
from composerkit.definitions.project import FOLDER
from composerkit.definitions.requirements.image import list_text
from composerkit.operations.env.new import require_usable_name
from composerkit.platforms.composer.api import ComposerApi
from composerkit.platforms.composer.commands import preinstalled_packages
from composerkit.platforms.composer.importing import ImportedKeys, describe, describe_objects
from composerkit.platforms.composer.live import Json
from composerkit.platforms.composer.platform import ComposerPlatform, of_live_image
from composerkit.platforms.composer.resources.maps import Packages
from composerkit.platforms.composer.resources.pip_conf import PipConf
from composerkit.resources.airflow.connections import Connections
from composerkit.resources.airflow.pools import Pools
from composerkit.resources.airflow.variables import Variables
from composerkit.resources.maps import Values
from composerkit.resources.model import Owners
from composerkit.scaffold.environment import drafting, schema_line
from composerkit.scaffold.files import write_new

_ADDRESS = ("project", "location", "name")


class ImportedEnvironment(Struct, frozen=True, kw_only=True):
    resource: str
    files: list[str]
    managed: bool
    references: list[str]  # variables that stand in for values which may be secret
    left_out: list[str]  # live settings that are not in the file, with the reason
    findings: list[Finding]


def import_environment(
    project: Project, name: str, composer: Composer, *, protected: bool = False
) -> ImportedEnvironment:
    """Overwrites nothing but a placeholder of `init`, and leaves nothing behind if it fails."""
    require_usable_name(name)
    files = [f"{FOLDER}/{name}.yaml"]

    def save(document: Json) -> Environment:
        text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)
        draft.write(schema_line(project) + text)
        return project.load(name)

    def write(kind: str, text: str) -> str:
        file = f"{FOLDER}/{name}.{kind}.txt"
        if not write_new(project.root / file, text):
            raise Refusal(f"{file} exists already. Move it away, or import under another name.")
        undo.callback((project.root / file).unlink)
        files.append(file)
        return file

    with drafting(project, name) as draft, ExitStack() as undo:
        if (live := ComposerApi(composer).find()) is None:
            raise Failure(f"{composer.resource} does not exist. Check --project, --location and --composer-name.")
        inherited = save({"image": live.image, "composer": {key: getattr(composer, key) for key in _ADDRESS}})
        platform = ComposerPlatform(inherited)
        platform.live = live
        owners = Owners(platform.state(), inherited.owner)
        description = describe(live, inherited, _our_variables(platform, owners))
        document = description.document
        if protected or draft.protected:
            document = {"protected": True} | document
        if not Packages(platform).wants_exactly(live.named("packages")):
            text = "".join(f"{package}{rest}\n" for package, rest in sorted(live.entries("packages").items()))
            document["requirements"] = write("requirements", text) if text else None
        left_out, uploaded = [], owners.claimed(PipConf.kind)
        try:
            packages = preinstalled_packages(platform.api)
        except Failure as problem:
            left_out.append(f"image_packages: {problem} Try `composerkit env packages {name}` later.")
        else:
            document["image_packages"] = write("packages", list_text(packages))
        try:
            objects = _objects(platform, owners)
            left_out += _unowned_variables(platform, owners)
        except Failure as problem:
            left_out.append(f"pools and connections: {problem}")
        else:
            document |= objects.document
            description.references.extend(objects.references)
        if uploaded and not inherited.pip_conf:
            left_out.append(f"pip_conf: it may hold a password. Name your copy, or `env apply` removes {uploaded[0]}.")
        elif inherited.pip_conf and not uploaded:
            document["pip_conf"] = None
        env = save(document)
        while dropped := _drop_refused(document, env):
            env = save(document)
            left_out += dropped
        undo.pop_all()
    return ImportedEnvironment(
        resource=composer.resource,
        files=files,
        managed=env.composer is not None and env.composer.managed,
        references=[name for name in description.references if f"${{env:{name}}}" in str(document)],
        left_out=left_out,
        findings=of_live_image(check_definition(env)),
    )


def _our_variables(platform: ComposerPlatform, owners: Owners) -> Values:
    """DAGs keep their state in Variables too, so only those that this project has a say in are taken."""
    variables = Variables(platform)
    ours = {*variables.names(), *owners.claimed(variables.kind)}
    return {name: value for name, value in variables.observed(owners).items() if name in ours}


def _unowned_variables(platform: ComposerPlatform, owners: Owners) -> list[str]:
    """As a reason for `left_out`, if there are any."""
    unclaimed = {name for name in platform.airflow.variables() if not owners.holders(Variables.kind, name)}
    names = sorted(unclaimed - platform.env.variables.keys())
    why = (
        "a DAG may keep its state in them, which each apply would reset. They stay in Airflow. "
        "Add those that are settings to `variables`."
    )
    return [f"the Variables {some(names, 10)}: {why}"] if names else []


def _objects(platform: ComposerPlatform, owners: Owners) -> ImportedKeys:
    """Less those of other owners."""

    def is_ours(kind: str, name: str) -> bool:
        return owners.owner in (owners.holders(kind, name) or [owners.owner])

    pools = [pool for pool in platform.pools() if is_ours(Pools.kind, pool.name)]
    ids = [name for name in platform.airflow.connection_ids() if is_ours(Connections.kind, name)]
    return describe_objects(pools, {name: platform.airflow.connection(name) for name in ids}, platform.env)


class _Dumper(yaml.SafeDumper):
    """Lists stay on one line, and text that needs an escape is not folded."""


_Dumper.add_representer(list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True))
_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, None if text.isprintable() and "${" not in text else '"'
    ),
)


def _drop_refused(document: Json, env: Environment) -> list[str]:
    """An old environment may hold what today's rules refuse. Undeclared, that stays as it is and blocks no command."""
    keys_at = {place: keys for keys, place in env.origins.items() if place.file == env.where().file}
    dropped = []
    for finding in check_definition(env):
        match keys_at.get(finding.location) if finding.severity == "error" else None:
            case ("overrides" | "composer" as top, group, key, *_) if group not in ("maintenance", "snapshots"):
                keys = [top, group, key]
            case ("env" | "pools" | "connections" | "composer" as top, key, *_) if (
                top != "composer" or key not in _ADDRESS
            ):
                keys = [top, key]
            case _:
                continue
        if _remove(document, keys):
            dropped.append(f"{'.'.join(keys)}: {finding.message}")
    return dropped


def _remove(tree: Json, keys: list[str]) -> bool:
    """Also removes each map that this leaves empty."""
    first, *rest = keys
    if first not in tree:
        return False
    if rest and not (isinstance(tree[first], dict) and _remove(tree[first], rest)):
        return False
    if not rest or not tree[first]:
        del tree[first]
    return True
