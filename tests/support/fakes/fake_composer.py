"""A stateful stand-in for the Composer API on loopback. It checks every message against the discovery document.

    with FakeComposer(storage=gcs_server.endpoint) as fake:
        monkeypatch.setenv("COMPOSERKIT_COMPOSER_ENDPOINT", fake.endpoint)
        fake.add("prod", image="composer-3-airflow-2")

As a process: python -m tests.support.fakes.fake_composer --port 8099 --storage http://127.0.0.1:4443
"""

import argparse
import re
import time
from copy import deepcopy
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import uuid4

from tests.support.fakes import composer_rules as rules
from tests.support.fakes import discovery
from tests.support.fakes.composer_buckets import Buckets
from tests.support.fakes.composer_rules import Refused, at, put, require
from tests.support.fakes.stub_airflow import StubAirflow
from tests.support.network.json_server import JsonServer

PARENT = "projects/acme/locations/europe-west1"
ACCOUNT = "airflow@acme.iam.gserviceaccount.com"
TYPE = "type.googleapis.com/google.cloud.orchestration.airflow.service.v1."
PAGE = 2  # the service may give fewer than were asked for


class Request(NamedTuple):
    action: str  # the discovery document's name for the method: create, patch, saveSnapshot...
    path: str
    mask: str | None
    body: dict


