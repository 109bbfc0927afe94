"""Kept results and `check --watch`, on real Airflow: a result never outlives what it was made from."""

import ast
import json
import os
import random
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from composerkit.checks.deep import kept, launch
from composerkit.checks.deep.child.ahead.traces import leaves_no_trace, read_module
from composerkit.checks.deep.launch import Child
from composerkit.checks.deep.loader import Loader
from composerkit.checks.deep.settings import sandbox
from composerkit.core.data import cache
from composerkit.core.errors import Failure
from composerkit.core.progress import SILENT
from composerkit.definitions import Project
from composerkit.operations.check.imports import Prober
from composerkit.operations.check.memory import Memory
from composerkit.operations.check.operation import check
from composerkit.operations.check.other_owners import Neighbours
from composerkit.sources.scan import scan
from tests.checks.dags.helpers import dag
from tests.support.airflow import IMAGES

HERE = "import os, pathlib\nhere = pathlib.Path(__file__).parent\n"
TEMPLATED = """
from airflow.models.baseoperator import BaseOperator
class Query(BaseOperator):
    template_fields, template_ext = ("sql",), (".sql",)
    def __init__(self, sql, **more):
        super().__init__(**more)
        self.sql = sql
    def execute(self, context): pass
from airflow import DAG
with DAG("template", schedule=None):
    Query(task_id="t", sql="sql/outer.sql")
"""
READERS = {
    "module": "import lib.rates\nassert lib.rates.RATE == 1",
    "optional": "try:\n    from lib import extra\nexcept ImportError:\n    pass",
    "data": 'assert (here / "conf/data.json").read_text() == "1"',
    "missing": 'assert not (here / "conf/off").exists()',
    "listing": 'assert len(list(here.glob("tables/*.yaml"))) == 1',
    "variable": 'from airflow.models import Variable\nassert Variable.get("region") == "eu"',
    "env": 'assert os.environ["STAGE"] == "1"',
    "plain": "",
}
# What breaks each reader, and what mends it.
EDITS = {
    "module": ("dags/lib/rates.py", "RATE = 2", "RATE = 1"),
    "optional": ("dags/lib/extra.py", "1 / 0", None),
    "data": ("dags/conf/data.json", "2", "1"),
    "missing": ("dags/conf/off", "", None),
    "listing": ("dags/tables/b.yaml", "", None),
    "template": ("dags/sql/inner.sql", "{{ nothing }}", "{{ dag }}"),
}


def reader(name, code):
    return {f"dags/{name}.py": f"{HERE}{code}\n" + dag(f'"{name}", schedule=None')}


class Checked:
    """A project with one reader of each kind. `loaded` names the files that Airflow loaded in the last check."""

    def __init__(self, project, version, monkeypatch):
        self.project, self.version, self.loaded = project, version, None
        for name, code in READERS.items():
            project.write(reader(name, code))
        project.write({"dags/template.py": TEMPLATED, "dags/sql/outer.sql": "{% include 'sql/inner.sql' %}"})
        project.write({"dags/tables/a.yaml": "", "plugins/tools.py": "LIMIT = 1"})
        self.set(broken=())
        load = Child.load

        def noted(child, *args):
            report = load(child, *args)
            self.loaded = (self.loaded or set()) | {each["path"][5:-3] for each in report["files"]}
            return report

        monkeypatch.setattr(Child, "load", noted)

    def set(self, broken, more=""):
        for name, (path, bad, good) in EDITS.items():
            if (text := bad if name in broken else good) is None:
                (self.project.root / path).unlink(missing_ok=True)
            else:
                self.project.write({path: text})
        values = f"variables: {{region: {'us' if 'variable' in broken else 'eu'}}}\n"
        values += f"env: {{STAGE: '{2 if 'env' in broken else 1}', TOKEN: '${{env:TOKEN}}'}}\n"
        self.project.write({"environments/base.yaml": f"owner: a\nimage: {IMAGES[self.version]}\n{values}{more}"})

    def probe(self, loader=None):
        self.loaded, env = None, Project(self.project.root).load("local")
        return Prober(SILENT, loader=loader).probe(env, scan(env.root, env.sources).files, Neighbours())

    def errors(self, loader=None):
        return [finding for finding in self.probe(loader).findings if finding.severity == "error"]


@pytest.fixture
def results(tmp_path, monkeypatch):
    """Apart from other tests', while Airflow's environments stay shared."""
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    return tmp_path / "results"


