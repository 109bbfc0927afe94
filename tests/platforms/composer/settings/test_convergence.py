"""For any two valid definitions, apply gets from one to the other, and the next plan is empty."""

from itertools import count

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from composerkit.checks.definitions import check_definition
from composerkit.core.findings import has_errors
from composerkit.definitions import Project
from tests.support.fakes.composer_rules import at


def optional(**keys):
    return st.fixed_dictionaries({}, optional=keys)


def some_of(names, values):
    return st.dictionaries(st.sampled_from(names), st.sampled_from(values), max_size=3)


def blocks(generation):
    shapes = [(0.5, 2), (1, 3.75), (2, 8)] if generation == 3 else [(0.75, 3.7), (1.25, 2.1)]
    shape = st.sampled_from([{}, *({"cpu": cpu, "memory_gb": memory} for cpu, memory in shapes)])
    counts = st.sampled_from([(1, 1), (2, 2), (2, 9)]).map(lambda pair: {"min_count": pair[0], "max_count": pair[1]})
    vpc = [{}, {"attachment": "psc"}, *({"network": "main", "subnetwork": name} for name in "ab")]
    ranges = st.lists(st.sampled_from(["0.0.0.0/0", "::0/0", "192.0.2.7", "10.0.0.0/8"]), max_size=3)
    network = optional(allowed_ips=ranges)
    if generation == 3:
        switches = optional(allowed_ips=ranges, private_ip=st.booleans(), private_builds=st.booleans())
        network = st.builds(dict.__or__, st.sampled_from(vpc), switches)
    snapshots = [{"location": "gs://backups/", "schedule": "0 4 * * *", "time_zone": zone} for zone in ("UTC", "UTC-7")]
    return optional(
        size=st.sampled_from(["small", "large"]),
        resilience=st.sampled_from(["standard", "high"]),
        workloads=optional(
            worker=st.builds(dict.__or__, shape, counts),
            scheduler=optional(count=st.integers(1, 3), storage_gb=st.sampled_from([1, 5])),
            triggerer=st.sampled_from([{}, *({"count": count, "cpu": 0.5, "memory_gb": 2} for count in range(3))]),
        ),
        network=network,
        maintenance=st.fixed_dictionaries(
            {"start": st.sampled_from(["0:00", "23:30"]), "hours": st.sampled_from([4, 4.33, 24])},
            optional={"days": st.permutations(["MO", "FR", "SU"])},
        ),
        snapshots=st.sampled_from([{"enabled": False}, *snapshots]),
        lineage=st.booleans(),
        database_retention_days=st.sampled_from([0, 30, 60] if generation == 3 else [0]),
        labels=some_of(["team", "cost_1", "größe"], ["", "a"]),
    )


def definitions(generation):
    pins = st.sets(st.sampled_from(["Rich", "ruamel.yaml>=0.18,<1", "requests[socks]", "requests>2", "humanize==4.9"]))
    return st.fixed_dictionaries(
        {
            "image": st.sampled_from([f"composer-{generation}-airflow-{version}" for version in ("2", "2.11.1")]),
            "composer": blocks(generation),
            "packages": pins.map(sorted).map("\n".join),
            "overrides": some_of(["core-parallelism", "celery-worker_concurrency"], [8, 16]),
            "env": some_of(["A", "B", "c_1"], ["", "off", "x\ny"]),
            "variables": some_of(["a", "b"], ["", 1, {"k": [1]}]),
        }
    )


@pytest.mark.parametrize("examples", [6, pytest.param(60, marks=pytest.mark.slow)])
def test_apply_converges(team, fake, examples):
    names = (f"e{number}" for number in count())

    @settings(max_examples=examples, phases=[Phase.generate])  # shrinking would take many minutes
    @given(st.sampled_from([2, 3]).flatmap(lambda generation: st.tuples(*[definitions(generation)] * 2)))
    def converges(pair):
        name = next(names)
        if pair[0]["composer"].get("resilience") == "high":
            pair[1]["composer"].setdefault("resilience", "high")  # what is not declared stays, with its rules
        if pair[0]["image"].startswith("composer-2") and any(
            one["composer"].get("resilience") == "high" for one in pair
        ):
            for definition in pair:  # which needs this from the start
                definition["composer"]["network"] = definition["composer"].get("network", {}) | {"private_ip": True}
        for definition in pair:
            assume(not _has_errors(team.define(name=name, **definition), name))
        fake.airflow.variables.clear()
        for definition in pair:
            team.define(name=name, **definition).run("env", "apply", name, "--yes", "--skip-package-check")
            plan = team.json("env", "plan", name, "--exit-code")
            assert (plan["steps"], plan["unowned"]) == ([], {})
            assert fake.entries(name, "env") == definition["env"]
            assert at(fake.environments[name], "labels", {}) == definition["composer"].get("labels", {})
            assert fake.airflow.variables.keys() == definition["variables"].keys()
        team.write({f"environments/{name}.yaml": None})
        team.run("env", "import", name, "--project", "acme", "--location", "europe-west1")
        team.run("env", "plan", name, "--exit-code")

    converges()


def _has_errors(team, name):
    return has_errors(check_definition(Project(team.root).load(name)))