class FakeComposer(JsonServer):
    """Environments are keyed by their short name. Tests steer it through the public attributes."""

    def __init__(self, storage=None, *, airflow_uri=None, seconds=0.0, port=0):
        super().__init__(port)
        self.buckets = Buckets(storage)
        self.airflow = StubAirflow()
        self.airflow_uri = airflow_uri or self.airflow.endpoint  # or a dict of them by environment
        self.seconds = seconds  # how long an operation takes
        self.held = False  # while true, no operation ends
        self.images = list(rules.IMAGES)
        self.blocked = {"": set(rules.BLOCKED)}  # override keys, by the start of an image id
        self.conflict = lambda image, packages: None  # gives pip's complaint, if the two do not go together
        self.failing = {}  # operation type to message: the next of that type fails
        self.before = lambda request: None  # may change the fake, or raise Refused
        self.run_command = lambda args: ([" ".join(args)], 0)  # gives lines and an exit code
        self.workloads = {"SCHEDULER": "OK", "CELERY_WORKER": "OK", "WEB_SERVER": "OK"}
        self.rolls_back = self.loads_into_airflow_3 = True  # each is offered only in some regions
        self.user_workloads = {}  # Kubernetes Secrets and ConfigMaps: resource name to data
        self.environments, self.operations, self.requests = {}, {}, []
        self._pending, self._executions, self._snapshots = {}, {}, {}

    def __enter__(self):
        self.airflow.__enter__()
        return super().__enter__()

    def __exit__(self, *problem):
        self.airflow.__exit__(*problem)
        super().__exit__(*problem)

    def add(self, name, image="composer-3-airflow-2", *, parent=PARENT, **fields):
        """An environment that is already running. `fields` go to `edit`."""
        body = {"name": f"{parent}/environments/{name}", "mode": fields.pop("mode", "MODE_UNSPECIFIED")}
        body["config"] = {"softwareConfig": {"imageVersion": image}, "nodeConfig": {"serviceAccount": ACCOUNT}}
        self.environments[name] = self._provisioned(self._new(body))
        return self.edit(name, **fields)

    def edit(self, name, paths=None, **maps):
        """Change an environment behind the API's back: overrides, env, packages, labels, or any dotted path."""
        for path, value in ({self._path(kind): entries for kind, entries in maps.items()} | (paths or {})).items():
            put(self.environments[name], path, value)
        return self.environments[name]

    def entries(self, name, kind):
        return at(self.environments[name], self._path(kind), {})

    def bucket_of(self, name):
        return self.environments[name]["storageConfig"]["bucket"]

    @property
    def changes(self):
        """The requests that started, or tried to start, an operation."""
        return [made for made in self.requests if made.action not in ("get", "list") and "Command" not in made.action]

    def _path(self, kind):
        return {"overrides": rules.OVERRIDES, "env": rules.VARIABLES, "packages": rules.PACKAGES}.get(kind, kind)

    def answer(self, verb, path, query, body):
        try:
            method = discovery.method_for(verb, path)
            require(method, f"No method at {path}", "NOT_FOUND", 404)
            for fault in discovery.request_faults(method, query, body):
                raise Refused(f"Invalid JSON payload received. {fault}")
            collection, action = method["id"].split(".")[-2:]
            request = Request(action, path.removeprefix("/v1/").partition(":")[0], query.get("updateMask"), body)
            self.requests.append(request)
            self.before(request)
            self._end_operations()
            if action == "list":
                reply = self._list(collection, request.path, query)
            elif collection == "operations":
                require(request.path in self.operations, "No such operation.", "NOT_FOUND", 404)
                reply = self.operations[request.path]
            elif action == "create" and collection.startswith("userWorkloads"):
                require(body["name"] not in self.user_workloads, "It already exists.", "ALREADY_EXISTS", 409)
                self.user_workloads[body["name"]], reply = body["data"], body
            elif action == "create":
                reply = self._create(body)
            else:
                handler = getattr(self, "_" + re.sub("[A-Z]", lambda found: "_" + found[0].lower(), action))
                reply = handler(self._find(request.path), request)
        except Refused as refusal:
            return refusal.code, {"error": {"code": refusal.code, "message": str(refusal), "status": refusal.status}}
        faults = list(discovery.faults(reply, method["response"]))
        assert not faults, faults
        return 200, reply

    def _find(self, path):
        found = self.environments.get(path.rpartition("/")[2])
        require(found and found["name"] == path, f"No such environment found: {path}", "NOT_FOUND", 404)
        return found

    def _list(self, collection, path, query):
        if collection == "imageVersions":
            items = [{"imageVersionId": image, "supportedPythonVersions": ["3"]} for image in self.images]
            items[0]["isDefault"] = True
        elif collection == "workloads":
            require(rules.is_composer_3(self._find(path.removesuffix("/workloads"))), "Only for Composer 3.")
            items = [{"name": k.lower(), "type": k, "status": {"state": v}} for k, v in self.workloads.items()]
        elif collection.startswith("userWorkloads"):
            require(rules.is_composer_3(self._find(path.rpartition("/")[0])), "Only for Composer 3.")
            items = [
                {"name": name, "data": dict.fromkeys(data, "") if "Secrets" in collection else data}
                for name, data in self.user_workloads.items()
                if name.startswith(path)
            ]
        else:
            items = [item for item in getattr(self, collection).values() if item["name"].startswith(path)]
        start = int(query.get("pageToken", 0))
        more = {"nextPageToken": str(start + PAGE)} if items[start + PAGE :] else {}
        return ({collection: items[start : start + PAGE]} if items else {}) | more

    def start(self, environment, kind, work=lambda: None, *, state="UPDATING", needs=("RUNNING",)):
        """Begin an operation. `work` runs when it ends; it gives the response, or raises Refused."""
        now = environment["state"]
        message = f"Cannot update environment in state {now}. Environment must be in {needs[0]} state."
        require(now in needs, message, "FAILED_PRECONDITION")
        name = f"{environment['name'].partition('/environments/')[0]}/operations/{uuid4()}"
        metadata = {"@type": TYPE + "OperationMetadata", "state": "PENDING", "operationType": kind}
        metadata |= {"resource": environment["name"], "resourceUuid": environment["uuid"], "createTime": _now()}
        self.operations[name] = {"name": name, "metadata": metadata}
        self._pending[name] = time.monotonic() + self.seconds, environment, now, work
        environment["state"] = state
        return self.operations[name]

    def _end_operations(self):
        for name, (due, environment, state, work) in list(self._pending.items()):
            if self.held or time.monotonic() < due:
                continue
            del self._pending[name]
            operation = self.operations[name]
            environment["state"] = "ERROR" if state == "CREATING" else state
            try:
                failure = self.failing.pop(operation["metadata"]["operationType"], None)
                require(not failure, failure)
                operation["response"] = work() or {"@type": "type.googleapis.com/google.protobuf.Empty"}
            except Refused as refusal:
                operation["error"] = {"code": 9, "message": str(refusal)}
            operation["metadata"] |= {"state": "FAILED" if "error" in operation else "SUCCESSFUL", "endTime": _now()}
            operation["done"] = True

    def _blocked_on(self, image):
        return {key for start, keys in self.blocked.items() if image.startswith(start) for key in keys}

    def _new(self, body):
        environment = rules.created(body, self.images, self._blocked_on(at(body, rules.IMAGE, "")))
        return environment | {"uuid": str(uuid4()), "state": "CREATING", "createTime": _now()}

    def _provisioned(self, environment):
        name = environment["name"].rpartition("/")[2]
        bucket = at(environment, "storageConfig.bucket") or f"europe-west1-{name[:14]}-{uuid4().hex[:8]}-bucket"
        self.buckets.create(bucket)
        environment |= {"state": "RUNNING", "storageConfig": {"bucket": bucket}}
        environment["config"] |= {"dagGcsPrefix": f"gs://{bucket}/dags", "airflowUri": self._airflow_uri_of(name)}
        return environment

    def _airflow_uri_of(self, name):
        return self.airflow_uri[name] if isinstance(self.airflow_uri, dict) else self.airflow_uri

    def _get(self, environment, request):
        if "airflowUri" in environment["config"]:
            environment["config"]["airflowUri"] = self._airflow_uri_of(request.path.rpartition("/")[2])
        return environment

    def _create(self, body):
        environment, name = self._new(body), body["name"].rpartition("/")[2]
        require(name not in self.environments, f"Environment {name} already exists.", "ALREADY_EXISTS", 409)
        self.environments[name] = environment
        work = lambda: _typed(self._provisioned(environment))  # noqa: E731
        return self.start(environment, "CREATE", work, state="CREATING", needs=["CREATING"])

    def _patch(self, environment, request):
        def result():
            image = at(request.body, rules.IMAGE) or at(environment, rules.IMAGE)
            return rules.patched(environment, request.mask, request.body, self.images, self._blocked_on(image))

        def work():
            after = result()
            if re.search("pypi|image_?version", request.mask, re.IGNORECASE):
                cause = self.conflict(at(after, rules.IMAGE), at(after, rules.PACKAGES, {}))
                require(not cause, f"Failed to install PyPI packages. {cause} Check the Cloud Build log for details.")
            if not self.rolls_back:
                put(after, rules.SOFTWARE + "imageVersionRollbackTargets", None)
            environment.clear()
            environment.update(after, updateTime=_now())
            return _typed(environment)

        if environment["state"] == "RUNNING":
            result()
        return self.start(environment, "UPDATE", work)

    def _delete(self, environment, request):
        def work():
            del self.environments[request.path.rpartition("/")[2]]

        return self.start(environment, "DELETE", work, state="DELETING", needs=["RUNNING", "ERROR", "HIBERNATED"])

    def _hibernate(self, environment, request):
        require(environment.get("mode") == "DEVELOPMENT", "Only development environments can hibernate.")
        return self.start(environment, "HIBERNATE", lambda: environment.update(state="HIBERNATED"))

    def _resume(self, environment, request):
        return self.start(environment, "RESUME", lambda: environment.update(state="RUNNING"), needs=["HIBERNATED"])

    def _check_upgrade(self, environment, request):
        image = rules.resolve_image(request.body.get("imageVersion", self.images[0]), self.images)
        packages = at(environment, rules.PACKAGES, {})
        cause = self.conflict(image, packages)
        conflicts = rules.override_conflicts(environment, self._blocked_on(image))
        response = {
            "@type": TYPE + "CheckUpgradeResponse",
            "imageVersion": image,
            "containsPypiModulesConflict": "CONFLICT" if cause else "NO_CONFLICT",
            "pypiConflictBuildLogExtract": cause,
            "pypiDependencies": packages,
            "configConflicts": [{"type": "BLOCKING", "message": message} for message in conflicts],
        }
        return self.start(environment, "CHECK", lambda: {key: value for key, value in response.items() if value})

    def _save_snapshot(self, environment, request):
        bucket = environment["storageConfig"]["bucket"]
        folder = request.body.get("snapshotLocation", f"gs://{bucket}/snapshots").rstrip("/")
        require(folder.startswith("gs://"), "Snapshot location must be a gs:// URI.")
        path = f"{folder}/{'_'.join(request.path.split('/')[1::2])}_{datetime.now(UTC):%Y-%m-%dT%H-%M-%S-%f}"

        def work():
            self._snapshots[path] = deepcopy(environment), self.buckets.save(bucket)
            return {"@type": TYPE + "SaveSnapshotResponse", "snapshotPath": path}

        return self.start(environment, "SAVE_SNAPSHOT", work)

    def _load_snapshot(self, environment, request):
        require(request.body.get("snapshotPath") in self._snapshots, "No snapshot at that path.")
        saved, files = self._snapshots[request.body["snapshotPath"]]
        was, now = (rules.versions(at(one, rules.IMAGE))[1][:3] for one in (saved, environment))
        require(was <= now, "A snapshot can be loaded only into the same or a later version of Airflow.")
        require(was[0] == now[0] or self.loads_into_airflow_3, "Snapshots of Airflow 2 are not supported here.")
        skips = {
            "skipPypiPackagesInstallation": rules.PACKAGES,
            "skipEnvironmentVariablesSetting": rules.VARIABLES,
            "skipAirflowOverridesSetting": rules.OVERRIDES,
        }

        def work():
            for skip, path in skips.items():
                if not request.body.get(skip):
                    put(environment, path, at(saved, path))
            if not request.body.get("skipGcsDataCopying"):
                self.buckets.load(environment["storageConfig"]["bucket"], files)
            return {"@type": TYPE + "LoadSnapshotResponse"}

        return self.start(environment, "LOAD_SNAPSHOT", work)

    def _execute_airflow_command(self, environment, request):
        require(environment["state"] in ("RUNNING", "UPDATING"), "Environment is not running.", "FAILED_PRECONDITION")
        words = [request.body["command"], request.body.get("subcommand"), *request.body.get("parameters", [])]
        self._executions[key := str(uuid4())] = self.run_command([word for word in words if word])
        return {"executionId": key, "pod": "airflow-worker-0", "podNamespace": "composer"}

    def _poll_airflow_command(self, environment, request):
        lines, code = self._executions[request.body["executionId"]]
        first = request.body["nextLineNumber"]
        batch = list(enumerate(lines, 1))[first - 1 : first + 99]
        output = [{"lineNumber": number} | ({"content": text} if text else {}) for number, text in reversed(batch)]
        ending = {"outputEnd": True, "exitInfo": {"exitCode": code} if code else {}}
        return ({"output": output} if output else {}) | (ending if first + 99 >= len(lines) else {})

    def _stop_airflow_command(self, environment, request):
        return {"isDone": True}


def _now():
    return datetime.now(UTC).isoformat().replace("+00:00", "Z")


def _typed(environment):
    """An operation's copy of the environment has no state."""
    return {"@type": TYPE + "Environment"} | {k: deepcopy(v) for k, v in environment.items() if k != "state"}


def main():
    parser = argparse.ArgumentParser(description="Serve a fake Composer API on loopback, and print its address.")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--storage", help="fake-gcs-server's address, where buckets are made")
    parser.add_argument("--airflow-uri", help="what environments give as their airflowUri (default: a stub)")
    parser.add_argument("--seconds", type=float, default=0, help="how long an operation takes")
    with FakeComposer(**vars(parser.parse_args())) as fake:
        print(fake.endpoint, flush=True)  # noqa: T201
        fake.thread.join()


if __name__ == "__main__":
    main()
