import pytest

from tests.support.definitions import AIRFLOW_3, COMPOSER, COMPOSER_2, COMPOSER_3, findings, rules


def test_a_full_and_sound_block_passes(project):
    block = """\
  service_account: composer@acme-dev.iam.gserviceaccount.com
  size: Extra-Large
  resilience: high
  workloads:
    scheduler: {count: 2, cpu: 1.5, memory_gb: 3.75, storage_gb: 0}
    worker: {min_count: 2, max_count: 100, cpu: 32, memory_gb: 256}
    triggerer: {count: 0, cpu: 0, memory_gb: 0}
    web_server: {cpu: 1, memory_gb: 4}
  network: {network: v, subnetwork: s, internal_range: 100.64.128.0/20, tags: [a], allowed_ips: ["::0/0", 192.0.2.1]}
  maintenance: {start: 01:00, hours: 4, days: [fr, SA, SU]}
  snapshots: {schedule: "*/30 1-5 * * MON", location: gs://snapshots/dev, time_zone: UTC+01}
  labels: {team: données, empty: ""}
"""
    assert rules(project, COMPOSER + block, f"image: {COMPOSER_3}") == []


@pytest.mark.parametrize(
    ("image", "line", "rule", "words"),
    [
        (COMPOSER_3, "workloads: {worker: {cpu: 3}}", "workload", "0.5, 1, or from 2 to 32 in steps of 2"),
        (COMPOSER_3, "workloads: {scheduler: {count: 4}}", "workload", "from 1 to 3"),
        (COMPOSER_3, "workloads: {scheduler: {memory_gb: 1.875}}", "workload", "steps of 0.25"),
        (COMPOSER_3, "workloads: {worker: {cpu: 0.5, memory_gb: 5}}", "workload", "from 0.5 to 4"),
        (COMPOSER_2, "workloads: {worker: {cpu: 1, memory_gb: 7}}", "workload", "1 to 6.5"),
        (AIRFLOW_3, "workloads: {worker: {memory_gb: 1}}", "workload", "from 2 to"),
        (COMPOSER_3, "workloads: {worker: {count: 2}}", "workload", "min_count"),
        (COMPOSER_3, "workloads: {worker: {min_count: 3, max_count: 2}}", "workload", "at most 2"),
        (COMPOSER_3, "workloads: {triggerer: {storage_gb: 1}}", "workload", "takes no"),
        (COMPOSER_2, "workloads: {dag_processor: {count: 1}}", "workload", "Composer 2 has no"),
        (COMPOSER_3, "resilience: high\n  workloads: {scheduler: {count: 3}}", "resilience", "exactly 2"),
        (COMPOSER_3, "resilience: high\n  workloads: {triggerer: {count: 1}}", "resilience", "0, or at least 2"),
        (COMPOSER_3, "mode: development", "mode", "Airflow 3"),
        (AIRFLOW_3, "mode: development\n  size: large", "mode", "small"),
        (COMPOSER_2, "network: {private_builds: true}", "network", "Only Composer 3"),
        (COMPOSER_3, "network: {subnetwork: a}", "network", "needs `network`"),
        (COMPOSER_3, "network: {allowed_ips: [192.0.2.4/24]}", "network", "first address"),
        (COMPOSER_3, "network: {tags: [Web]}", "network", "lowercase"),
        (COMPOSER_3, "maintenance: {start: '25:00', hours: 4}", "maintenance", "HH:MM"),
        (COMPOSER_3, "maintenance: {start: '01:00', hours: 3}", "maintenance", "4 to 24"),
        (COMPOSER_3, "maintenance: {start: '01:00', hours: 4, days: [SA, SU, SU]}", "maintenance", "12 hours"),
        (COMPOSER_3, "snapshots: {schedule: '0 4 * * *'}", "snapshots", "`location`"),
        (COMPOSER_3, "snapshots: {schedule: '0 25 * * *', location: gs://a}", "snapshots", "cron"),
        (COMPOSER_3, "snapshots: {schedule: '0 4 * * *', location: gs://a, time_zone: CET}", "snapshots", "offset"),
        (COMPOSER_3, "labels: {Team: a}", "label", "key"),
        (COMPOSER_3, "labels: {version: 1.2}", "label", "value"),
    ],
)
def test_what_the_api_would_refuse(project, image, line, rule, words):
    [finding] = findings(project, f"{COMPOSER}  {line}\n", f"image: {image}")
    assert (finding.severity, finding.rule, finding.location.line >= 5) == ("error", f"invalid-{rule}", True)
    assert words in finding.message
    assert rules(project, f"{COMPOSER}  {line}\n  managed: false\n", f"image: {image}") == [f"warning invalid-{rule}"]


def test_names(project):
    own = "composer: {project: Acme Dev, location: europe-west1-b, name: airflow_dev, service_account: me}"
    assert rules(project, own) == ["error invalid-name"] * 4
