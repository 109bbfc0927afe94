import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from composerkit.definitions.requirements.reader import parse_requirements, read_requirements
from tests.support.definitions import COMPOSER_3, load, rules

ON_COMPOSER = f"image: {COMPOSER_3}\nrequirements: r.txt\n"
PLAIN = "airflow: 3.3.1\nrequirements: r.txt\n"


def read(project, text, own=ON_COMPOSER, files=None):
    return read_requirements(load(project, own, files={"r.txt": text, **(files or {})}))


def test_a_file_is_read_as_pip_reads_it(project):
    text = """
        # a comment \\
        Humanize==4.9.0  # why
        requests[Socks, security] >= 2, \\
            < 3
        old-thing==1 ; python_version < "3.11"
        new_thing==2 ; python_full_version >= "3.11.8" and sys_platform == "linux"
        -r more/base.txt
    """
    found = read(
        project, text, files={"more/base.txt": "--requirement=deep.txt\nrequests!=2.5", "more/deep.txt": "a.B"}
    )
    expected = {"humanize": "==4.9.0", "requests": "[security,socks]!=2.5,<3,>=2", "new-thing": "==2", "a-b": ""}
    assert (found.packages, found.findings) == (expected, [])
    assert str(found.locations["a-b"]) == "more/deep.txt:1:1"
    assert parse_requirements(found.data, load(project, ON_COMPOSER).target).packages == expected


def test_a_file_without_includes_travels_byte_for_byte(project):
    text = b"\xef\xbb\xbfhumanize==4.9.0\r\n\r\n# note\r\n"
    found = read(project, text)
    assert (found.data, found.packages) == (text, {"humanize": "==4.9.0"})
    assert parse_requirements(text).packages == found.packages


def test_local_constraints_limit_only_what_is_asked_for(project):
    found = read(project, "-c pins.txt\nhumanize", files={"pins.txt": "humanize==4.9.0\nother==1"})
    assert found.packages == parse_requirements(found.data).packages == {"humanize": "==4.9.0"}


@pytest.mark.parametrize(
    "line",
    [
        "teamlib @ git+https://git.example.com/teamlib@v1",
        "git+ssh://git@git.example.com/teamlib.git#egg=teamlib",
        "--extra-index-url https://${TOKEN}@example.com/simple",
        "-r https://example.com/r.txt",
    ],
)
def test_only_composer_refuses_what_comes_from_no_index(project, line):
    [finding] = read(project, f"humanize\n{line}").findings
    assert str(finding).startswith("r.txt:2:1: error unsupported-requirement")
    plain = read(project, f"humanize\n{line}", PLAIN)
    assert (plain.findings, plain.lines) == ([], ["humanize", line])


@pytest.mark.parametrize(
    ("line", "on_workers"),
    [
        ("-e .", "error"),
        ("-e ./dags/lib", "error"),
        ("-e git+https://git.example.com/teamlib#egg=teamlib", "error"),
        (".[dev]", "error"),
        ("./libs/teamlib", "error"),
        ("teamlib-1.0-py3-none-any.whl", "error"),
        ("teamlib @ file:libs/teamlib", "error"),
        ("./dags/gone-1-py3-none-any.whl", "error"),
        ("--find-links wheels", "error"),
        ("/opt/wheels/a-1-py3-none-any.whl", "warning"),
        ("a @ file:///opt/a", "warning"),
        ("./dags/lib/a-1-py3-none-any.whl[x] ; os_name == 'posix'", None),
        ("${WHEELS}/a-1-py3-none-any.whl", None),
    ],
)
def test_workers_install_from_a_path_only_if_they_have_it(project, line, on_workers):
    files = {"r.txt": line, "dags/lib/a-1-py3-none-any.whl": "", "libs/teamlib/setup.py": ""}
    assert rules(project, ON_COMPOSER, files=files) == ["error unsupported-requirement"]
    assert rules(project, PLAIN) == ([f"{on_workers} unsupported-requirement"] if on_workers else [])


def test_a_wheel_that_the_sources_leave_out_is_not_carried(project):
    own = f"{PLAIN}sources: [{{from: dags, to: dags, exclude: ['*.whl']}}]"
    files = {"r.txt": "./dags/a-1-py3-none-any.whl", "dags/a-1-py3-none-any.whl": "", "dags/a.txt": ""}
    assert rules(project, own, files=files) == ["error unsupported-requirement"]


def test_workers_take_no_option_after_a_package_but_its_hash(project):
    [finding] = read(project, "a==1 --hash=sha256:00\nb==1 --config-settings x=y", PLAIN).findings
    assert str(finding).startswith("r.txt:2:1: error unsupported-requirement")


def test_an_environment_for_up_alone_may_install_its_own_checkout(project):
    own = f"{PLAIN}bucket: ./.composerkit/dev/bucket"
    assert rules(project, own, files={"r.txt": "-e ."}) == ["warning unsupported-requirement"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "latin-1"])
