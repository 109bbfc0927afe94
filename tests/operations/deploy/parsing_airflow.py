"""A stand-in for Airflow that copies a bucket's DAG folder and parses it each time its DAGs are listed.

A file fails if it, or `dags/lib.py` when it imports that, holds the word BOOM. It defines the ids written as
`DAG('id'`, less those named in `dags/off.txt`. As in Airflow, a DAG that fails to parse becomes inactive.
"""

import re
from datetime import timedelta

from composerkit.core.waiting import SYSTEM_CLOCK
from tests.support.fakes.stub_airflow import StubAirflow, _page


class ParsingAirflow(StubAirflow):
    def __init__(self, read_bucket, major=2, clock=SYSTEM_CLOCK):
        super().__init__(major)
        self.clock, self.skew = clock, timedelta()
        self.read_bucket = read_bucket
        self.copying = self.parsing = True
        self.bundle_version = None
        self.on_parse = lambda: None
        self.files, self.dags, self.errors = {}, {}, {}

    def now(self):
        return self.clock.now() + self.skew

    def answer(self, verb, path, query, body):
        match verb, path.removeprefix(f"/api/v{self.major - 1}/").split("/"):
            case _ if self.refusing:
                pass
            case "GET", ["dags"]:
                self._parse()
                return _page("dags", list(self.dags.values()), query)
            case "GET", ["dags", dag_id] if dag_id in self.dags:
                return 200, self.dags[dag_id]
            case "GET", ["dagSources", dag_id] if dag_id in self.dags:
                return 200, {"content": self.dags[dag_id]["code"]}
            case "GET", ["importErrors"]:
                return _page("import_errors", list(self.errors.values()), query)
        return super().answer(verb, path, query, body)

    def _parse(self):
        self.on_parse()
        if self.copying:
            self.files = {name: data.decode() for name, data in self.read_bucket().items()}
        if not self.parsing:
            return
        self.dags, self.errors, now = {}, {}, self.now().isoformat()
        for name, code in self.files.items():
            path = f"/home/airflow/gcs/{name}" if self.major == 2 else name.removeprefix("dags/")
            if "airflow" not in code:
                continue
            if "BOOM" in code or ("import lib" in code and "BOOM" in self.files.get("dags/lib.py", "BOOM")):
                self.errors[name] = {"filename": path, "stack_trace": "Traceback\nKeyError: 'BOOM'", "timestamp": now}
                continue
            for dag_id in set(re.findall(r"DAG\('(\w+)'", code)) - set(self.files.get("dags/off.txt", "").split()):
                place = {
                    "fileloc" if self.major == 2 else "relative_fileloc": path,
                    "bundle_version": self.bundle_version,
                }
                self.dags[dag_id] = {
                    "dag_id": dag_id,
                    "file_token": dag_id,
                    "last_parsed_time": now,
                    "code": code,
                } | place
