"""The part of Airflow's REST API that triggering uses, with faults to order."""

from tests.support.network.json_server import JsonServer


class Scripted(JsonServer):
    def __init__(self, major, dags=("orders",), page=100):
        super().__init__()
        self.major, self.page = major, page
        self.dags = {name: {"dag_id": name, "is_paused": False, "fileloc": f"{name}.py"} for name in dags}
        self.runs, self.failures, self.import_errors = {}, [], []
        self.token = self.lose_reply_to = None
        self.outcome = "success"

    def answer(self, verb, path, query, body):
        if self.failures:
            return self.failures.pop(), {}
        if path == "/auth/token":
            return (201, {"access_token": self.token}) if body["password"] == "right" else (401, {})
        if not path.startswith(f"/api/v{self.major - 1}/"):
            return 404, {}
        if path.endswith("/version"):
            return 200, {"version": f"{self.major}.0.0"}
        if self.token and self.tokens[-1] != f"Bearer {self.token}":
            return 401, {"detail": "Token Expired"}
        status, reply = self._route(verb, path.split("/")[3:], query, body)
        if verb == self.lose_reply_to:
            status = self.lose_reply_to = None
        return status, reply

    def _route(self, verb, parts, query, body):
        match verb, parts:
            case "GET", ["dags"]:
                return self._page("dags", list(self.dags.values()), query)
            case "GET", ["importErrors"]:
                return self._page("import_errors", self.import_errors, query)
            case _, ["dags", name] if name in self.dags:
                self.dags[name] |= body
                return 200, self.dags[name]
            case "POST", ["dags", name, "dagRuns"]:
                if self.major == 3 and "logical_date" not in body:
                    return 422, {"detail": [{"msg": "Field required"}]}
                if body["dag_run_id"] in self.runs:
                    return 409, {"detail": "already exists"}
                self.runs[body["dag_run_id"]] = run = body | {"dag_id": name, "state": "queued"}
                return 200, run
            case "GET", ["dags", _, "dagRuns", run_id] if run_id in self.runs:
                return 200, self.runs[run_id] | {"state": self.outcome}
            case "GET", ["dags", name, "dagRuns", run_id, "taskInstances"]:
                task = {"dag_id": name, "dag_run_id": run_id, "task_id": "load", "state": self.outcome}
                return self._page("task_instances", [task], query)
        return 404, {"detail": "not found"}

    def _page(self, key, entries, query):
        start = int(query["offset"])
        return 200, {key: entries[start : start + min(self.page, int(query["limit"]))], "total_entries": len(entries)}
