"""The virtual environment in which a definition's DAGs run on this machine."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from composerkit.airflow.venvs.packages import (
    CELERY_EXTRAS,
    IMAGE_EXTRAS,
    OLDEST_AIRFLOW,
    Recipe,
    image_packages,
    why_image,
)
from composerkit.airflow.venvs.venv import Venv, ensure_venv
from composerkit.catalog import Target
from composerkit.catalog.images import ever_preinstalled
from composerkit.checks.dags.discovery import Files
from composerkit.core.data.names import IMPORT_FOLDERS, REQUIREMENTS, SOURCE_FOLDERS
from composerkit.core.errors import Refusal, refuse_errors
from composerkit.core.findings import Finding, error
from composerkit.core.progress import SILENT, Progress
from composerkit.definitions import Environment
from composerkit.definitions.requirements.image import image_list
from composerkit.definitions.requirements.paths import local_digests, on_this_machine, shipped_from
from composerkit.definitions.requirements.reader import parse_requirements, read_requirements
from composerkit.sources.scan import scan

CODE = (".py", ".yaml", ".yml")  # DAG factories name their operators in YAML


def venv_for(
    env: Environment,
    progress: Progress = SILENT,
    *,
    celery: bool = False,
    image: bool = False,
    scanned: Files | None = None,
) -> Venv:
    """Built on first use. `image` installs the image's packages also where the sources seem to need none of them."""
    recipe = recipe_for(env, celery=celery, image=image, scanned=scanned)
    return ensure_venv(recipe, progress, pip_conf=env.pip_conf, cwd=env.root)


def target_for(env: Environment) -> Target:
    if finding := unusable_airflow(env):
        raise Refusal(f"{env.name} does not name an Airflow version that can run here.", [finding])
    assert env.target
    return env.target


def unusable_airflow(env: Environment) -> Finding | None:
    if env.target is None:
        advice = "This needs real Airflow. Name an `image:` or, for plain Airflow, a version such as `airflow: 3.3.1`."
        return error("no-airflow", advice, env.where("image"))
    if env.target.airflow < OLDEST_AIRFLOW:
        oldest = ".".join(map(str, OLDEST_AIRFLOW))
        advice = f"Use {oldest} or later. Until then, `deploy --skip-deep-check` ships without loading the DAGs."
        message = f"Airflow {env.target.airflow_version} is too old to install here. {advice}"
        return error("airflow-too-old", message, env.where("image" if env.image else "airflow"))
    return None


def recipe_for(
    env: Environment,
    *,
    celery: bool = False,
    image: bool = False,
    release: Path | None = None,
    scanned: Files | None = None,
    on_image: Callable[[str], None] | None = None,
) -> Recipe:
    """For the project's files or, if `release` is a folder that a poller keeps, for the files there.

    `on_image` is told why, if the code calls for the image's packages. `scanned` spares a scan of the project.
    """
    target = target_for(env)
    if release:
        paths = sorted(release.glob(f"{REQUIREMENTS}*.txt"))
        lists = [parse_requirements(path.read_bytes(), target) for path in paths]
    else:
        lists = [read_requirements(env)]
        refuse_errors(lists[0].findings)
    find = partial(_found_in, release) if release else shipped_from(env)
    pins = image_list(env).pins
    requirements = [line for one in lists for line in on_this_machine(one.lines, find)]
    extras: tuple[str, ...] = CELERY_EXTRAS if celery else ()
    preinstalled: tuple[str, ...] = ()
    if target.composer or pins:
        if release:
            files = _files_in(release)
        else:
            files = {name: Path(file.path) for name, file in (scanned or scan(env.root, env.sources).files).items()}
        texts = [path.read_text("utf-8-sig", "replace") for name, path in files.items() if name.endswith(CODE)]
        texts += [value for options in env.overrides.values() for value in options.values()]
        own = {part for name in files for part in re.split(r"[/.]", name)}
        why = why_image(texts, own, [name for one in lists for name in one.packages], pins or ever_preinstalled())
        if why and on_image:
            on_image(why)
        if image or why:
            preinstalled = image_packages(pins, texts)
            extras += () if pins else IMAGE_EXTRAS
    return Recipe(
        airflow=target.airflow_version,
        python=".".join(target.python.split(".")[:2]),
        extras=extras,
        pins=pins,
        preinstalled=preinstalled,
        requirements=tuple(requirements),
        local=local_digests(requirements, env.root),
    )


def _found_in(release: Path, name: str) -> Path | None:
    is_shipped = name.split("/")[0] in SOURCE_FOLDERS and (release / name).exists()
    return release / name if is_shipped else None


def _files_in(release: Path) -> dict[str, Path]:
    paths = (path for folder in IMPORT_FOLDERS for path in (release / folder).rglob("*") if path.is_file())
    return {path.relative_to(release).as_posix(): path for path in paths}
