"""Installing a tree's requirements into Airflow's Python environment."""

from pathlib import Path

from composerkit.airflow.venvs.uv import run_uv
from composerkit.catalog.images import AIRFLOW_PACKAGES, package_name
from composerkit.core.data.files import scratch_folder, write_lines
from composerkit.core.errors import Failure
from composerkit.releases.formats import layout
from composerkit.worker.trees.contents import Contents


def install(tree: Path, contents: Contents, python: Path, pip_conf: Path | None, target: Path | None = None) -> bool:
    """Whether anything changed. uv resolves and downloads everything before it touches the environment."""
    lists = sorted(name for name in contents.files if name.startswith(layout.REQUIREMENTS))
    if not lists:
        return False

    texts = [(tree / name).read_text("utf-8", "replace") for name in lists]
    place = [f"--target={target}"] if target else []

    def uv(*args: str | Path) -> list[str]:
        done = run_uv(["pip", *args, "--python", python, *place], pip_conf=pip_conf, cwd=tree, requirements=texts)
        if done.returncode:
            raise Failure(f"The requirements of version {contents.version} could not be installed.\n{done.stderr}")
        return done.stdout.splitlines()

    before = uv("list", "--format", "freeze")
    with scratch_folder() as scratch:
        # A requirement must not move Airflow itself away from its database's schema.
        airflow = (line for line in before if package_name(line.partition("==")[0]) in AIRFLOW_PACKAGES)
        pins = write_lines(scratch / "installed-airflow.txt", airflow)
        uv("install", "--constraint", pins, *(f"--requirement={name}" for name in lists))
    return uv("list", "--format", "freeze") != before
