"""Real uv, on a folder of empty wheels in place of an index."""

import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from composerkit.airflow.venvs import venv as venvs
from composerkit.airflow.venvs.packages import Recipe
from composerkit.airflow.venvs.uv import index_environ
from composerkit.airflow.venvs.venv import ensure_venv
from composerkit.core.errors import Failure
from composerkit.core.progress import SILENT, Progress
from composerkit.definitions import Project
from composerkit.operations.check.venv import recipe_for
from tests.support.airflow import IMAGES

RECIPE = Recipe(airflow="2.11.1", python="3.11", pins={"apache-airflow": "2.11.1", "core": "1", "extra": "1"})
WHEELS = {"apache_airflow-2.11.1": "core<3", "core-1": "", "core-2": "", "core-3": "", "extra-1": "", "extra-2": ""}


@pytest.fixture
def build(tmp_path, monkeypatch):
    (wheels := tmp_path / "wheels").mkdir()
    for stem, needs in WHEELS.items():
        name, version = stem.split("-")
        with zipfile.ZipFile(wheels / f"{stem}-py3-none-any.whl", "w") as wheel:
            requires = f"Requires-Dist: {needs}\n" if needs else ""
            wheel.writestr(
                f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"
            )
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{stem}.dist-info/RECORD", "")
            wheel.writestr(f"{name}.py", f"VERSION = {version!r}")
    (tmp_path / "index").mkdir()
    pip_conf = tmp_path / "pip.conf"
    pip_conf.write_text(f"[global]\nindex-url = {(tmp_path / 'index').as_uri()}\nfind-links = {wheels}\n")
    monkeypatch.setattr(venvs, "TOOLKIT", ())
    monkeypatch.setenv("COMPOSERKIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    python = "{}.{}".format(*sys.version_info)
    return lambda progress=SILENT, **changes: ensure_venv(
        replace(RECIPE, **{"python": python, **changes}), progress, pip_conf=pip_conf
    )


@pytest.mark.parametrize(
    ("changes", "installed"),
    [
        ({}, {"core==1"}),
        ({"preinstalled": ("core", "extra")}, {"core==1", "extra==1"}),
        ({"requirements": ("extra",)}, {"core==1", "extra==1"}),
        ({"requirements": ("core>=2",), "preinstalled": ("core", "extra")}, {"core==2", "extra==1"}),
    ],
)
def test_the_image_keeps_its_pins_where_the_requirements_allow(build, changes, installed):
    venv = build(**changes)
    assert set(venv.installed.read_text().split()) == {"apache-airflow==2.11.1", *installed}
    version = subprocess.check_output([venv.python, "-c", "import core; print(core.VERSION)"], text=True).strip()
    assert f"core=={version}" in installed


def test_a_conflict_is_explained_and_leaves_nothing(build, tmp_path):
    with pytest.raises(Failure, match="core<3"):
        build(requirements=("core==3",))
    assert not list((tmp_path / "cache").glob("airflow/*/"))


def test_a_package_that_does_not_build_is_named_with_what_needs_it(build, tmp_path):
    files = {
        "PKG-INFO": "Metadata-Version: 2.2\nName: core\nVersion: 2.5\n",
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
        "backend.py": "import pkg_resources",
    }
    with zipfile.ZipFile(tmp_path / "wheels/core-2.5.zip", "w") as source:
        for name, text in files.items():
            source.writestr(f"core-2.5/{name}", text)
    with pytest.raises(Failure, match=r"core==2\.5, needed by apache-airflow, has no wheel .*pkg_resources") as caught:
        build(pins={"apache-airflow": "2.11.1"})
    assert "Traceback" not in str(caught.value)
    assert "pyproject" not in str(caught.value)


def test_builders_at_the_same_time_build_once(build):
    notes, progress = [], Progress()
    progress.note = notes.append
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(build, [progress] * 3))) == 1
    assert sum(note.startswith("Installing") for note in notes) == 1


