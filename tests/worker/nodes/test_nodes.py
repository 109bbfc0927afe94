"""Nodes' reports, their turns and their cost, with nodes simulated in this process."""

import os
import random
import shutil
import time
from collections import Counter
from io import BytesIO

import pytest
from msgspec.structs import replace

from composerkit.airflow.settings import env_lines
from composerkit.core.errors import Failure
from composerkit.core.progress import SILENT
from composerkit.definitions import Project
from composerkit.operations.common.context import Context
from composerkit.operations.deploy.nodes import forget_nodes, look_at_nodes, wait_for_nodes
from composerkit.releases.journal import Journal
from composerkit.storage import open_store
from composerkit.storage.base import StoreError
from composerkit.worker import heads, settings
from composerkit.worker.nodes.keeper import Loaded, Processes
from composerkit.worker.nodes.node import ComponentNode, WorkerNode
from composerkit.worker.nodes.reports import NODES, NodeReport, Reporter, read_reports
from composerkit.worker.nodes.turns import Turns
from composerkit.worker.poller import Poller, PollerOptions
from composerkit.worker.trees.loading import plugins_digest
from tests.support.clock import FastClock, StoppedClock
from tests.worker.support import deploy


class Billed:
    """A folder that passes for Cloud Storage: it lists metadata, and counts requests. Reports stay in memory."""

    workers = 1

    def __init__(self, folder):
        self._store, self.url = open_store(str(folder)), "gs://billed"
        self.requests, self.reports, self.read_only = Counter(), {}, False

    def list(self, prefix, **options):
        self.requests["A"] += 1
        if prefix.startswith(NODES):
            return [stored for name, stored in sorted(self.reports.items()) if name.startswith(prefix)]
        return self._store.list(prefix, **options)

    def read(self, name, into, **options):
        self.requests["missing"] += 1
        self._store.read(name, into, **options)
        self.requests.update(missing=-1, B=1)

    def read_bytes(self, name, **options):
        self.read(name, buffer := BytesIO(), **options)
        return buffer.getvalue()

    def write_bytes(self, name, data, *, replaces, metadata):
        self.requests["A"] += 1
        if self.read_only:
            raise StoreError("No permission to write")
        stored = self._store.write_bytes(name, data, replaces=replaces)
        self.reports[name] = replace(stored, metadata=metadata)
        return stored


class Simulated(Processes):
    """A component that restarts in no time."""

    def __init__(self):
        self.starts = 0

    def prepare(self, tree, contents):
        return Loaded(plugins=plugins_digest(contents.files), packages=None, settings={})

    def start(self, loaded, served):
        self.starts += 1

    def stop(self):
        pass

    def failed_start(self):
        return None

    def has_settled(self):
        return True


def plain_node(store, folder, clock=None, **options):
    reporter = Reporter(store, NodeReport(name=folder.name), clock=clock or FastClock())
    return WorkerNode(Poller(store, folder, PollerOptions(**options)), reporter)


def component_node(store, folder, clock):
    reporter = Reporter(store, NodeReport(name=folder.name, role="worker"), clock=clock)
    return ComponentNode(Poller(store, folder), reporter, Simulated(), 5, SILENT)


def standing(project, clock=None, owner="analytics"):
    context = Context(Project(project.root).load("local"), SILENT, clock=clock or FastClock())
    return context, context.bucket.journal.head().state.owner(owner).live


def problems(project, **options):
    return look_at_nodes(*standing(project, **options)).problems


@pytest.mark.slow
def test_200_nodes_converge_with_requests_in_proportion(project, tmp_path):
    deploy(project, {"dags/q.sql": ""})

    def requests_to_converge(count):
        store, clock = Billed(project.bucket), StoppedClock()
        nodes = [component_node(store, tmp_path / f"{count}/{number}", clock) for number in range(count)]
        for node in nodes:
            node.poll()
        deploy(project, {"plugins/p.py": f"n = {count}"})
        store.requests.clear()
        # While the first is down, the others poll: its half restarts, and the other half has to wait.
        nodes[0]._component.stop = lambda: [node.poll() for node in nodes[1:]]
        nodes[0].poll()
        assert sum(node._component.starts == 2 for node in nodes) == count // 2
        clock.advance(5)
        for node in nodes:
            node.poll()
        requests = store.requests.total()
        assert len(look_at_nodes(*standing(project)).ready) == count
        assert {node._component.starts for node in nodes} == {2}
        shutil.rmtree(project.bucket / NODES)
        return requests

    few, many = requests_to_converge(20), requests_to_converge(200)
    assert many <= 10 * few <= 200 * 15


