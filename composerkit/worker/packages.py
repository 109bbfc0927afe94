"""Installing a tree's requirements into Airflow's Python environment."""

from pathlib import Path

from composerkit.airflow.venvs.uv import from_their_files, packages_in, run_uv
from composerkit.catalog.images import AIRFLOW_PACKAGES, package_name
from composerkit.core.data.files import scratch_folder, write_lines
from composerkit.core.errors import Failure
from composerkit.worker.trees.contents import Contents
from composerkit.worker.trees.loading import requirement_lists, shipped_packages


def install(
    tree: Path,
    contents: Contents,
    python: Path,
    pip_conf: Path | None,
    *,
    target: Path | None = None,
    before: Contents | None = None,
) -> bool:
    """Whether anything changed. uv resolves and downloads everything before it touches the environment.

    `before` is what the environment was last installed from.
    """
    if not (lists := requirement_lists(contents.files)):
        return False

    texts = [(tree / name).read_text("utf-8", "replace") for name in lists]
    place = [f"--target={target}"] if target else []

    def uv(*args: str | Path) -> list[str]:
        done = run_uv(["pip", *args, "--python", python, *place], pip_conf=pip_conf, cwd=tree, requirements=texts)
        if done.returncode:
            raise Failure(f"The requirements of version {contents.version} could not be installed.\n{done.stderr}")
        return done.stdout.splitlines()

    had = uv("list", "--format", "freeze")
    installed = {package_name(line.partition("==")[0]): line for line in had}
    shipped, old = shipped_packages(tree, contents.files), (before or contents).files
    rebuilt = packages_in(name for name in shipped if name in old and old[name].content != contents.files[name].content)
    anew = from_their_files(name for name in packages_in(shipped) if name in rebuilt or name not in installed)
    with scratch_folder() as scratch:
        # A requirement must not move Airflow itself away from its database's schema.
        airflow = (line for name, line in installed.items() if name in AIRFLOW_PACKAGES)
        pins = write_lines(scratch / "installed-airflow.txt", airflow)
        uv("install", "--constraint", pins, *anew, *(f"--requirement={name}" for name in lists))
    return uv("list", "--format", "freeze") != had
