"""The few calls of Airflow's REST API that `env` commands and `status` make. Tests set its attributes."""

import json

from tests.support.network.json_server import JsonServer


class StubAirflow(JsonServer):
    def __init__(self, major=2):
        super().__init__()
        self.major = major
        self.variables = {}
        self.running = list  # gives the ids of the tasks that are running
        self.queued = []
        self.pools = {"default_pool": 128}  # name to slots
        self.pool_details = {}
        self.connections = {}
        self.runs = []  # the state of each recent run
        self.import_errors = {}  # file to message
        self.components = {"metadatabase": "healthy", "scheduler": "healthy"}
        self.refusing = None  # an HTTP status to answer everything with
        self.requests = []

    def answer(self, verb, path, query, body):
        self.requests.append((verb, path))
        if self.refusing:
            return self.refusing, {"detail": "Refused"}
        match verb, path.removeprefix(f"/api/v{self.major - 1}/").split("/"):
            case "GET", ["version"]:
                return 200, {"version": "3.3.1" if self.major == 3 else "2.11.1"}
            case "GET", ["health"] | ["monitor", "health"]:
                return 200, {name: {"status": status} for name, status in self.components.items()}
            case "GET", ["importErrors"]:
                errors = [{"filename": file, "stack_trace": text} for file, text in self.import_errors.items()]
                return _page("import_errors", errors, query)
            case "GET", ["dags", "~", "dagRuns"]:
                runs = [{"dag_id": "etl", "dag_run_id": str(n), "state": state} for n, state in enumerate(self.runs)]
                return _page("dag_runs", [run for run in runs if query.get("state") in (None, run["state"])], query)
            case "GET", ["dags", "~", "dagRuns", "~", "taskInstances"]:
                ids = self.queued if query["state"] == "queued" else self.running()
                tasks = [{"dag_id": "etl", "dag_run_id": "1", "task_id": task} for task in ids]
                return _page("task_instances", tasks, query)
            case "GET", ["pools"]:
                return _page("pools", [self._pool(name) for name in self.pools], query)
            case "POST", ["pools"]:
                self.pools[body["name"]] = body["slots"]
                self.pool_details[body["name"]] = body
                return 200, self._pool(body["name"])
            case "DELETE", ["pools", name] if name in self.pools:
                if name == "default_pool":
                    return 400, {"detail": "Default Pool can't be deleted"}
                del self.pools[name]
                return 204, None
            case "PATCH", ["pools", name] if name in self.pools:
                if name == "default_pool" and query.get("update_mask") not in ("slots", "include_deferred"):
                    return 400, {"detail": "Only slots and included_deferred can be modified on Default Pool"}
                if self.major == 3 and name != "default_pool" and not body.keys() >= {"pool", "include_deferred"}:
                    return 422, {"detail": [{"msg": "Field required"}]}
                self.pools[name] = body.get("slots", self.pools[name])
                self.pool_details[name] = self.pool_details.get(name, {}) | body
                return 200, self._pool(name)
            case "GET", ["connections"]:
                return _page("connections", [{"connection_id": name} for name in self.connections], query)
            case "GET", ["connections", name] if name in self.connections:
                return 200, self._connection(name)
            case ("POST", ["connections"]) | ("PATCH", ["connections", _]):
                name = body["connection_id"]
                if (verb == "POST") == (name in self.connections):
                    return 409 if verb == "POST" else 404, {"detail": "Refused"}
                self.connections[name] = self.connections.get(name, {}) | body
                return 200, self._connection(name)
            case "DELETE", ["connections", name] if name in self.connections:
                del self.connections[name]
                return 204, None
            case "GET", ["variables"]:
                return _page("variables", [self._variable(key) for key in self.variables], query)
            case "POST", ["variables"]:
                self.variables[body["key"]] = body["value"]
                return 200, self._variable(body["key"])
            case "PATCH", ["variables", key] if key in self.variables:
                self.variables[key] = body["value"]
                return 200, self._variable(key)
            case "DELETE", ["variables", key] if key in self.variables:
                del self.variables[key]
                return 204, None
        return 404, {"detail": "Not found"}

    def _pool(self, name):
        return self.pool_details.get(name, {}) | {"name": name, "slots": self.pools[name]}

    def _connection(self, name):
        fields = dict(self.connections[name])
        if fields.pop("password", None) and self.major == 3:
            fields["password"] = "***"
        extra = json.loads(fields.get("extra") or "{}")
        return fields | {"extra": json.dumps({key: "***" if "token" in key else extra[key] for key in extra})}

    def _variable(self, key):
        masked = self.major == 3 and any(word in key for word in ("password", "secret", "token"))
        return {"key": key, "value": "***" if masked else self.variables[key]}


def _page(key, items, query):
    start = int(query.get("offset", 0))
    return 200, {key: items[start : start + int(query.get("limit", 100))], "total_entries": len(items)}