@pytest.mark.parametrize("seed", range(20))
def test_never_more_than_half_are_down_and_all_get_their_turn(tmp_path, seed):
    """Each request may let another node in first, as on a network."""
    dice, clock, store = random.Random(seed), StoppedClock(), Billed(tmp_path)
    count = dice.randint(2, 7)
    reporters = [
        Reporter(store, NodeReport(name=f"{seed}.{n}", role="worker", state="running"), clock=clock)
        for n in range(count)
    ]
    for reporter in reporters:
        reporter.update()
    waiting, down, listing = {reporter: Turns(reporter, 5) for reporter in reporters}, [], store.list

    def step():
        if down and dice.random() < 0.2:
            down.pop(0).update(state="running")
        elif waiting:
            turns = waiting.pop(reporter := dice.choice(list(waiting)))
            if turns.take():
                down.append(reporter)
            else:
                waiting[reporter] = turns
        assert len(down) <= (count + 1) // 2

    def racing(*args, **options):
        seen = listing(*args, **options)
        if dice.random() < 0.4:
            step()
        return seen

    store.list = racing
    for _ in range(170):
        step()
        clock.advance(0.3)
    assert not waiting


def test_a_node_that_may_only_read_restarts_all_the_same(project, tmp_path):
    deploy(project, {"dags/q.sql": ""})
    store, clock = Billed(project.bucket), StoppedClock()
    store.read_only = True
    node = component_node(store, tmp_path / "n", clock)
    node.poll()
    deploy(project, {"plugins/p.py": ""})
    for _ in range(15):
        served = node.poll()
        clock.advance(5)
    assert (served.record.releases, node._component.starts) == ({"analytics": 2}, 2)
    assert not look_at_nodes(*standing(project)).known


def test_an_idle_node_costs_cents(project, tmp_path):
    deploy(project, {"dags/q.sql": ""})
    store, clock = Billed(project.bucket), StoppedClock()
    node = plain_node(store, tmp_path / "n", clock)
    node.poll()
    store.requests.clear()
    for _ in range(polls := 600):
        clock.advance(5)
        node.poll()
    months = polls * 5 / (30 * 86400)
    dollars = (store.requests["A"] * 0.005 + store.requests["B"] * 0.0004) / 1000 / months
    assert dollars < 0.07
    assert dollars + store.requests["missing"] * 0.0004 / 1000 / months < 0.26


def test_a_history_that_was_wiped_is_noticed_without_a_listing(project, tmp_path):
    deploy(project, {"dags/q.sql": "old"})
    node = plain_node(Billed(project.bucket), tmp_path / "n")
    node.poll()
    before = Journal(open_store(str(project.bucket))).head().number
    shutil.rmtree(project.bucket / ".composerkit/journal")
    shutil.rmtree(project.bucket / ".composerkit/owners")
    shutil.rmtree(project.bucket / "dags")
    deploy(project, {"dags/q.sql": "new"})
    assert Journal(open_store(str(project.bucket))).head().number == before
    assert "is behind" in problems(project)[0]
    node.reporter.update(serves={"analytics": 7}, runs={"analytics": 7})  # nor does a higher number of old count
    assert "is behind" in problems(project)[0]
    for _ in range(heads.POLLS_PER_CHECK):
        node.poll()
    assert (tmp_path / "n/current/dags/q.sql").read_text() == "new"


def test_on_cloud_storage_an_idle_poll_is_one_read_and_all_reports_are_one_listing(project, wan, tmp_path):
    deploy(project, {"dags/q.sql": "1"})
    store = open_store(project.bucket)
    nodes = [plain_node(store, tmp_path / name) for name in ("m", "n", "n")]  # the last is a second life
    for node in nodes:
        node.poll()
    wan.take()
    nodes[0].poll()
    assert [request.path.endswith(".json") for request in wan.take().requests] == [True]
    assert len(read_reports(store)) == 2
    assert len(wan.take().requests) == 1
    deploy(project, {"dags/q.sql": "2"})
    assert nodes[0].poll().switched

    wan.rule = lambda request: 403 if request.method != "GET" else None
    assert nodes[2].poll().switched