def test_any_encoding_that_pip_reads_travels_as_utf_8(project, encoding):
    start = "# coding: latin-1\n" if encoding == "latin-1" else "\ufeff"
    data = f"{start}humanize==4.9.0  # é\r\n".encode(encoding)
    for found in (read(project, data), read(project, f"{start}-r b.txt".encode(encoding), files={"b.txt": data})):
        assert (found.findings, found.packages) == ([], {"humanize": "==4.9.0"})
        assert "humanize==4.9.0" in found.data.decode("utf-8")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("humanize=4.9", "error invalid-requirement"),
        ("humanize 4.9", "error invalid-requirement"),
        ("--indexurl x", "error invalid-requirement"),
        ("-r r.txt", "error invalid-requirement"),
        (b"caf\xe9==1", "error unreadable-file"),
        ("-r gone.txt", "error missing-file"),
        ("a==1\nA==2", "error package-conflict"),
        ("apache-airflow[google]==2.10.5", "error package-conflict"),
        ("a==1 \\\n --hash=sha256:00\nb==1 --hash=sha256:00", "warning ignored-pip-option"),
        ("-c https://example.com/constraints.txt", "warning ignored-pip-option"),
    ],
)
def test_faults(project, text, expected):
    assert rules(project, ON_COMPOSER, files={"r.txt": text}) == [expected]


def test_an_index_line_is_only_a_warning_once_pip_conf_names_the_index(project):
    files = {"r.txt": "-i https://example.com/simple\napache-airflow>=2.11", "pip.conf": ""}
    assert rules(project, f"{ON_COMPOSER}pip_conf: pip.conf", files=files) == ["warning ignored-pip-option"]


@pytest.mark.parametrize(
    "line",
    [
        "--extra-index-url https://me:hunter2@example.com/simple",
        "lib @ git+https://hunter2hunter2hunter2@example.com/lib",
        "lib @ https://example.com/lib.whl?private_token=hunter2",
    ],
)
def test_a_credential_never_travels_and_is_never_echoed(project, line):
    found = read(project, f"humanize\n{line}", PLAIN)
    assert [finding.rule for finding in found.findings] == ["credential-in-requirements"]
    assert "hunter2" not in repr(found)
    commented = read(project, f"humanize\n# {line}", PLAIN)
    assert (commented.findings, commented.data) == ([], b"humanize\n")


@settings(max_examples=80)
@given(st.lists(st.sampled_from([*"aB1.-_[],;#@\\\n <>=!~*'", "==", "-r ", "os_name", "://"]), max_size=12))
def test_any_text_gives_packages_that_read_back_the_same(pieces):
    packages = parse_requirements("".join(pieces)).packages
    assert parse_requirements("\n".join(name + rest for name, rest in packages.items())).packages == packages


def test_a_partial_sync_leaves_no_requirement_without_its_file(project):
    base = "owner: analytics\nrequirements: r.txt\nsources: [{from: lib, to: data/lib}]"
    project.write({"environments/base.yaml": base, "r.txt": "./data/lib/a-1.whl", "lib/a-1.whl": "1"}).run(
        "sync", "local"
    )
    project.write({"r.txt": "./data/lib/a-2.whl", "lib/a-1.whl": None, "lib/a-2.whl": "2"})
    assert "would name ./data/lib/a-1.whl" in project.run("sync", "local", "lib", exit_code=3).stderr
    assert "would name ./data/lib/a-2.whl" in project.run("sync", "local", "r.txt", exit_code=3).stderr
    project.run("sync", "local", "lib", "r.txt")
    assert (project.bucket / "requirements/analytics.txt").read_text() == "./data/lib/a-2.whl"
    assert not project.json("sync", "local")["changes"]


def test_a_partial_sync_outlasts_a_lost_pack_of_the_requirements(project):
    project.write(
        {"environments/base.yaml": "owner: analytics\nrequirements: r.txt", "r.txt": "rich", "dags/a.sql": "1"}
    )
    project.run("sync", "local")
    [pack] = project.bucket.rglob("*.pack")
    pack.unlink()
    project.write({"dags/a.sql": "2"}).run("sync", "local", "dags/a.sql")
    assert (project.bucket / "dags/a.sql").read_text() == "2"


def test_a_partial_sync_is_refused_if_the_requirements_are_lost_altogether(project):
    project.write({"environments/base.yaml": "owner: analytics\nrequirements: r.txt", "r.txt": "rich"})
    project.write({"dags/a.sql": "1"}).run("sync", "local")
    for path in (*project.bucket.rglob("*.pack"), project.bucket / "requirements/analytics.txt"):
        path.unlink()
    project.write({"dags/a.sql": "2", "dags/b.sql": "1"})
    assert "Name it too" in project.run("sync", "local", "dags/a.sql", exit_code=3).stderr


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ("# ours\nlib @ git+https://example.org/lib@v1\nRich == 13", True),
        ("rich==13\nlib @ git+https://example.org/lib@v2", False),
        ("rich==13\nlib @ git+https://example.org/lib@v1\n--pre", False),
    ],
)
def test_two_lists_are_the_same_if_they_install_the_same(other, same):
    first = parse_requirements("rich==13\nlib @ git+https://example.org/lib@v1")
    assert first.same_as(parse_requirements(other)) == same
