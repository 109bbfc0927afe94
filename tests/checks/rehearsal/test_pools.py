"""Which pools the deep check objects to. The pools come from a stub of Airflow, and the tasks from a record."""

from types import SimpleNamespace

import pytest

from composerkit.checks.deep.pools import pool_faults
from composerkit.checks.deep.records import Outline, PoolUse
from composerkit.definitions import Project
from composerkit.operations.check.live_pools import live_pools
from composerkit.platforms import platform_for
from tests.checks.dags.helpers import in_memory
from tests.support.fakes.stub_airflow import StubAirflow

TASKS = {
    "usual": ("default_pool", 1),
    "mapped": (None, None),
    "declared": ("small", 2),
    "greedy": ("small", 3),
    "unlimited": ("open", 500),
    "live": ("by_hand", 1),
    "held": ("shut", 1),
    "typo": ("smal", 1),
    "dropped": ("old", 1),
}


@pytest.mark.parametrize("answers", [True, False])
def test_a_pool_must_be_declared_or_live_and_large_enough(project, answers):
    outline = Outline({task: PoolUse(*use) for task, use in TASKS.items()}, [], False)
    rehearsal = SimpleNamespace(notes=SimpleNamespace(outlines={"etl": outline}))
    loaded = SimpleNamespace(path="dags/etl.py", dags=[SimpleNamespace(dag_id="etl")], rehearsal=rehearsal, modules=[])
    with StubAirflow() as airflow:
        place = f"bucket: {project.bucket}\nairflow_url: {airflow.endpoint}\n"
        project.write({"environments/prod.yaml": place + "pools: {old: 1}"}).run("env", "apply", "prod")
        project.write({"environments/prod.yaml": place + "pools: {small: 2, open: -1}"})
        airflow.pools |= {"by_hand": 1, "shut": 0, "small": 9}
        airflow.refusing = None if answers else 403
        platform = platform_for(Project(project.root).load("prod"))
        live = live_pools(platform, platform.state())
        faults = list(pool_faults([loaded], in_memory({"dags/etl.py": ""}), platform.env, live))

    doubts = dict.fromkeys(("live", "held", "typo", "dropped"), ("missing-pool", "warning"))
    known = dict.fromkeys(("typo", "dropped"), ("missing-pool", "error")) | {"held": ("pool-too-small", "warning")}
    expected = {"greedy": ("pool-too-small", "error")} | (known if answers else doubts)
    assert {fault.task: (fault.rule, fault.severity) for _, fault in faults} == expected
