"""The first tests resolve against a private index of made-up packages; the last against the real one."""

import base64
import os
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from msgspec.structs import replace

from composerkit.checks.definitions.packages import check_packages
from composerkit.core.data import cache
from composerkit.core.findings import has_errors
from composerkit.core.progress import SILENT
from composerkit.definitions import Project
from composerkit.operations.check.operation import _resolved
from composerkit.operations.check.venv import recipe_for
from tests.support.definitions import AIRFLOW_3, COMPOSER_3, load
from tests.support.offline import NOWHERE

WHEELS = {
    ("apache_airflow", "2.11.1"): ["urllib3>=2"],
    ("apache_airflow", "3.3.1"): [],
    ("urllib3", "1.26"): [],
    ("urllib3", "2.0"): [],
    ("urllib3", "2.5"): [],
    ("middle", "1"): ["urllib3<2"],
    ("legacy", "1"): ["middle"],
    ("provider", "1"): ["apache-airflow>=2"],
    ("provider", "2"): ["apache-airflow>=3"],
    ("polite", "1"): ["urllib3"],
    ("direct", "1"): ["urllib3<2"],
}
IMAGE = {"apache-airflow": "2.11.1+composer", "URLLib3": "2.0"}


class PrivateIndex(SimpleHTTPRequestHandler):
    def send_head(self):
        if self.headers.get("Authorization") == f"Basic {base64.b64encode(b'me:hunter2').decode()}":
            return super().send_head()
        return self.send_error(401)

    def log_message(self, *args):
        pass


@pytest.fixture
def index(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("UV_") and "INDEX" in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    for (name, version), needs in WHEELS.items():
        folder = tmp_path / "index" / name.replace("_", "-")
        folder.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {need}" for need in needs)]
            wheel.writestr(f"{name}-{version}.dist-info/METADATA", "\n".join(["Metadata-Version: 2.1", *fields]))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(PrivateIndex, directory=tmp_path / "index")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://me:hunter2@127.0.0.1:{server.server_port}"
        server.shutdown()


def check(project, text, runs=f"image: {COMPOSER_3}", index=None, preinstalled=None, keeps=False):
    own = f"{runs}\nrequirements: r.txt\n" + "pip_conf: pip.conf" * bool(index)
    env = load(project, own, files={"r.txt": text, "pip.conf": f"[global]\nindex-url = {index}\n"})
    return [str(finding) for finding in check_packages(env, preinstalled, keeps=keeps)]


@pytest.mark.slow
def test_only_a_good_answer_to_the_same_question_is_kept(project, index, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    ask = partial(check, project, runs="airflow: 2.11.1", index=index, keeps=True)
    (tmp_path / "index/polite").rename(tmp_path / "polite")
    assert ask("polite")
    (tmp_path / "polite").rename(tmp_path / "index/polite")
    assert not ask("polite")
    assert ask("direct")
    shutil.rmtree(tmp_path / "index/polite")
    assert not ask("polite")
    assert ask("polite", keeps=False)


@pytest.mark.slow
def test_environments_that_differ_only_in_their_images_packages_each_get_an_answer(project, index):
    check(project, "direct", index=index, preinstalled=IMAGE)  # which writes the files
    for name, listed in (("a", "urllib3==1.26"), ("b", "urllib3==2.0\napache-airflow==2.11.1")):
        keys = f"image: {COMPOSER_3}\nrequirements: r.txt\npip_conf: pip.conf\nimage_packages: {name}.txt\n"
        project.write({f"{name}.txt": listed, f"environments/{name}.yaml": f"{keys}bucket: ./{name}"})
    envs = [Project(project.root).load(name) for name in "ab"]
    assert [has_errors(found) for _, found in _resolved(envs, SILENT, {})] == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "start", "words"),
    [
        ("provider==1\nurllib3<2", "r.txt:2:1: error package-conflict", ["apache-airflow", "depends on urllib3>=2"]),
        (
            "legacy",
            "r.txt:1:1: error package-conflict",
            ["`legacy`", "urllib3 2.0 with 1.26 for middle 1", "apache-airflow", "depends on urllib3>=2"],
        ),
        ("provider", "r.txt:1:1: error package-conflict", ["apache-airflow 2.11.1", "Pin provider==1"]),
        ("urllib3\nmiddle==7", "r.txt:2:1: error package-conflict", ["no version of middle==7"]),
        ("urllib3==2.5", "r.txt:1:1: warning replaced-package", ["urllib3 2.0 with 2.5"]),
    ],
)
def test_a_conflict_names_both_sides(project, index, text, start, words):
    [finding] = check(project, text, index=index, preinstalled=IMAGE)
    assert finding.startswith(start)
    assert [word for word in words if word not in finding] == []


