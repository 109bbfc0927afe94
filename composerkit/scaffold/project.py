"""`init`: a new project, or the files that an existing one lacks.

Every project gets templates/project/. The other folders there are for one that has no environments yet (local/, and
composer/ or self_hosted/), no DAGs, or no requirements file. To add a file, put it in one with the suffix .tmpl.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from composerkit.catalog.images import known_images, target_of
from composerkit.core.errors import Refusal, WrongUsage
from composerkit.core.wording import some
from composerkit.definitions import Environment, Project
from composerkit.definitions.model import OWNER, OWNER_RULE
from composerkit.definitions.project import BASE, FOLDER
from composerkit.definitions.schema import schema_text
from composerkit.scaffold.files import quoted, rendered, write_new, yaml_text
from composerkit.scaffold.layout import find_near_top, find_requirements, find_sources
from composerkit.scaffold.pipeline import STAGES, Choice, Pipeline, system_in_use
from composerkit.sources.model import Source


class Started(Struct, frozen=True):
    owner: str
    created: list[str]
    kept: list[str]
    notes: list[str]


def init_project(root: Path, owner: str | None = None, ci: Choice | None = None, airflow: str | None = None) -> Started:
    """With `airflow`, a release number, the project is self-hosted."""
    if airflow is not None and not target_of(None, airflow):
        raise WrongUsage(f"`{airflow}` is not a release of Airflow. Give all three numbers, such as 3.3.1.")
    if owner is not None and not re.fullmatch(OWNER, owner):
        raise WrongUsage(f"`{owner}` cannot be an owner. Use {OWNER_RULE}, such as `{_owner_from(owner)}`.")
    _refuse_nesting(root)
    project = Project(root)
    has_base, shared = BASE in project.files(), project.shared()
    found, requirements = find_sources(root), find_requirements(root)
    if airflow and (has_base or project.names) and not (shared and shared.airflow == airflow):
        raise Refusal(
            "this project has its definitions already. Add a self-hosted environment with "
            f"`composerkit env new NAME --bucket gs://BUCKET --airflow {airflow}`."
        )
    notes = [] if has_base else list(_notes_on(root, found, requirements))
    if shared and shared.owner:
        if owner not in (None, shared.owner):
            notes.append(f"The owner stays `{shared.owner}`, as base.yaml has it.")
        owner = shared.owner
    owner = owner or _owner_from(root.name)

    created: list[str] = []
    kept: list[str] = []
    groups, environments = _environment_templates(project.names, shared, airflow)
    pipeline = Pipeline(root, ci or system_in_use(root), environments, shared.requirements if shared else None)
    files = _files(project, shared, owner, found, requirements, groups, airflow) | pipeline.files()
    for name, text in sorted(files.items()):
        is_defined = has_base and name == f"{FOLDER}/{BASE}.yaml"  # perhaps as base.yml
        if not is_defined and write_new(root / name, text):
            created.append(Path(name).as_posix())
        else:
            kept.append(Path(name).as_posix())
    return Started(owner, created, kept, notes + pipeline.notes(created))


def _files(
    project: Project,
    shared: Environment | None,
    owner: str,
    found: list[Source],
    requirements: list[str],
    groups: list[str],
    airflow: str | None,
) -> dict[str, str]:
    """The text of every file that this project should have, by path, but for its pipeline."""
    root = project.root
    sources = list(shared.sources) if shared and shared.sources else found or [Source(path="dags", to="dags")]
    dags = next((source.path for source in sources if _is_dag_folder(source, root)), "dags")
    requirements_line = f"# requirements: {yaml_text(requirements[0] if requirements else 'requirements.txt')}"
    if not found and all(path.name.startswith(".") for path in (root / dags).glob("*")):
        groups.append("example")
        if not requirements and BASE not in project.files():
            groups.append("requirements")
            requirements_line = "requirements: requirements.txt"
    values = {
        "owner": yaml_text(owner),
        "target": _target_lines(airflow),
        "sources": "\n".join(map(_source_line, sources)),
        "requirements": requirements_line,
        "dags": dags,
    }
    files = {name: text for group in ("project", *groups) for name, text in rendered(group, values)}
    return files | {f"{FOLDER}/schema.json": schema_text()}


def _target_lines(airflow: str | None) -> str:
    if airflow:
        return f"# The release of plain Airflow that you run.\nairflow: {airflow}"
    return (
        "# Composer's rules for this image apply. For plain Airflow, write `airflow: VERSION` in its place.\n"
        f"image: {known_images().default}"
    )


def _environment_templates(
    existing: list[str], shared: Environment | None, airflow: str | None
) -> tuple[list[str], list[str]]:
    """The template folders to use, and the environments that the pipeline can then deploy to."""
    if existing:  # one that is missing beside others was deleted, or never wanted
        return [], existing
    if shared and shared.airflow and not airflow:
        return ["local"], []
    return ["local", "self_hosted" if airflow else "composer"], list(STAGES)


def _refuse_nesting(root: Path) -> None:
    """The outer project would take the inner one's files for its own, and deploy them."""
    nearest = next((folder for folder in (root, *root.parents) if Project(folder).names_an_owner()), root)
    if nearest != root:
        raise Refusal(
            f"this folder is inside the project at {nearest}. Run `composerkit init` there. If you do want a second "
            f"project here, first write its `owner` into {FOLDER}/{BASE}.yaml, and keep it out of the other's sources."
        )


def _notes_on(root: Path, sources: list[Source], requirements: list[str]) -> Iterator[str]:
    if sources:
        yield f"Found {', '.join(f'{source.path} (to {source.to})' for source in sources)}: see `sources`."
    if requirements:
        others = f" Also found: {some(requirements[1:])}." if requirements[1:] else ""
        yield f"If Airflow needs {requirements[0]}, name it under `requirements` in base.yaml.{others}"
    if variables := find_near_top(root, "*variables*.json"):
        yield f"Found {some(variables)}: name an environment's Airflow Variables under its `variables_file`."
    if configs := find_near_top(root, "airflow*.cfg"):
        yield (
            f"Found {some(configs)}, which composerkit does not read: copy the options that you changed to "
            "`overrides`, or let `composerkit env import` take them from Composer."
        )


def _is_dag_folder(source: Source, root: Path) -> bool:
    return source.to.split("/")[0] == "dags" and not source.path.startswith("..") and not (root / source.path).is_file()


def _owner_from(name: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", name.lower())[:63].strip("-_") or "airflow"


def _source_line(source: Source) -> str:
    parts = [f"from: {yaml_text(source.path)}", f"to: {yaml_text(source.to)}"]
    for key, patterns in (("include", source.include), ("exclude", source.exclude)):
        parts += [f"{key}: [{', '.join(map(quoted, patterns))}]"] if patterns else []
    return f"  - {{{', '.join(parts)}}}"
