"""Real uv, with wheels made here in place of an index."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from composerkit.airflow.venvs.packages import TOOLKIT
from composerkit.airflow.venvs.uv import run_uv
from composerkit.testing.emulator import free_port
from composerkit.worker.nodes.overlay import Overlays
from composerkit.worker.trees.tree import read_tree
from tests.worker.support import deploy

pytestmark = pytest.mark.slow


def make_wheel(folder, name, version, requires=None, files=None):
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{info}/METADATA", metadata + (f"Requires-Dist: {requires}\n" if requires else ""))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        for path, text in (files or {}).items():
            wheel.writestr(path, text)
        wheel.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in [*wheel.namelist(), f"{info}/RECORD"]))


def test_requirements_are_installed_before_the_switch(project, worker, tmp_path, monkeypatch):
    wheels, venv, heard = tmp_path / "wheels", tmp_path / "venv", tmp_path / "heard"
    wheels.mkdir()
    for wheel in [
        ("apache_airflow", 2),
        ("apache_airflow", 3),
        ("tool", 1),
        ("tool", 2),
        ("tool", 3, "apache-airflow>2"),
    ]:
        make_wheel(wheels, *wheel)
    (tmp_path / "pip.conf").write_text(f"[global]\nfind-links = {wheels}\n")
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    flags = ["--install", venv / "bin/python", "--pip-conf", tmp_path / "pip.conf"]
    flags += ["--hook", f"echo $COMPOSERKIT_PACKAGES_CHANGED > {heard}"]

    def uv(*args):
        done = run_uv(args)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    def new_container():
        uv("venv", "--clear", "--python", sys.executable, venv)
        uv("pip", "install", "--python", venv, wheels / "apache_airflow-2-py3-none-any.whl")

    def release(pin, exit_code=0):
        deploy(project, {"r.txt": f"tool=={pin}\n", "dags/q.sql": str(pin)})
        return worker.pull(*flags, exit_code=exit_code)

    def state():
        return worker.files["dags/q.sql"], uv("pip", "freeze", "--python", venv)[-1]

    project.write({"environments/base.yaml": "owner: analytics\nrequirements: r.txt\n"})
    new_container()
    release(1)
    assert state() == ("1", "tool==1")
    assert "could not be installed" in release(9, exit_code=1).stderr
    assert "apache-airflow==2" in release(3, exit_code=1).stderr
    assert state() == ("1", "tool==1")
    release(2)
    assert state() == ("2", "tool==2")

    heard.unlink()
    worker.pull(*flags)
    assert not heard.exists()
    new_container()
    worker.pull(*flags)
    assert state() == ("2", "tool==2")
    assert heard.read_text() == "1\n"


def test_a_shipped_wheel_is_installed_from_a_utf_16_list(project, worker, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    project.write({"dags/a.txt": "", "r.txt": "./dags/tool-1-py3-none-any.whl\r\n".encode("utf-16")})
    make_wheel(project.root / "dags", "tool", 1)
    deploy(project, {"environments/base.yaml": "owner: analytics\nrequirements: r.txt"})
    assert run_uv(["venv", "--python", sys.executable, tmp_path / "venv"]).returncode == 0
    worker.pull("--install", python := tmp_path / "venv/bin/python")
    assert run_uv(["pip", "list", "--format", "freeze", "--python", python]).stdout.split() == ["tool==1"]


@pytest.mark.parametrize("lines", ["./dags/tool-1-py3-none-any.whl", "--no-index\n-f ../dags\ntool==1"])
def test_a_wheel_that_is_built_again_under_its_name_is_installed_again(project, worker, tmp_path, monkeypatch, lines):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    project.write({"dags/a.txt": "", "r.txt": lines})
    assert run_uv(["venv", "--python", sys.executable, tmp_path / "venv"]).returncode == 0
    assert run_uv(["venv", "--python", sys.executable, tmp_path / "bare"]).returncode == 0
    overlays = Overlays(tmp_path / "overlays", tmp_path / "bare/bin/python", None)
    for text in ("# first", "# second", "# first"):
        make_wheel(project.root / "dags", "tool", 1, files={"tool.py": text})
        deploy(project, {"environments/base.yaml": "owner: analytics\nrequirements: r.txt"})
        worker.pull("--install", tmp_path / "venv/bin/python")
        assert next(tmp_path.glob("venv/lib/*/site-packages/tool.py")).read_text() == text
        tree = read_tree(worker.current)
        overlay = overlays.ensure(tree.path, tree.contents, None)
        assert (overlay / "site-packages/tool.py").read_text() == text


@pytest.mark.parametrize("line", ["team @ {}/${{INDEX_TOKEN}}/team-1-py3-none-any.whl", "-i ${{INDEX}}\nteam", "team"])
def test_a_token_in_the_path_of_a_url_is_not_told(project, worker, tmp_path, monkeypatch, line):
    url, token = f"http://127.0.0.1:{free_port()}", "t0ken-of-the-index"
    monkeypatch.setenv("INDEX_TOKEN", token)
    monkeypatch.setenv("INDEX", f"{url}/{token}/simple")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {url}/{token}/simple/\n")
    base = "owner: analytics\nrequirements: r.txt"
    deploy(project, {"environments/base.yaml": base, "dags/a.txt": "", "r.txt": line.format(url)})
    assert run_uv(["venv", "--python", sys.executable, tmp_path / "venv"]).returncode == 0
    flags = ["--pip-conf", tmp_path / "pip.conf"] if line == "team" else []
    said = worker.pull("--install", tmp_path / "venv/bin/python", *flags, exit_code=1).stderr
    assert "***/team" in said or "***/simple/team" in said
    assert token not in said


def test_the_lowest_versions_that_airflows_environment_may_get_serve_the_bundle_and_the_log_reader(project, tmp_path):
    deploy(project, {"environments/base.yaml": "owner: a\nrequirements: r.txt", "r.txt": "rich", "dags/a.sql": "1"})
    assert run_uv(["venv", "--python", sys.executable, venv := tmp_path / "venv"]).returncode == 0
    assert run_uv(["pip", "install", "--python", venv, "--resolution", "lowest-direct", *TOOLKIT]).returncode == 0
    script = f"""if True:
        from pathlib import Path
        import composerkit.logs.archive.reader
        from composerkit.logs.archive.store import Archive
        from composerkit.worker.trees.versions import Versions
        bucket, folder = {str(project.bucket)!r}, Path({str(tmp_path)!r})
        (trees := Versions(bucket, folder / "base", folder / "versions", None, 1 << 20)).refresh()
        print((trees.path_of(None) / "dags/a.sql").read_text(), Archive(bucket).days())
    """
    assert subprocess.check_output([venv / "bin/python", "-c", script], cwd=Path(__file__).parents[2]) == b"1 []\n"
