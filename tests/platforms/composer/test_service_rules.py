"""What Composer would turn down is refused before the first step, and a change of network never cuts it off."""

import pytest

from tests.support.fakes.composer_rules import ATTACHMENT, NODE, SNAPSHOTS, WORKLOADS, at, require

TWO, THREE, AIRFLOW_3 = "composer-2-airflow-2", "composer-3-airflow-2", "composer-3-airflow-3"
OLD, NEW = ({"network": {"network": name, "subnetwork": name}} for name in ("old", "new"))


def workloads(**components):
    return {"workloads": components}


@pytest.mark.parametrize(
    ("image", "block", "rule"),
    [
        (AIRFLOW_3, {"mode": "development"} | workloads(worker={"max_count": 5}), "invalid-mode"),
        (TWO, {"resilience": "high", "network": {"private_ip": False}}, "invalid-resilience"),
        (TWO, {"resilience": "high"} | workloads(scheduler={"count": 1}), "invalid-resilience"),
        (THREE, {"network": {"internal_range": "10.1.0.0/24"}}, "invalid-network"),
        (THREE, {"network": {"network": "main"}}, "invalid-network"),
        (THREE, {"database_retention_days": 7}, "invalid-retention"),
        (TWO, {"database_retention_days": 90}, "invalid-retention"),
        (THREE, {"kms_key": "projects/acme/locations/global/keyRings/a/cryptoKeys/b"}, "invalid-key"),
    ],
)
def test_the_definition_alone_shows_it(team, image, block, rule):
    assert rule in team.define(block, image=image).run("check", "dev", exit_code=3).output


@pytest.mark.parametrize(
    ("image", "live", "block", "said"),
    [
        (AIRFLOW_3, {"mode": "DEVELOPMENT"}, workloads(worker={"max_count": 5}), "development mode"),
        (AIRFLOW_3, {"mode": "DEVELOPMENT"}, {"size": "large"}, "always small"),
        (TWO, {}, {"resilience": "high"}, "private_ip"),
        (TWO, None, {"resilience": "high"}, "private_ip"),
        (THREE, {}, workloads(worker={"memory_gb": 16}), "16 GB for 0.5 vCPU"),
        (THREE, {}, workloads(worker={"cpu": 4}), "2 GB for 4 vCPU"),
        (THREE, {WORKLOADS + ".triggerer": {}}, workloads(triggerer={"count": 1}), "needs its `cpu`"),
        (THREE, {WORKLOADS + ".triggerer": {}}, workloads(triggerer={"cpu": 1, "memory_gb": 2}), "needs a `count`"),
        (THREE, None, workloads(triggerer={"cpu": 1, "memory_gb": 2}), "needs a `count`"),
    ],
)
def test_only_the_live_environment_or_its_absence_shows_it(team, fake, image, live, block, said):
    if live is not None:
        fake.add("dev", image, paths=live)
    assert said in team.define(block, image=image, env={"A": "b"}).apply(exit_code=3).output
    assert fake.changes == []


@pytest.mark.parametrize("zone", [{}, {"time_zone": "UTC+00"}])
def test_no_offset_is_sent_as_utc(team, dev, zone):
    team.define({"snapshots": {"location": "gs://backups", "schedule": "0 4 * * *"} | zone}).apply()
    assert (at(dev, SNAPSHOTS + ".timeZone"), team.steps()) == ("UTC", [])


class TestNetwork:
    @pytest.fixture(autouse=True)
    def _connected(self, team, fake, dev):
        team.define(OLD).apply()
        fake.requests.clear()

    def network(self, dev):
        return at(dev, NODE + "network", "").rpartition("/")[2]

    def refuse(self, fake, condition):
        def before(request):
            connecting = at(request.body, NODE + "network", "")
            require(not (connecting and condition(connecting)), "Cannot connect.")

        fake.before = before

    def test_it_changes_in_one_request(self, team, fake, dev):
        team.define(NEW).apply()
        assert (len(fake.changes), self.network(dev)) == (1, "new")

    def test_another_network_needs_another_subnetwork(self, team, fake):
        output = team.define({"network": {"network": "new", "subnetwork": "old"}}).apply(exit_code=3).output
        assert ("Change it too" in output, fake.changes) == (True, [])

    def test_it_disconnects_first_where_the_service_insists(self, team, fake, dev):
        self.refuse(fake, lambda _: at(dev, ATTACHMENT))
        team.define(NEW).apply()
        assert self.network(dev) == "new"

    def test_a_failure_brings_the_old_network_back(self, team, fake, dev):
        self.refuse(fake, lambda network: network.endswith("new"))
        assert "its old network again" in team.define(NEW).apply(exit_code=1).output
        assert self.network(dev) == "old"

    def test_being_cut_off_is_said(self, team, fake):
        self.refuse(fake, lambda _: True)
        assert "NO NETWORK" in team.define(NEW).apply(exit_code=1).output
