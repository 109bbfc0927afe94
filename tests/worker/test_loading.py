"""Which changes take an install and a restart."""

import pytest

from composerkit.airflow.venvs.uv import packages_in
from composerkit.worker.trees.record import read_record
from tests.worker.support import deploy

BASE = "owner: analytics\nrequirements: r.txt\nsources: [{from: lib, to: data/lib}, {from: d, to: data}]"


@pytest.mark.parametrize("only", [(), ("lib",)])
@pytest.mark.parametrize(
    ("line", "file", "other"),
    [
        ("./data/lib/team.zip", "lib/team.zip", "lib/a-1.0.tar.gz"),
        ("./data/lib", "lib/team/a.py", "d/a-1.0.tar.gz"),
        ("-f ../data/lib", "lib/team-1.0.tar.gz", "lib/notes.txt"),
        ("-f ../data/lib/links.html", "lib/links.html", "lib/notes.txt"),
        ("team @ file:data/lib/a-1%2Bx.zip", "lib/a-1+x.zip", "lib/notes.txt"),
    ],
)
def test_the_packages_change_with_the_files_that_the_requirements_name(project, worker, line, file, other, only):
    def packages(files):
        deploy(project, files, *only)
        worker.pull()
        return read_record(worker.current).packages

    deploy(project, {"environments/base.yaml": BASE, "r.txt": line, file: "1", other: "1", "d/a.csv": "1"})
    assert packages({other: "2"}) == packages({other: "3"}) != packages({file: "2"})
    assert (project.bucket / "requirements/analytics.txt").read_text() == line


def test_an_archive_names_its_package():
    files = ["data/My_Lib-1.0-py3-none-any.whl", "a-b2-2.0.TAR.GZ", "v-1/team.zip", "lib/a-1.py", "--x-1.zip"]
    assert packages_in(files) == ["a-b2", "my-lib"]