@pytest.mark.slow
def test_each_line_at_fault_is_named_in_one_run_and_no_other(project, index):
    text = "polite\nlegacy\nprovider==2\nabsent==1\ndirect"
    found = check(project, text, index=index, preinstalled=IMAGE | {"a-private-one": "1"})
    assert [finding.partition(" package-conflict")[0] for finding in found] == [f"r.txt:{n}:1: error" for n in "2345"]
    assert "middle" in found[0]
    assert max(map(len, found)) < 300


@pytest.mark.slow
def test_a_pin_of_another_airflow_does_not_hide_the_next_conflict(project):
    definition = f"owner: analytics\nimage: {COMPOSER_3}\nrequirements: r.txt\n"
    project.write(
        {"environments/base.yaml": definition, "dags/a.sql": "", "r.txt": "apache-airflow==2.9.3\npandas<1.5"}
    )
    findings = project.json("check", "--deep", exit_code=3)["findings"]
    assert [(each["rule"], each["location"]["line"]) for each in findings] == [("package-conflict", n) for n in (1, 2)]


@pytest.mark.slow
def test_a_package_of_the_image_that_no_index_has_is_no_conflict(project, index):
    [finding] = check(project, "urllib3==2.5", index=index, preinstalled=IMAGE | {"private": "1"})
    assert "warning replaced-package" in finding


@pytest.mark.slow
def test_what_fits_passes_and_plain_airflow_is_held_to_its_release(project, index):
    assert check(project, "provider==1\nurllib3", index=index, preinstalled=IMAGE) == []
    assert check(project, "legacy", "airflow: 3.3.1", index) == []
    [finding] = check(project, "legacy", "airflow: 2.11.1", index)
    assert "error package-conflict" in finding


@pytest.mark.slow
def test_an_index_that_gives_no_answer_is_a_warning_without_its_password(project, index):
    for url in (f"http://me:hunter2@{NOWHERE}", index.replace("hunter2", "hunter2x")):
        [finding] = check(project, "legacy", index=url)
        assert finding.startswith("r.txt: warning unchecked-packages")
        assert "hunter2" not in finding
        assert "cause:" not in finding


def test_no_index_is_needed_to_say_that_there_is_no_list_or_nothing_to_install(project):
    nowhere = f"http://{NOWHERE}"
    [finding] = check(project, "humanize", "image: composer-3-airflow-3.2.2-build.8", nowhere)
    assert "warning unchecked-packages" in finding
    assert "no package list for composer-3-airflow-3.2.2-build.8" in finding
    assert check(project, "Pandas>=2\nrequests", index=nowhere) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("image", "text", "words"),
    [
        (COMPOSER_3, "humanize==4.9.0", "warning replaced-package"),
        (COMPOSER_3, "pandas<1.5", "error package-conflict: `pandas<1.5` would replace"),
        (COMPOSER_3, "sqlalchemy>=2", "error package-conflict: `sqlalchemy>=2` would replace"),
        (AIRFLOW_3, "protobuf<4", "error package-conflict: `protobuf<4` would replace"),
        ("composer-3-airflow-2.11.1-build.20", "protobuf<4", "warning package-conflict"),
    ],
)
def test_against_a_real_image(project, image, text, words):
    assert words in check(project, text, f"image: {image}")[-1]


@pytest.mark.parametrize(
    "text",
    [
        "./data/libs/team-1-py3-none-any.whl",
        "data/libs/team-1-py3-none-any.whl[x] ; os_name == 'posix'",
        "team @ file:data/libs/team-1-py3-none-any.whl",
        "--find-links ../data/libs\nteam==1",
    ],
)
def test_a_shipped_wheel_is_found_under_its_name_in_the_bucket(project, tmp_path, monkeypatch, text):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    wheel = project.root / "built wheels" / "team-1-py3-none-any.whl"
    wheel.parent.mkdir()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("team-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: team\nVersion: 1")
    own = "requirements: r.txt\nsources: [{from: built wheels, to: data/libs}]"
    env = load(project, own, files={"r.txt": f"--no-index\n{text}"})
    assert check_packages(env) == []

    env = replace(env, airflow="3.3.1")
    assert wheel.parent.as_uri() in recipe_for(env).requirements[1]
    release = tmp_path / "release"
    shutil.copytree(wheel.parent, release / "data/libs")
    (release / "requirements").mkdir()
    (release / "requirements/analytics.txt").write_text(text)
    assert (release / "data/libs").as_uri() in recipe_for(env, release=release).requirements[0]
