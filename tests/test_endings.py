"""However the machine ends a command, the user gets a sentence, a failing exit code and no litter."""

import os
import signal
import subprocess
import sys

import pytest

# Stands still while the spool is on disk.
PAUSED_SYNC = """
import sys, time
from composerkit.cli.main import main
from composerkit.releases.packs.spool import Spool

def add_verified(self, content, fill):
    self.new_path().write_text("private")
    print("spooled", flush=True)
    time.sleep(60)

Spool.add_verified = add_verified
main()
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_terminated_command_cleans_up(project, tmp_path, number):
    project.write({"dags/big.bin": bytes(20 << 20)})
    (scratch := tmp_path / "scratch").mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", PAUSED_SYNC, "sync", "local"],
        cwd=project.root,
        env=os.environ | {"TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        assert any("spooled" in line for line in process.stdout)
        assert list(scratch.iterdir())
        process.send_signal(number)
        assert process.wait(30) == 128 + number
    assert not list(scratch.iterdir())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's full device")
@pytest.mark.parametrize("args", [["sync", "local", "--json"], ["env", "list"], ["--help"]])
def test_output_to_a_full_disk(project, args):
    project.write({"dags/a.txt": ""})
    with open("/dev/full", "w") as full:
        process = project.spawn(*args, stdout=full, stderr=subprocess.PIPE)
        said = process.communicate()[1]
    assert (process.returncode, said.count("No space left")) == (1, 1)
    assert "Traceback" not in said


@pytest.mark.skipif(sys.platform != "linux", reason="file names are always UTF-8 elsewhere")
def test_a_name_that_the_locale_cannot_spell(project, tmp_path):
    project.write({"dags/é.sql": ""}).run("sync", "local")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    process = project.spawn("pull", project.bucket, tmp_path / "worker", env=ascii_only)
    said = process.communicate()[0]
    assert process.returncode == 1
    assert "PYTHONUTF8=1" in said
    assert "Traceback" not in said