@pytest.fixture
def checked(project, results, monkeypatch, request):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    return Checked(project, getattr(request, "param", "2.11"), monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("checked", ["2.11", "3.3"], indirect=True)
def test_each_kind_of_input_reloads_its_reader_and_no_other(checked):
    with Loader(stay_warm=True) as warm:
        assert (checked.errors(warm), checked.loaded) == ([], {*READERS, "template"})
        assert (checked.errors(), checked.loaded) == ([], None)  # Airflow did not start
        for name in EDITS:
            checked.set({name})
            assert (len(checked.errors(warm)), checked.loaded) == (1, {name})
        checked.set(())
        checked.project.write(reader("added", ""))
        assert (checked.errors(warm), checked.loaded) == ([], {"added"})
    checked.set({"variable", "env"})
    assert (len(checked.errors()), checked.loaded) == (2, {"variable", "env"})


@pytest.mark.slow
def test_plugins_options_and_our_own_code_count_for_every_file(checked, monkeypatch):
    everything = {*READERS, "template"}
    with Loader(stay_warm=True) as warm:
        checked.project.write(reader("plain", "import tools\nassert tools.LIMIT == 1"))
        assert not checked.errors(warm)
        checked.project.write({"plugins/tools.py": "LIMIT = 2"})
        assert (len(checked.errors(warm)), checked.loaded) == (1, everything)
    checked.set((), "overrides: {core: {default_task_retries: 3}}")
    assert (len(checked.errors()), checked.loaded) == (1, everything)
    monkeypatch.setattr(cache, "_own_code", lambda: "edited")
    assert (len(checked.errors()), checked.loaded) == (1, everything)


@pytest.mark.slow
def test_what_cannot_be_seen_is_not_kept(checked, tmp_path):
    (tmp_path / "outside").write_text("")
    unseen = {
        "process": 'os.system("true")',
        "clock": "import time\nstarted = time.time()\nassert started > 0",
        "hour": "import datetime\ndef hour():\n    return datetime.datetime.now().hour\nhour()",
        "renamed": "from time import time as seconds\nseconds()",
        "outside": f"open({str(tmp_path / 'outside')!r}).read()",
        "outside_stat": f"os.path.exists({str(tmp_path / 'outside')!r})",
        "a_writer": '(here / "made").write_text("")',
        "a_starter": 'os.system(f"touch {here}/touched")',
        "y_reader": '(here / "touched").read_text()',
        "z_reader": '(here / "made").read_text()',
        "b_leaver": f"open({str(tmp_path / 'left')!r}, 'w').close()",
        "x_finder": f"open({str(tmp_path / 'left')!r}).read()",
        "c_seeder": "from airflow.models import Variable\nVariable.set('seed', '1')",
        "w_reaper": "from airflow.models import Variable\nVariable.set('own', '1')\nVariable.get('seed')",
    }
    for name, code in (unseen | {"later": "import time\ndef run():\n    return time.time()"}).items():
        checked.project.write(reader(name, code))
    for found in (checked.probe(), checked.probe()):
        assert found.failed == ["dags/y_reader.py", "dags/z_reader.py"]
        assert found.unchecked == ["dags/w_reaper.py", "dags/x_finder.py"]
    assert checked.loaded == unseen.keys()


@pytest.mark.slow
def test_a_secrets_reader_is_kept_unreadably_and_a_dates_reader_for_the_day(checked, results, monkeypatch):
    checked.project.write(reader("secret", 'raise ValueError(os.environ["TOKEN"].upper())'))
    checked.project.write(reader("dated", "import datetime\nday = datetime.date.today()\nassert len(os.sep) < 2"))
    checked.project.write(reader("stamped", "from time import strftime\nstrftime('%Y')"))
    checked.project.write(reader("worded", "import pendulum\npendulum.parse('now')"))
    monkeypatch.setattr(kept, "_today", lambda: "Monday")
    (first,) = checked.errors()
    assert (checked.errors(), checked.loaded) == ([first], None)
    assert not [path for path in results.iterdir() if b"hunter2" in path.read_bytes().lower()]
    monkeypatch.setattr(kept, "_today", lambda: "Tuesday")
    monkeypatch.setenv("TOKEN", "another-token")
    assert (checked.errors() != [first], checked.loaded) == (True, {"secret", "dated", "stamped", "worded"})


LIBRARIES = {
    "pack/__init__.py": "import os\nopen(os.environ['IMPORTS'], 'a').write('.')",
    "pack/extra.py": "import os\nos.environ['SET_BY_EXTRA'] = '1'",
    "pack/whole.py": "from . import extra",
    "moody.py": "import os\nMODE = os.environ.get('MODE')",
    "staged.py": "import os\nSTAGE = os.environ['STAGE']",
    "tuned.py": "import os\nVALUE = open(os.environ['AIRFLOW__CORE__DAGS_FOLDER'] + '/conf/data.json').read()",
    "pump.py": "import threading\nthread = threading.Timer(900, print)\nthread.start()",
    "lender.py": "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/lending')",
    "lending/lent.py": "",
    "broken.py": "1 / 0",
    "deadly.py": "import os\nos._exit(1)",
    "curious.py": "import lib.patch",
}


@pytest.fixture
def with_libraries(checked, tmp_path, monkeypatch):
    """On the path of Airflow's Python, as installed ones are. Gives the number of times that `pack` was imported."""

    def with_site(python, root, home, settings):
        site = root.parent / "site"  # which counts as installed
        for name, text in LIBRARIES.items():
            (site / name).parent.mkdir(parents=True, exist_ok=True)
            (site / name).write_text(text)
        return sandbox(python, root, home, settings) | {"PYTHONPATH": str(site), "IMPORTS": str(tmp_path / "imports")}

    monkeypatch.setattr(launch, "sandbox", with_site)
    return lambda: len((tmp_path / "imports").read_text())


@pytest.mark.slow
def test_libraries_are_imported_once_and_no_file_can_tell(checked, with_libraries):
    passing = {
        "first": "import airflow.sensors.weekday, pack\nimport pack.extra\nos.environ['SET_BY_EXTRA']",
        "indirect": "import pack.whole\npack.extra",
        "lends": "import lender\nimport lent",
        "sets_first": "os.environ['MODE'] = 'on'\nimport moody\nassert moody.MODE == 'on'",
        "threaded": "import pump\nassert pump.thread.is_alive()",
        "vendored": "import sys\nsys.path.insert(0, str(here / 'vendor'))\nimport moody\nmoody.VENDORED",
    }
    failing = {
        "attribute": "import pack\npack.extra",
        "breaks": "import broken",
        "leftover": "os.environ['SET_BY_EXTRA']",
        "second": "import airflow\nairflow.sensors.weekday.DayOfWeekSensor",
        "takes": "import lent",
    }
    checked.project.write({"dags/vendor/moody.py": "VENDORED = True"})
    for name, code in (passing | failing).items():
        checked.project.write(reader(name, code))
    assert checked.probe().failed == [f"dags/{name}.py" for name in failing]
    assert with_libraries() == 2  # ahead, and for the file whose failure a hidden module might have caused


@pytest.mark.slow
@pytest.mark.parametrize(("library", "failed"), [("deadly", ["a", "b"]), ("curious", ["b"])])
def test_a_library_that_spoils_the_process_is_left_to_its_files(checked, with_libraries, library, failed):
    checked.project.write({"dags/lib/patch.py": "import os\nos.patched = True"})
    checked.project.write(reader("a", f"import {library}") | reader("b", "os.patched"))
    assert checked.probe().failed == [f"dags/{name}.py" for name in failed]


@pytest.mark.slow
def test_what_a_library_read_counts_for_the_files_that_import_it(checked, with_libraries):
    checked.project.write(reader("a", "import staged\nassert staged.STAGE == '1'"))
    checked.project.write(reader("b", "import tuned\nassert tuned.VALUE == '1'"))
    with Loader(stay_warm=True) as warm:
        assert not checked.errors(warm)
        checked.set({"data"})
        assert (checked.probe(warm).failed, checked.loaded) == (["dags/b.py", "dags/data.py"], {"b", "data"})
    checked.set({"env"})
    assert (checked.probe().failed, checked.loaded) == (["dags/a.py", "dags/env.py"], {"a", "env"})


@pytest.mark.slow
def test_a_module_outside_the_sources_and_the_environment_is_read_anew(checked, tmp_path, monkeypatch):
    monkeypatch.setattr(launch, "sandbox", lambda *args: sandbox(*args) | {"PYTHONPATH": str(tmp_path / "site")})
    (tmp_path / "site").mkdir()
    checked.project.write(reader("a", "from editable import name"))
    with Loader(stay_warm=True) as warm:
        for text, failed in (("name = 1", []), ("renamed = 1", ["dags/a.py"])):
            (tmp_path / "site/editable.py").write_text(text)
            assert checked.probe(warm).failed == failed


@pytest.mark.slow
def test_results_follow_the_contents_and_not_the_place_or_the_time(checked, tmp_path):
    checked.project.write({"dags/.airflowignore": "old", "dags/old.py": "1 / 0  # airflow dag"})
    assert not checked.errors()
    checked.project.root = shutil.copytree(checked.project.root, tmp_path / "moved", copy_function=shutil.copy)
    assert (checked.errors(), checked.loaded) == ([], None)
    for name, text in (("dags/lib/rates.py", "RATE = 2"), ("dags/.airflowignore", "new")):
        before = (path := checked.project.root / name).stat()
        path.write_text(text)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert checked.probe().failed == ["dags/module.py", "dags/old.py"]


@pytest.mark.slow
def test_an_edit_that_changes_safe_modes_answer_changes_the_list_of_files(checked):
    with Loader(stay_warm=True) as warm:
        for text, failed in (("1 / 0", []), ("1 / 0  # airflow dag", ["dags/late.py"]), ("2 / 0", [])):
            checked.project.write({"dags/late.py": text})
            found = checked.probe(warm)
            assert (found.failed, found.coverage.files_checked) == (failed, len(READERS) + 1 + len(failed))


def test_a_warm_check_repeats_a_finding_until_the_file_is_mended(project):
    project.write({"environments/base.yaml": f"owner: a\nimage: {IMAGES['2.11']}\n"})
    memory, good, bad = Memory(), dag('"a", schedule=None'), dag('"a"')
    for text in (good, bad, bad, good, bad):
        project.write({"dags/a.py": text})
        rules = {finding.rule for finding in check(Project(project.root), ["local"], memory=memory).findings}
        assert ("AIR002" in rules) == (text == bad)


@pytest.mark.slow
def test_kept_equals_cold_after_any_edits(checked, monkeypatch):
    dice = random.Random(1)
    with Loader(stay_warm=True) as warm:
        for step in range(12):
            broken = dice.sample(sorted(EDITS), dice.randrange(len(EDITS)))
            checked.set(broken)
            found = checked.probe(warm)
            assert sum(finding.severity == "error" for finding in found.findings) == len(broken)
            if step % 4 == 3:
                with monkeypatch.context() as patch:
                    patch.setattr(kept, "recall", lambda _: None)
                    patch.setattr(kept, "keep", lambda *_: None)
                    cold = checked.probe()
                assert (found.findings, found.dags, found.coverage) == (cold.findings, cold.dags, cold.coverage)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2.11", "3.3"])
def test_files_that_share_a_fork_get_their_own_results(project, results, version):
    head = "from airflow import DAG\nfrom airflow.operators.bash import BashOperator\n"
    for n in range(20):
        task = f"BashOperator(task_id='t', bash_command='{{{{ {'nothing' if n == 3 else 'dag'} }}}}')"
        text = f"{head}with DAG('d{n}', schedule=None):\n    {task}\n" + ("undefined" if n == 15 else "")
        project.write({f"dags/d{n:02}.py": text})
    project.write({"dags/d05_patch.py": f"{head}DAG.patched = 1", "dags/d06_user.py": f"{head}DAG.patched"})
    project.write({"environments/base.yaml": f"owner: a\nimage: {IMAGES[version]}\n"})
    env = Project(project.root).load("local")
    found = Prober(SILENT).probe(env, scan(env.root, env.sources).files, Neighbours())
    errors = [finding.location.file for finding in found.findings if finding.severity == "error"]
    assert sorted(errors) == ["dags/d03.py", "dags/d06_user.py", "dags/d15.py"]
    assert all(each.file == f"dags/d{int(name[1:]):02}.py" for name, each in found.dags.items())
    assert len(found.dags) == 19


@pytest.mark.slow
def test_a_fork_forgets_a_shared_module_between_files(checked):
    head = "from airflow import DAG\nfrom airflow.operators.python import PythonOperator\nfrom lib.state import *\n"
    body = "assert not SEEN\nSEEN.append(1)\nwith DAG('NAME', schedule=None):\n"
    body += "    PythonOperator(task_id='t', python_callable=run)"
    state = "SEEN = []\ndef run():\n    from lib.late import helper"
    checked.project.write({"dags/lib/state.py": state, "dags/lib/late.py": "helper = 1"})
    checked.project.write({f"dags/a{n}.py": head + body.replace("NAME", f"a{n}") for n in range(6)})
    assert not checked.errors()
    checked.project.write({"dags/lib/late.py": "renamed = 1"})
    assert (len(checked.errors()), checked.loaded) == (1, {f"a{n}" for n in range(6)})


@pytest.mark.slow
def test_a_failure_that_airflow_only_logs_is_an_error(checked):
    checked.project.write(reader("a", "import airflow.models\nairflow.models.DagBag._process_modules = None"))
    assert checked.probe().failed == ["dags/a.py"]


def is_harmless(code, helper="", **options):
    head = "import os\nfrom airflow import DAG\nfrom airflow.decorators import task\nfrom lib import *\n"
    return leaves_no_trace([read_module(ast.parse(text), "") for text in (head + code, helper)], {"lib"}, **options)


@pytest.mark.parametrize(
    "code",
    [
        "DAG.x = 1",
        "setattr(DAG, 'x', 1)",
        "os.chdir('/')",
        "import sys\nsys.path.append('x')",
        "from airflow import settings\nprint(settings)",
        "from pandas import *",
        "import pendulum\npendulum.set_local_timezone('UTC')",
        "DAG.FIELDS.append('x')",
        "DAG.FIELDS['a'] = 1",
        "from airflow.settings import STATE_COLORS\nSTATE_COLORS['a'] = 1",
        "import airflow.settings as known\ncolors = known.STATE_COLORS\ncolors['a'] = 1",
        "def patch():\n    DAG.x = 1\ndef call():\n    patch()\ncall()",
        "class Mine(DAG):\n    def __init__(self):\n        self.template_fields.append('x')",
        "from lib import patch as mend\nmend()",
        "DAG('a', user_defined_macros={'m': patch})",
    ],
)
def test_code_that_could_change_a_library_ends_its_fork(code):
    assert not is_harmless(code, "import os\ndef patch():\n    os.x = 1")


def test_code_that_only_a_worker_runs_or_that_changes_its_own_objects_shares_a_fork():
    assert is_harmless("import pandas\n@task\ndef run():\n    pandas.options.x = 1\nrun()")
    assert is_harmless("def run():\n    os.x = 1\nDAG('a', on_failure_callback=run)")
    remembers = "SEEN = []\ndef macro():\n    SEEN.append(1)"
    assert is_harmless("macro()", remembers)
    assert not is_harmless("", remembers, stay=True)


@pytest.mark.slow
def test_a_file_that_is_late_only_once_has_not_timed_out(checked, tmp_path):
    once = f"mark = pathlib.Path({str(tmp_path / 'mark')!r})\nif not mark.exists():\n    mark.touch()\n"
    checked.project.write(reader("late", f"{once}    import time; time.sleep(60)"))
    checked.set((), "overrides: {core: {dagbag_import_timeout: 4}}")
    assert not checked.errors()


def test_a_damaged_entry_is_a_miss_and_the_folder_is_bounded(results, monkeypatch):
    cache.keep("a", b"result")
    (path,) = results.iterdir()
    whole = path.read_bytes()
    assert cache.recall("a") == b"result"
    for damaged in (b"", whole[:-1], whole.replace(b"result", b"passed")):
        path.write_bytes(damaged)
        assert cache.recall("a") is None
    monkeypatch.setattr(cache, "MOST_BYTES", 3_500)
    for key in "bcdefg":
        cache.keep(key, bytes(1_000))
    assert sum(path.stat().st_size for path in results.iterdir()) <= 3_500


def test_a_large_file_that_changes_after_it_was_hashed_is_not_checked_under_the_old_hash(project, tmp_path):
    env = Project(project.write({"dags/manifest.json": "0" * 2_000_000}).root).load("local")
    files = scan(env.root, env.sources).files
    launch.lay_out(files, tmp_path / "first")
    project.write({"dags/manifest.json": "1" * 2_000_000})
    with pytest.raises(Failure, match="changed while"):
        launch.lay_out(files, tmp_path / "second")


def test_a_folder_that_cannot_be_written_only_costs_time(results):
    results.write_text("in the way")
    cache.keep("a", b"result")
    assert cache.recall("a") is None


@contextmanager
def watching(project, *flags):
    command = [sys.executable, "-m", "composerkit", "check", "local", "--watch", "--json", *flags]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE) as process:

        def until(rule):
            """Reads results until their errors are of this rule, or there are none."""
            for line in process.stdout:
                rules = {each["rule"] for each in json.loads(line)["findings"] if each["severity"] == "error"}
                if rule in rules or not (rule or rules):
                    return
            raise AssertionError("the watch ended")

        try:
            yield until
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 3


@pytest.mark.parametrize(
    ("flags", "code", "rule"),
    [((), "def (", "syntax-error"), pytest.param(("--deep",), "1 / 0", "import-error", marks=pytest.mark.slow)],
)
def test_watch_answers_each_save_and_ends_with_the_last_result(project, flags, code, rule):
    project.write({"environments/base.yaml": f"owner: a\nimage: {IMAGES['2.11']}\n", **reader("a", "")})
    with watching(project, *flags) as until:
        until(None)
        project.write(reader("a", code))
        until(rule)
        project.write(reader("a", ""))
        until(None)
        project.write(reader("b", code))
        until(rule)