def test_what_a_poller_alone_is_named_for(project, other, tmp_path, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    deploy(project, {"dags/q.sql": "1"})
    store = open_store(str(project.bucket))
    node, hooked = plain_node(store, tmp_path / "n"), plain_node(store, tmp_path / "hooked", hook="true")
    node.poll(), hooked.poll()
    assert look_at_nodes(*standing(project)).proven

    deploy(project, {"environments/base.yaml": "owner: analytics\nvariables: {tier: a}"})
    hooked.poll()
    assert problems(project)[0].startswith("The node n is behind: it has release 1")
    deploy(other, {"dags/b.sql": ""})
    node.poll(), hooked.poll()
    assert [text[:43] for text in problems(project)] == ["The node n needs a restart for new settings"]
    assert problems(other, owner="billing") == []
    shown = project.run("status", "local").stdout
    assert "n serves release 2 of analytics, release 3 of billing, and runs on release 1 of analytics" in shown

    deploy(other, {"environments/base.yaml": "owner: billing\nenv: {KEY: '${env:UNSET_HERE}'}"})
    hooked.poll()
    assert "hooked has not switched to release 4" in problems(other, owner="billing")[0]
    assert "billing waits: The release takes KEY from UNSET_HERE" in project.run("status", "local").stdout

    node.leave()
    context, release = standing(project)
    (problem,) = wait_for_nodes(context, release, 600).problems
    assert problem.startswith("The node n has been stopped")
    assert context.clock.skipped < 60
    assert [each["state"] for each in project.json("status", "local")["nodes"]] == ["running", "stopped"]
    forget_nodes(context, ["n"])
    assert look_at_nodes(context, release).ready == ["hooked"]


def test_a_node_whose_hook_fails_is_not_ready(project, tmp_path):
    deploy(project, {"dags/q.sql": "1"})
    node = plain_node(open_store(str(project.bucket)), tmp_path / "n", hook=f"test -e '{tmp_path}/mended'")
    with pytest.raises(Failure):
        node.poll()
    (problem,) = problems(project)
    assert (problem.startswith("The node n has failed"), "hook" in problem) == (True, True)
    (tmp_path / "mended").touch()
    node.poll()
    assert look_at_nodes(*standing(project)).proven


def test_forgetting_a_stopped_node_keeps_a_running_one_of_that_name(project):
    deploy(project, {"dags/q.sql": "1"})
    store = open_store(str(project.bucket))
    for command, state in (("mistyped", "stopped"), ("mended", "running")):
        Reporter(store, NodeReport(name="n", role="worker"), identity=command).update(state=state)
    assert any(problem.endswith("pass --forget-node n.") for problem in problems(project))
    forget_nodes(standing(project)[0], ["n"])
    (problem,) = problems(project)
    assert problem.startswith("The node n (worker) is behind")


def test_a_killed_node_counts_for_an_hour_and_is_forgotten_after_a_day(project, tmp_path):
    deploy(project, {"dags/q.sql": "1"})
    store = open_store(str(project.bucket))
    killed, alive = plain_node(store, tmp_path / "killed"), plain_node(store, tmp_path / "alive")
    killed.poll(), alive.poll()
    (project.bucket / NODES / "damaged.json").write_text("{")

    def after(minutes, *nodes):
        for node in nodes:
            os.utime(project.bucket / node.reporter.object, (time.time() - 60 * minutes,) * 2)
        return look_at_nodes(*standing(project))

    assert "killed has not reported" in after(30, killed).problems[0]
    assert (after(61, killed).proven, len(after(61, killed).warnings)) == (True, 1)
    assert len(after(61, killed, alive).problems) == 2
    after(25 * 60, killed)
    assert [heard.report.name for heard in read_reports(store)] == ["alive"]


def test_a_component_gets_the_values_that_were_written():
    dice = random.Random(1)
    for _ in range(200):
        values = {f"V{n}": "".join(dice.choices("a'\"\\`$=\n é", k=dice.randint(0, 8))) for n in range(3)}
        assert settings.values_in(env_lines(values).encode()) == values
