"""Several repositories in one bucket."""

from tests.releases.support import actions, dag, everything, live


def test_an_owner_prunes_only_what_nobody_else_deployed(project, neighbour):
    project.write({"dags/banner.py": "a = 1"}).run("sync", "local")
    neighbour.write({"dags/sales.py": ""}).run("sync", "local", "--prune")
    assert list(live(project.bucket)) == ["dags/banner.py", "dags/sales.py"]

    before = everything(project.bucket)
    refusal = neighbour.write({"dags/banner.py": "b = 2"}).run("sync", "local", exit_code=3).stderr
    assert "analytics deploys other content to dags/banner.py" in refusal
    assert "--take-over analytics" in refusal
    assert everything(project.bucket) == before


def test_equal_bytes_are_shared_until_the_last_owner_drops_them(project, neighbour):
    project.write({"dags/a.txt": "", "dags/common.txt": "same"}).run("sync", "local")
    neighbour.write({"dags/b.txt": "", "dags/common.txt": "same"}).run("sync", "local")
    assert actions(project.write({"dags/common.txt": None}).json("sync", "local")) == {"dags/common.txt": "leave"}
    assert "dags/common.txt" in live(project.bucket)
    neighbour.write({"dags/common.txt": None}).run("sync", "local")
    assert "dags/common.txt" not in live(project.bucket)


def test_a_dag_id_that_another_owner_uses_is_refused(project, neighbour):
    project.write({"dags/load.py": dag("daily_load")}).run("sync", "local")
    refusal = neighbour.write({"dags/other.py": dag("daily_load")}).run("sync", "local", exit_code=3).stderr
    assert "`daily_load` in dags/other.py (sales) is already used by dags/load.py (analytics)" in refusal


def test_a_repository_is_split_by_taking_over_files(project, neighbour):
    project.write({"dags/keep.txt": "1", "dags/same.txt": "2", "dags/moved.py": dag("moved")}).run("sync", "local")
    neighbour.write({"dags/same.txt": "2", "dags/moved.py": dag("moved", "@hourly")})
    taken = neighbour.json("sync", "local", "--take-over", "analytics")
    assert actions(taken) == {"dags/moved.py": "change", "dags/same.txt": "adopt"}
    assert {each["owner"]: each["files"] for each in project.json("status", "local", "--exit-code")["owners"]} == {
        "analytics": 1,
        "sales": 2,
    }
    assert not project.write({"dags/same.txt": None, "dags/moved.py": None}).json("sync", "local")["changed"]

    project.write({"dags/keep.txt": "bad"}).run("sync", "local")
    assert "dags/moved.py stays as it is" in project.run("rollback", "local", 1).stderr
    neighbour.run("rollback", "local")
    assert live(project.bucket) == {
        "dags/keep.txt": b"1",
        "dags/same.txt": b"2",
        "dags/moved.py": dag("moved").encode(),
    }


def test_an_owner_is_renamed_by_retiring_the_old_name(project):
    project.write({"dags/a.txt": "1", "r.txt": "humanize\n"})
    project.write({"environments/base.yaml": "owner: analytics\nrequirements: r.txt"}).run("sync", "local")
    project.write({"environments/base.yaml": "owner: insights\nrequirements: r.txt"})
    project.run("sync", "local", "--retire", "analytics")
    assert list(live(project.bucket)) == ["dags/a.txt", "requirements/insights.txt"]
    assert [each["owner"] for each in project.json("status", "local")["owners"]] == ["insights"]
    assert not project.json("sync", "local", "--retire", "analytics")["changed"]


def test_a_misspelt_owner_is_not_taken_over(project, neighbour):
    project.write({"dags/a.txt": "1"}).run("sync", "local")
    refusal = neighbour.write({"dags/b.txt": ""}).run("sync", "local", "--take-over", "analytcs", exit_code=3)
    assert "Did you mean `analytics`?" in refusal.stderr


def test_an_owner_name_is_bound_to_its_remote_and_no_credential_is_stored(project):
    project.commit({"dags/a.txt": "1"})
    project.git("remote", "add", "origin", "https://gitlab-ci-token:s3cret-token@git.example.org/data/dags.git")
    project.run("sync", "local")
    assert not any(b"s3cret" in data for data in everything(project.bucket).values())

    project.git("remote", "set-url", "origin", "git@git.example.org:data/dags.git")
    project.run("sync", "local")
    project.git("remote", "set-url", "origin", "git@git.example.org:data/copied.git")
    assert "belongs to git.example.org/data/dags" in project.run("sync", "local", exit_code=3).stderr
    project.run("sync", "local", "--take-over", "analytics")
    project.run("sync", "local")


def test_two_owners_cannot_give_workers_different_values(project, neighbour):
    project.write({"dags/a.txt": "", "environments/base.yaml": "owner: analytics\nenv: {REGION: eu}"}).run(
        "sync", "local"
    )
    neighbour.write({"dags/b.txt": "", "environments/base.yaml": "owner: sales\nenv: {REGION: us}"})
    assert "analytics and sales set REGION to different values" in neighbour.run("sync", "local", exit_code=3).stderr
    neighbour.write({"environments/base.yaml": "owner: sales\nenv: {REGION: eu}"}).run("sync", "local")
