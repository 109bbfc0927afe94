"""`sync` through the command line, on a local folder."""

import os
import subprocess
import sys

import pytest

from composerkit.core.errors import Failure
from tests.releases.support import Spy, actions, by_hand, dag, everything, live, sync_through


def test_a_sync_makes_the_bucket_match_and_a_second_writes_nothing(project):
    project.write({"dags/a.py": dag("a"), "dags/sql/q[eu] 1%#é.sql": "select 1", "plugins/p.py": "x = 1"})
    first = project.json("sync", "local")
    assert (first["release"], first["totals"]["add"]) == (1, 3)
    assert live(project.bucket) == {
        name: data for name, data in live(project.root).items() if "environments" not in name
    }

    os.utime(project.root / "dags/a.py", (0, 0))
    spy = Spy(project.bucket)
    assert sync_through(project, spy).release is None
    assert spy.writes == []
    assert project.run("sync", "local").stdout == "No changes: local is at release 1.\n"


def test_content_decides_and_not_size_or_time(project):
    path = project.write({"dags/a.txt": "one"}).root / "dags/a.txt"
    project.run("sync", "local")
    before = path.stat()
    path.write_text("two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert actions(project.json("sync", "local")) == {"dags/a.txt": "change"}


def test_the_plan_reads_at_a_glance(project):
    project.write({"dags/a.py": dag("a"), "dags/old.py": dag("old"), "dags/b.sql": "1", "dags/c.sql": "2"})
    project.run("sync", "local")
    by_hand(project.bucket, "dags/b.sql", b"hotfix")
    by_hand(project.bucket, "dags/stray.py", b"")
    project.write({"dags/a.py": dag("a", "0 6 * * *"), "dags/old.py": None})
    project.write({f"dags/tables/{number}.json": "{}" for number in range(40)})
    assert project.run("sync", "local", "--dry-run").stdout.splitlines() == [
        f"Sync local ({project.bucket}): analytics",
        "  + dags/tables/ (40 files)",
        "  ~ dags/a.py",
        "  ~ dags/b.sql  (it was edited by hand)",
        "  - dags/old.py  (no longer in the sources)",
        "  ~ DAG a changes  (schedule 0 0 * * * -> 0 6 * * *)",
        "  - DAG old vanishes",
        "  ? dags/stray.py  (nobody owns it; left alone)",
        "Plan: 40 to add, 2 to change, 1 to remove, 1 unchanged.",
        "Dry run: nothing was changed.",
    ]
    assert "dags/tables/39.json" in project.run("sync", "local", "--dry-run", "--verbose").stdout


def test_a_dry_run_writes_nothing_and_can_exit_with_4(project):
    project.write({"dags/a.txt": "1"}).run("sync", "local", "--dry-run", "--exit-code", exit_code=4)
    assert not project.bucket.exists()
    project.run("sync", "local", "--exit-code")
    project.run("sync", "local", "--dry-run", "--exit-code")


def test_prune_stays_under_the_mapped_folders_and_spares_the_platform(project):
    platform = ["airflow.cfg", "logs/1.log", "dags/airflow_monitoring.py", "data/x/out.csv", "plugins/theirs.py"]
    for name in [*platform, "dags/stray.py"]:
        by_hand(project.bucket, name, b"platform")
    project.write({"dags/airflow_monitoring.py": "old", "dags/airflow_monitoring_report.py": "", "seed/in.csv": "1"})
    sources = "sources: [{from: dags, to: dags}, {from: seed, to: data/x}]"
    project.write({"environments/base.yaml": f"owner: analytics\n{sources}"})
    assert project.json("sync", "local")["unowned"] == ["dags/stray.py"]
    assert actions(project.json("sync", "local", "--prune")) == {"dags/stray.py": "remove"}
    ours = {"dags/airflow_monitoring_report.py": b"", "data/x/in.csv": b"1"}
    assert live(project.bucket) == dict.fromkeys(platform, b"platform") | ours


def test_own_files_under_data_are_removed_when_their_source_goes(project):
    base = "owner: analytics\nsources: [{from: dags, to: dags}%s]"
    project.write({"dags/a.txt": "", "seed/in.csv": "1", "environments/base.yaml": base % ", {from: seed, to: data/x}"})
    project.run("sync", "local")
    project.write({"environments/base.yaml": base % ""}).run("sync", "local")
    assert list(live(project.bucket)) == ["dags/a.txt"]
    project.run("rollback", "local")
    assert live(project.bucket)["data/x/in.csv"] == b"1"


def test_requirements_travel_under_the_owners_name(project):
    project.write({"dags/a.txt": "", "r.txt": b"# pins\r\nhumanize==4.9.0\r\n"})
    project.write({"environments/base.yaml": "owner: analytics\nrequirements: r.txt"}).run("sync", "local")
    assert live(project.bucket)["requirements/analytics.txt"] == b"# pins\r\nhumanize==4.9.0\r\n"


def test_adopting_identical_files_writes_no_live_object_and_one_entry(project):
    project.write({"dags/a.txt": "1", "dags/b.txt": "2"})
    by_hand(project.bucket, "dags/a.txt", b"1")
    by_hand(project.bucket, "dags/b.txt", b"2")
    sync_through(project, spy := Spy(project.bucket))
    assert [name.split("/")[1] for name in spy.writes] == ["owners", "owners", "journal"]
    assert actions(project.write({"dags/b.txt": None}).json("sync", "local")) == {"dags/b.txt": "remove"}


def test_dags_that_are_only_adopted_or_let_go_neither_appear_nor_vanish(project):
    by_hand(project.bucket, "dags/a.py", dag("a").encode())
    assert project.write({"dags/a.py": dag("a")}).json("sync", "local")["dags"] == []
    assert project.json("rollback", "local")["dags"] == []


def test_modules_go_first_dag_files_next_and_deletions_last(project):
    project.write({"dags/billing.py": dag("billing"), "dags/a_old.py": "x = 1"}).run("sync", "local")
    project.write(
        {"dags/billing.py": "import lib.rates\n" + dag("billing"), "dags/lib/rates.py": "", "dags/a_old.py": None}
    )
    sync_through(project, spy := Spy(project.bucket))
    assert spy.writes[3:6] == ["dags/lib/rates.py", "dags/billing.py", "dags/a_old.py"]
    assert all(name.startswith(".composerkit/") for name in spy.writes[:3] + spy.writes[6:])


def test_a_file_becomes_a_folder_and_back(project):
    project.write({"dags/x": "file"}).run("sync", "local")
    project.write({"dags/x": None}).write({"dags/x/y.txt": "inner"}).run("sync", "local")
    assert live(project.bucket) == {"dags/x/y.txt": b"inner"}
    project.run("rollback", "local")
    assert live(project.bucket) == {"dags/x": b"file"}


def test_a_foreign_file_in_the_way_of_a_folder_is_named(project):
    by_hand(project.bucket, "dags/x", b"theirs")
    result = project.write({"dags/x/y.txt": ""}).run("sync", "local", exit_code=3)
    assert "dags/x would be both a file and the folder of dags/x/y.txt" in result.stderr
    project.run("sync", "local", "--prune")
    assert list(live(project.bucket)) == ["dags/x/y.txt"]


def test_a_syntax_error_stops_the_sync_before_any_write(project):
    project.write({"dags/a.py": dag("a")}).run("sync", "local")
    before = everything(project.bucket)
    result = project.write({"dags/a.py": dag("a") + "def broken(:\n", "dags/b.txt": ""}).run(
        "sync", "local", exit_code=3
    )
    assert result.stderr.startswith("dags/a.py:4:")
    assert everything(project.bucket) == before
    project.run("sync", "local", "--skip-syntax-check")


def test_removing_most_of_the_release_is_refused(project):
    project.write({f"dags/{number}.txt": "" for number in range(10)}).run("sync", "local")
    project.write({f"dags/{number}.txt": None for number in range(6)})
    assert "removes 6 of the 10 files" in project.run("sync", "local", exit_code=3).stderr
    assert project.json("sync", "local", "--dry-run", exit_code=3)["totals"]["remove"] == 6
    assert len(live(project.bucket)) == 10
    project.run("sync", "local", "--allow-mass-delete")
    assert len(live(project.bucket)) == 4


def test_an_empty_source_is_refused(project):
    project.write({"dags/a.txt": ""}).run("sync", "local")
    project.write({"dags/a.txt": None}).run("sync", "local", "--allow-mass-delete", exit_code=3)
    assert list(live(project.bucket)) == ["dags/a.txt"]


def test_bad_input_has_its_exit_code_and_a_json_document(project):
    project.write({"dags/a.txt": ""})
    assert "local" in project.json("sync", "locl", exit_code=2)["error"]
    project.write({"environments/local.yaml": f"bucket: {project.bucket}\nprotectd: true"})
    (finding,) = project.json("sync", "local", exit_code=3)["findings"]
    assert (finding["location"]["file"], finding["location"]["line"]) == ("environments/local.yaml", 2)
    assert not project.bucket.exists()


@pytest.mark.parametrize("bucket", [".", "file://{}/dags"])
def test_a_bucket_among_the_sources_is_refused(project, bucket):
    project.write({"dags/a.txt": "", "environments/local.yaml": f"bucket: {bucket.format(project.root)}"})
    assert "bucket-in-sources" in project.run("sync", "local", exit_code=3).stderr


def test_a_new_mode_is_a_release_that_writes_no_live_object(project):
    project.write({"dags/run.sh": "true"}).run("sync", "local")
    (project.root / "dags/run.sh").chmod(0o755)
    assert actions(project.json("sync", "local")) == {"dags/run.sh": "mode"}


def test_a_large_file_that_changes_while_it_is_read_is_planned_again(project):
    path = project.write({"dags/model.bin": os.urandom(9 << 20)}).root / "dags/model.bin"
    spy, listed = Spy(project.bucket), []

    def list_and_then_save(prefix, real=spy.list, **options):
        if not listed:
            listed.append(path.write_bytes(os.urandom(9 << 20)))
        return real(prefix, **options)

    spy.list = list_and_then_save
    sync_through(project, spy)
    assert live(project.bucket)["dags/model.bin"] == path.read_bytes()
    project.run("status", "local", "--exit-code")


def test_an_edit_by_hand_during_the_deploy_is_kept_for_a_rollback(project):
    project.write({"dags/a.txt": "1"}).run("sync", "local")
    hotfixes = [b"hotfix"]

    def interfere(name):
        if name == "dags/a.txt" and hotfixes:
            by_hand(project.bucket, name, hotfixes.pop())

    sync_through(project.write({"dags/a.txt": "2"}), Spy(project.bucket, before_write=interfere))
    assert live(project.bucket) == {"dags/a.txt": b"2"}
    project.run("rollback", "local")
    assert live(project.bucket) == {"dags/a.txt": b"hotfix"}


def test_an_object_that_never_stops_changing_fails_the_sync(project):
    def interfere(name):
        if name == "dags/a.txt":
            by_hand(project.bucket, name, os.urandom(8))

    with pytest.raises(Failure, match="kept changing"):
        sync_through(project.write({"dags/a.txt": "1"}), Spy(project.bucket, before_write=interfere))


def test_a_listing_older_than_the_head_is_not_trusted(project):
    project.write({"dags/a.txt": "1"}).run("sync", "local")
    spy = Spy(project.bucket)
    stale = [spy.list("dags/")]
    project.write({"dags/a.txt": "2"}).run("sync", "local")
    spy.list = lambda prefix, real=spy.list, **rest: (
        stale.pop() if prefix == "dags/" and stale else real(prefix, **rest)
    )
    sync_through(project.write({"dags/a.txt": "1"}), spy)
    assert live(project.bucket) == {"dags/a.txt": b"1"}


def test_help_imports_no_cloud_library():
    command = [sys.executable, "-X", "importtime", "-m", "composerkit", "--help"]
    imported = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "click" in imported
    assert not imported & {"google", "fsspec", "gcsfs", "requests", "rich"}


def test_a_folder_outside_the_project_that_is_missing_is_named(project, tmp_path):
    project.write({"environments/local.yaml": f"bucket: {tmp_path / 'share/bucket'}", "dags/a.sql": "select 1"})
    assert "share/bucket does not exist" in project.run("status", "local").stderr
    assert "share/bucket does not exist" in project.run("sync", "local").stderr
    assert "does not exist" not in project.run("sync", "local").stderr
