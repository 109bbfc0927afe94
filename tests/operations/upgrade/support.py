"""A Composer environment whose Airflow has DAGs that can be paused, and follows its image and its snapshots."""

from copy import deepcopy
from datetime import UTC, datetime, timedelta

from tests.platforms.composer.conftest import Team
from tests.support.fakes import composer_rules as rules
from tests.support.fakes.stub_airflow import StubAirflow

OLD, PREVIOUS = "composer-3-airflow-2.10.5-build.52", "composer-3-airflow-2.11.1-build.20"
NEW, AIRFLOW_3 = "composer-3-airflow-2.11.1-build.21", "composer-3-airflow-3.3.1-build.4"
COMPOSER_2 = "composer-2.17.15-airflow-2.11.1"


class SchedulingAirflow(StubAirflow):
    """Every listing finds each DAG parsed anew, but for those in `stuck`."""

    def __init__(self, fake, name):
        super().__init__()
        self.fake, self.name = fake, name
        self.paused, self.next_runs, self.schedules, self.stuck, self.switched = {}, {}, {}, set(), []
        self._clock = datetime(2027, 1, 1, tzinfo=UTC)

    @property
    def active(self):
        return {dag for dag, paused in self.paused.items() if not paused}

    def answer(self, verb, path, query, body):
        version = rules.versions(rules.at(self.fake.environments[self.name], rules.IMAGE))[1][:3]
        self.major, self._clock = version[0], self._clock + timedelta(seconds=1)
        match verb, path.removeprefix(f"/api/v{self.major - 1}/").split("/"):
            case _ if self.refusing:
                pass
            case "GET", ["version"]:
                return 200, {"version": ".".join(map(str, version)) + "+composer"}
            case "GET", ["dags"]:
                dags = [self._dag(dag) for dag in sorted(self.paused)]
                return 200, {"dags": dags[int(query["offset"]) :][:100], "total_entries": len(dags)}
            case "PATCH", ["dags", dag] if dag in self.paused:
                self.paused[dag] = body["is_paused"]
                self.switched.append(dag)
                return 200, self._dag(dag)
        return super().answer(verb, path, query, body)

    def _dag(self, dag):
        parsed = datetime(2026, 1, 1, tzinfo=UTC) if dag in self.stuck else self._clock
        file = {"relative_fileloc": f"{dag}.py"} if self.major == 3 else {"fileloc": f"/home/airflow/gcs/dags/{dag}.py"}
        return file | {
            "dag_id": dag,
            "is_paused": self.paused[dag],
            "schedule_interval": {"__type": "CronExpression", "value": self.schedules.get(dag, "0 22 * * 6")},
            "last_parsed_time": parsed.isoformat(),
            "next_dagrun_create_after": self.next_runs[dag].isoformat() if dag in self.next_runs else None,
        }


class World:
    """`dev`, with two active DAGs, one that somebody paused, and Composer's own."""

    def __init__(self, fake, stack):
        self.fake, self.airflows, self.saved = fake, {}, None
        for name in ("dev", "dev-af3", "dev-c3"):
            self.airflows[name] = stack.enter_context(SchedulingAirflow(fake, name))
        fake.airflow_uri = {name: airflow.endpoint for name, airflow in self.airflows.items()}
        self.airflow = self.airflows["dev"]
        self.airflow.paused = {"sales": False, "weekly": False, "retired": True, "airflow_monitoring": False}
        self.log = []  # each change, with the DAGs that could start a task when it was asked for
        self.on_change = lambda what: None
        fake.before = self._before

    @property
    def image(self):
        return rules.at(self.fake.environments["dev"], rules.IMAGE)

    @property
    def changes(self):
        return [what for what, _ in self.log if what != "checkUpgrade"]

    def stored(self, prefix=".composerkit/upgrades/"):
        return self.fake.buckets.contents(self.fake.bucket_of("dev"), prefix)

    def _before(self, request):
        if request.action in ("get", "list"):
            return
        what = request.action
        if what == "patch":
            what = "image" if "image" in request.mask else "packages" if "pypi" in request.mask else request.mask
        self.on_change(what)
        able = self.airflow.active if any(self.airflow.pools.values()) else set()
        self.log.append((what, able - {"airflow_monitoring"}))
        name = request.path.rpartition("/")[2]
        if what == "saveSnapshot" and name == "dev":
            self.saved = deepcopy(self.airflow.paused)
        elif what == "loadSnapshot":
            self.airflows[name].paused = deepcopy(self.saved)


class Upgrader(Team):
    def start_on(self, world, image, **keys):
        world.fake.add("dev", image)
        self.define(image=image, **keys).apply("--skip-package-check")
        world.log.clear()
        return self

    def upgrade(self, to, *flags, exit_code=0):
        return self.run("env", "upgrade", "dev", "--to", to, "--yes", "--skip-deep-check", *flags, exit_code=exit_code)

    def report(self, to, *flags, exit_code=0):
        command = "env", "upgrade", "dev", "--to", to, "--dry-run", "--skip-deep-check", *flags
        return self.json(*command, exit_code=exit_code)["report"]

    def abandon(self, *flags, exit_code=0):
        return self.run("env", "upgrade", "dev", "--abandon", "--yes", *flags, exit_code=exit_code)

    def text(self, name="dev"):
        return (self.root / f"environments/{name}.yaml").read_text()


def found(report, rule):
    return [
        f"{one['location']['file']}: {one['severity']}: {one['message']}"
        for one in report["findings"]
        if one["rule"] == rule
    ]
