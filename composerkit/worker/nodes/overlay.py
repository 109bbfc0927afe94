"""A release's packages in a folder of their own, laid over Airflow's Python, which is never changed."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from composerkit.airflow.settings import put_first
from composerkit.core.errors import Failure
from composerkit.worker.trees.contents import Contents, digest
from composerkit.worker.trees.folder import OLD_TREES_LAST
from composerkit.worker.trees.loading import packages_digest
from composerkit.worker.trees.system import locked, remove

_STAND_IN = "STAND-IN"
_DESCRIBE = "import json, sys; print(json.dumps([sys.prefix, sys.version, sys.path]))"
# Not the packages themselves on PYTHONPATH: every other Python that a task starts would import them too.
_SITECUSTOMIZE = """\
import importlib, os, site, sys

here = os.path.dirname(__file__)
if os.path.realpath(sys.prefix) == {prefix!r}:
    packages = os.path.join(os.path.dirname(here), "site-packages")
    sys.path.insert(sys.path.index(here), packages)
    site.addsitedir(packages)
sys.path[:] = [path for path in sys.path if path != here]
this = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)  # the one that this file hides
except ImportError:
    sys.modules[__name__] = this
"""


def overlay_environ(overlay: Path | None, environ: dict[str, str]) -> dict[str, str]:
    if overlay is None:
        return environ
    environ = put_first(environ, "PYTHONPATH", overlay / "start")
    return put_first(environ, "PATH", overlay / "site-packages" / "bin")


class Overlays:
    def __init__(self, folder: Path, python: Path, pip_conf: Path | None) -> None:
        self._folder, self._python, self._pip_conf = folder, python, pip_conf
        self._known: dict[str, Path] = {}  # by the digest of the requirements

    def ensure(self, tree: Path, contents: Contents, in_use: Path | None) -> Path | None:
        """None for a release without requirements."""
        if not (requirements := packages_digest(tree, contents.files)):
            return None
        if (known := self._known.get(requirements)) and known.exists():
            known.touch()
            return known
        prefix, version, paths = self._describe()
        sites = [Path(path) for path in paths if path.endswith(("site-packages", "dist-packages"))]
        installed = [info for site in sites for info in sorted(site.glob("*.dist-info"))]
        # A new image under an old folder needs other packages.
        base = [prefix, version, *(info.name for info in installed)]
        overlay = self._folder / digest({"requirements": requirements, "base": base})
        self._folder.mkdir(parents=True, exist_ok=True)
        with locked(self._folder.with_suffix(".lock")):
            if not overlay.exists():
                self._build(overlay, tree, contents, prefix, sites, installed)
            for used in filter(None, (overlay, in_use)):
                os.utime(used)
            for old in self._folder.iterdir():
                if time.time() - old.stat().st_mtime > OLD_TREES_LAST:
                    remove(old)
        self._known[requirements] = overlay
        return overlay

    def _describe(self) -> tuple[str, str, list[str]]:
        done = subprocess.run([self._python, "-c", _DESCRIBE], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        try:
            prefix, version, paths = json.loads(done.stdout.splitlines()[-1])
        except (IndexError, ValueError):
            raise Failure(f"{self._python} does not run as a Python. Name Airflow's with --install.") from None
        return os.path.realpath(prefix), version, paths

    def _build(
        self, overlay: Path, tree: Path, contents: Contents, prefix: str, sites: list[Path], installed: list[Path]
    ) -> None:
        from composerkit.worker.packages import install

        draft = self._folder / "draft"
        target = draft / "site-packages"
        remove(draft)
        target.mkdir(parents=True)
        try:
            for info in installed:
                _stand_in_for(info, target)
            install(tree, contents, self._python, self._pip_conf, target=target)
            for marker in list(target.glob(f"*.dist-info/{_STAND_IN}")):
                remove(marker.parent)
            for site in sites:
                for folder in target.iterdir():
                    if (site / folder.name / "__init__.py").exists():
                        _complete(folder, site / folder.name)
            (draft / "start").mkdir()
            (draft / "start/sitecustomize.py").write_text(_SITECUSTOMIZE.format(prefix=prefix), encoding="utf-8")
            draft.rename(overlay)
        finally:
            remove(draft)


def _stand_in_for(info: Path, target: Path) -> None:
    """A package's description without its files, so that uv installs only what Airflow's Python lacks."""
    copy = target / info.name
    if copy.exists() or not (info / "METADATA").exists():
        return
    copy.mkdir()
    for name in ("METADATA", "WHEEL", "direct_url.json"):
        if (info / name).exists():
            shutil.copyfile(info / name, copy / name)
    (copy / _STAND_IN).touch()
    names = [*os.listdir(copy), "RECORD"]
    (copy / "RECORD").write_text("".join(f"{info.name}/{name},,\n" for name in names), encoding="utf-8")


def _complete(folder: Path, original: Path) -> None:
    """A provider adds to the package `airflow`. Python would prefer the whole one, with the old provider in it."""
    if folder.is_symlink() or not (folder.is_dir() and original.is_dir()) or (folder / "__init__.py").exists():
        return
    for entry in original.iterdir():
        if os.path.lexists(folder / entry.name):
            _complete(folder / entry.name, entry)
        else:
            (folder / entry.name).symlink_to(entry)
