"""Which steps Composer's resources plan, and in which order. Nothing here needs a server."""

import pytest

from composerkit.definitions import Project
from composerkit.platforms import platform_for
from composerkit.platforms.composer.live import IMAGE_PATH, MAP_PATHS, Live, plant
from composerkit.releases.formats.state import State
from composerkit.resources.model import Owners, combined
from tests.platforms.composer.conftest import IMAGE, Team
from tests.support.fakes.fake_composer import ACCOUNT

WORKER, SCHEDULER = "config.workloadsConfig.worker", "config.workloadsConfig.scheduler"
HIGH = {"config.resilienceMode": "HIGH_RESILIENCE", f"{SCHEDULER}.count": 2}
PARALLELISM = {"core": {"parallelism": 8}}


def workloads(**components):
    return {"composer": {"workloads": components}}


# The definition, what is live, the claims, and then the steps (`!` kills tasks) and the findings.
CASES = {
    "nothing differs": ({}, {}, {}, ""),
    "labels go with the creation, and the rest follows it": (
        {"composer": {"labels": {"team": "a"}}, "env": {"A": "b"}, "variables": {"v": "1"}},
        None,
        {},
        "create env variables",
    ),
    "creating needs an account": ({"composer": {"service_account": None}}, None, {}, "create error:cannot-create"),
    "the network, then packages, then what may name them": (
        {"composer": {"network": {"private_ip": True}, "size": "medium", "labels": {"team": "a"}}}
        | {"packages": "rich\n", "overrides": PARALLELISM, "env": {"A": "b"}},
        {},
        {},
        "private_ip! packages! overrides! env! size labels",
    ),
    "packages go after what may name them": (
        {"overrides": PARALLELISM},
        {"packages": {"rich": ""}},
        {"analytics": ("packages:rich",)},
        "overrides! packages!",
    ),
    "other spellings are no change": (
        {"packages": "Ruamel_YAML>=0.18,<1\n", "overrides": {"core": {"load_examples": False}}},
        {"packages": {"ruamel.yaml": "<1, >=0.18"}, "overrides": {"CORE-load_examples": "FALSE"}},
        {},
        "",
    ),
    "more workers kill no task": (workloads(worker={"max_count": 4}), {f"{WORKER}.maxCount": 3}, {}, "workloads"),
    "fewer workers do": (workloads(worker={"max_count": 2}), {f"{WORKER}.maxCount": 3}, {}, "workloads!"),
    "other workers do": (workloads(worker={"cpu": 2}), {f"{WORKER}.cpu": 1}, {}, "workloads!"),
    "a bound that crosses the live one": (
        workloads(worker={"min_count": 4}),
        {f"{WORKER}.maxCount": 3},
        {},
        "workloads error:worker-range",
    ),
    "replicas are doubled before high resilience": (
        {"composer": {"resilience": "high"}},
        {f"{SCHEDULER}.count": 1},
        {},
        "workloads resilience!",
    ),
    "also where the live count is not given": ({"composer": {"resilience": "high"}}, {}, {}, "workloads resilience!"),
    "and halved after it": (
        {"composer": {"resilience": "standard", "workloads": {"scheduler": {"count": 1}}}},
        HIGH,
        {},
        "resilience! workloads",
    ),
    "but not under it": (workloads(scheduler={"count": 1}), HIGH, {}, "workloads error:invalid-resilience"),
    "an alias matches": ({"image": "composer-3-airflow-2"}, {}, {}, ""),
    "another image is an upgrade": ({"image": "composer-3-airflow-3"}, {}, {}, "error:image-differs"),
    "what creation fixes": ({"composer": {"mode": "development"}}, {}, {}, "error:fixed-at-creation"),
    "another owner's key stays": (
        {"composer": {"size": "large"}},
        {},
        {"finance": ("composer:size",)},
        "warning:setting-owned",
    ),
}


@pytest.mark.parametrize(("definition", "live", "claims", "expected"), CASES.values(), ids=CASES)
def test_the_steps(tmp_path, definition, live, claims, expected):
    platform = platform_for(Project(Team(tmp_path).define(**definition).root).load("dev"))
    described = {}
    for path, value in {IMAGE_PATH: IMAGE, "config.nodeConfig.serviceAccount": ACCOUNT, **(live or {})}.items():
        plant(described, MAP_PATHS.get(path, path), value)
    platform.live = None if live is None else Live(described)
    state = State()
    for owner, settings in claims.items():
        state = state.with_owner(owner, settings=settings)

    found = combined(resource.difference(Owners(state, "analytics")) for resource in platform.resources())
    steps = [f"{step.kind}!" if step.interrupts_tasks else step.kind for step in found.ordered_steps]
    assert " ".join(steps + [f"{one.severity}:{one.rule}" for one in found.findings]) == expected
