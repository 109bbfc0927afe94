"""Virtual environments with Airflow in them, built by uv and cached per user."""

import hashlib
import os
import re
import shutil
import sys
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from composerkit.airflow.settings import put_first, without_airflow
from composerkit.airflow.venvs.packages import IMAGE_EXTRAS, TOOLKIT, Recipe, cut_off
from composerkit.airflow.venvs.uv import (
    Pin,
    compile_arguments,
    from_their_files,
    index_environ,
    packages_in,
    pins_in,
    run_uv,
)
from composerkit.catalog.images import pin_lines
from composerkit.core.data.cache import cache_folder
from composerkit.core.data.files import write_lines
from composerkit.core.errors import Failure
from composerkit.core.progress import Progress
from composerkit.core.wording import some

FORMAT = 1
KEEP_UNUSED_SECONDS = 30 * 86400


class Venv(msgspec.Struct, frozen=True):
    path: Path

    @property
    def bin(self) -> Path:
        return self.path / ("Scripts" if sys.platform == "win32" else "bin")

    @property
    def python(self) -> Path:
        return self.bin / ("python.exe" if sys.platform == "win32" else "python")

    @property
    def site_packages(self) -> Path:
        return next(self.path.glob("[lL]ib/**/site-packages"))

    @property
    def installed(self) -> Path:
        """The list of its packages. Written last, so an environment that has it is whole."""
        return self.path / "installed.txt"

    def environ(self) -> dict[str, str]:
        """This process's variables with the environment activated, and nothing of another Airflow."""
        return self.activated({"PATH": os.defpath} | without_airflow(os.environ))

    def activated(self, environ: Mapping[str, str]) -> dict[str, str]:
        return put_first(environ, "PATH", self.bin) | {"VIRTUAL_ENV": str(self.path)}


def require_posix() -> None:
    if sys.platform == "win32":
        raise Failure("Airflow does not run on Windows. Run this command under WSL.")


def ensure_venv(recipe: Recipe, progress: Progress, *, pip_conf: Path | None = None, cwd: Path | None = None) -> Venv:
    """`cwd` is where relative paths in the requirements start."""
    key = hashlib.sha256(msgspec.json.encode([FORMAT, TOOLKIT, recipe, index_environ(pip_conf)], order="sorted"))
    venv = Venv(cache_folder() / "airflow" / f"{recipe.airflow}-{key.hexdigest()[:16]}")
    venv.path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{venv.path}.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        progress.note(f"Waiting for another process that is installing Airflow {recipe.airflow}")
        lock.acquire()
    try:
        # The interpreter is a link, which a cache restored on another machine may leave dangling.
        if venv.installed.exists() and venv.python.exists():
            venv.installed.touch()
        else:
            _build(venv, recipe, progress, pip_conf, cwd)
            _remove_unused(venv.path.parent)
    finally:
        lock.release()
    return venv


def _build(venv: Venv, recipe: Recipe, progress: Progress, pip_conf: Path | None, cwd: Path | None) -> None:
    def uv(*args: str | Path) -> None:
        command = ["pip", *args, "--python", venv.python, "--quiet"]
        done = run_uv(command, pip_conf=pip_conf, cwd=cwd, requirements=recipe.requirements)
        if done.returncode:
            cause = _why_not_built(done.stderr, recipe.python, resolved) or done.stderr
            raise Failure(f"Airflow {recipe.airflow} and the requirements could not be installed:\n{cause}")

    resolved: dict[str, Pin] = {}
    is_large = recipe.preinstalled or set(IMAGE_EXTRAS) <= set(recipe.extras)
    size = " with the image's packages (over a gigabyte)" if is_large else ""
    progress.note(f"Installing Airflow {recipe.airflow}{size}. Later runs reuse it")
    shutil.rmtree(venv.path, ignore_errors=True)
    try:
        _create(venv, recipe.python)
        wanted, picked = venv.path / "wanted.txt", venv.path / "picked.txt"
        airflow = f"apache-airflow[{','.join(recipe.extras)}]=={recipe.airflow}"
        write_lines(picked, pin_lines(recipe.pins))
        resolve = compile_arguments(wanted, picked)
        if not recipe.pins and (day := cut_off(recipe.airflow)):
            write_lines(wanted, [airflow])
            try:
                uv(*resolve, "--exclude-newer", day.isoformat())
            except Failure as failure:
                if "upload date" not in str(failure) and "publish time" not in str(failure):
                    raise
                progress.warn("the package index gives no upload dates, so Airflow gets today's dependencies.")
        write_lines(wanted, [airflow, *(TOOLKIT if recipe.fits_toolkit else ()), *recipe.requirements])
        uv(*resolve)
        text = picked.read_text(encoding="utf-8")
        resolved = pins_in(text)
        lines = [line.partition("# via ")[0].strip() for line in text.splitlines()]
        optional = {name: recipe.pins[name] for name in recipe.preinstalled if name not in resolved}
        own = [*packages_in(recipe.local), *(name for name, pin in resolved.items() if pin.version.startswith("file:"))]
        while True:
            write_lines(picked, [*lines, *pin_lines(optional)])
            try:
                uv("install", "--no-deps", "--requirements", picked, *from_their_files(own))
                break
            except Failure as failure:
                # A live image's list also has packages that are on no index.
                name = next((word for word in re.findall(r"([\w-]+)==", str(failure)) if word in optional), None)
                if name is None or "No solution found" not in str(failure):
                    raise
                progress.warn(f"the image's {name} {optional.pop(name)} is not in the package index, and is left out.")
        if "pymysql" in recipe.preinstalled and "mysqlclient" not in resolved:
            write_lines(venv.site_packages / "MySQLdb.py", ["import pymysql", "pymysql.install_as_MySQLdb()"])
        wanted.unlink()
        picked.replace(venv.installed)
    except BaseException:
        shutil.rmtree(venv.path, ignore_errors=True)
        raise


def _why_not_built(said: str, python: str, resolved: Mapping[str, Pin]) -> str | None:
    """In place of the build's traceback, and of uv's advice, which is for a pyproject.toml."""
    if not (failed := re.search(r"Failed to build `(([\w.-]+)==[^`]+)`", said)):
        return None
    last_words = said.partition("hint:")[0].strip().splitlines()[-1].strip()
    parents = resolved[failed[2]].needed_by if failed[2] in resolved else []
    return (
        f"{failed[1]}{f', needed by {some(parents)},' if parents else ''} has no wheel for Python {python}, "
        f"and its build ended with: {last_words}\n"
        "Require a version that has a wheel, or loosen the pin that holds it back."
    )


def _create(venv: Venv, python: str) -> None:
    ours = f"{sys.version_info.major}.{sys.version_info.minor}"
    # pyenv's shims answer only for the versions that are switched on, so uv does not see the others.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv") / "versions"
    request = sys.executable if python == ours else next(pyenv.glob(f"{python}.*/bin/python"), python)
    done = run_uv(["venv", "--quiet", "--no-project", "--python", request, venv.path], cwd=venv.path.parent)
    if done.returncode:
        raise Failure(
            f"this Airflow runs on Python {python}, which was not found. "
            f"Install it, for example with `uv python install {python}`.\n{done.stderr}"
        )


def _remove_unused(folder: Path) -> None:
    for marker in folder.glob("*/installed.txt"):
        try:
            with FileLock(f"{marker.parent}.lock", timeout=0):
                if time.time() - marker.stat().st_mtime > KEEP_UNUSED_SECONDS:
                    marker.unlink()
                    shutil.rmtree(marker.parent, ignore_errors=True)
        except (Timeout, FileNotFoundError):
            continue