def test_a_half_built_environment_is_built_again(build):
    venv = build()
    venv.installed.unlink()
    (venv.path / "litter").touch()
    assert build().installed.exists()
    assert not (venv.path / "litter").exists()


def test_long_unused_environments_go(build):
    old, recent = build(), build(requirements=("extra==1",))
    os.utime(old.installed, (0, 0))
    build(requirements=("extra==2",))
    assert (old.path.exists(), recent.path.exists()) == (False, True)


def test_a_missing_python_is_named(build):
    with pytest.raises(Failure, match=r"Python 3\.99, which was not found"):
        build(python="3.99")


def test_pip_conf_as_windows_saves_it(tmp_path):
    pip_conf = tmp_path / "pip.conf"
    pip_conf.write_bytes(b"\xef\xbb\xbf[global]\r\nExtra_Index_Url =\r\n  https://a:p%40ss@one\r\n  https://two\r\n")
    assert index_environ(pip_conf)["UV_INDEX"] == "https://a:p%40ss@one https://two"


def test_a_broken_pip_conf_is_not_quoted(tmp_path):
    (tmp_path / "pip.conf").write_text("index-url = https://ann:hunter2@index\n")
    with pytest.raises(Failure, match=r"\[global\]") as caught:
        index_environ(tmp_path / "pip.conf")
    assert "hunter2" not in str(caught.value)


def recipe_with(project, files):
    base = f"owner: analytics\nimage: {IMAGES['2.11']}\nrequirements: requirements.txt\n"
    required = "Humanize==4.9.0\napache-airflow-providers-slack\napache-airflow-providers-google\n"
    project.write({"environments/base.yaml": base, "requirements.txt": required, "dags/lib/util.py": "", **files})
    return recipe_for(Project(project.root).load("local"))


@pytest.mark.parametrize(
    ("text", "needs_image"),
    [
        ("import os, json as j\nfrom airflow.operators.bash import BashOperator\nfrom . import x", False),
        ("from lib.util import x\nimport humanize", False),
        ("from airflow.providers.slack.notifications.slack import x", False),
        ("import requests", False),
        ("import datetmie, pandsa\nfrom shraed.maths import x", False),
        ("from airflow.providers.gogle.cloud import x\nfrom airflow.providers.amazon.aws import y", False),
        ("from airflow.operators.pyhton import x\nfrom airflow.operators.bsh import y", False),
        ("import os, pandas as pd", True),
        ("import sklearn", True),
        ("import OpenSSL", True),
        ("import apache_beam", True),
        ("from airflow.hooks.dbapi import x", True),
        ("\ufeffimport pandas\r\n", True),
        ("def load():\n    from google.cloud import bigquery", True),
        ("from airflow.providers.google.cloud.operators.kubernetes_engine import x", True),
        ("from airflow.providers import http", True),
        ("from airflow.operators.gcs_to_bq import x", True),
        ("SqlSensor(conn_id='warehouse')", True),
    ],
)
def test_the_image_is_installed_for_code_that_may_need_it(project, text, needs_image):
    assert ("pandas" in recipe_with(project, {"dags/a.py": text}).preinstalled) == needs_image


def test_giants_come_only_when_mentioned(project):
    recipe = recipe_with(project, {"dags/a.yaml": "operator: airflow.providers.google.cloud.operators.ray.Submit"})
    assert "ray" in recipe.preinstalled
    assert "tensorflow" not in recipe.preinstalled


def test_a_package_of_the_image_that_no_index_has_is_left_out(build):
    warnings, progress = [], Progress()
    progress.warn = warnings.append
    venv = build(progress, pins={**RECIPE.pins, "private": "7"}, preinstalled=("extra", "private"))
    assert set(venv.installed.read_text().split()) == {"apache-airflow==2.11.1", "core==1", "extra==1"}
    assert warnings == ["the image's private 7 is not in the package index, and is left out."]
