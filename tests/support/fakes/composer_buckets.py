"""What the Composer service does to an environment's bucket, on fake-gcs-server. Without one it does nothing."""

from urllib.parse import quote

import requests

MONITORING_DAG = "dags/airflow_monitoring.py"
SNAPSHOT_FOLDERS = ("dags/", "plugins/", "data/")


class Buckets:
    def __init__(self, endpoint):
        self.endpoint = endpoint

    def create(self, bucket):
        if self.endpoint:
            self._call("POST", "storage/v1/b", json={"name": bucket})
            for name in SNAPSHOT_FOLDERS:
                self.put(bucket, name, b"")
            self.put(bucket, MONITORING_DAG, b"# The service's liveness DAG.\n")

    def put(self, bucket, name, data):
        self._call("POST", f"upload/storage/v1/b/{bucket}/o", params={"uploadType": "media", "name": name}, data=data)

    def contents(self, bucket, prefix=""):
        listing = self._call("GET", f"storage/v1/b/{bucket}/o", params={"prefix": prefix}).json()
        names = [item["name"] for item in listing.get("items", [])]
        return {name: self._object("GET", bucket, name, params={"alt": "media"}).content for name in names}

    def save(self, bucket):
        folders = SNAPSHOT_FOLDERS if self.endpoint else ()
        return {name: data for folder in folders for name, data in self.contents(bucket, folder).items()}

    def load(self, bucket, files):
        for name in self.save(bucket).keys() - files.keys():
            self._object("DELETE", bucket, name)
        for name, data in files.items():
            self.put(bucket, name, data)

    def _object(self, verb, bucket, name, **options):
        return self._call(verb, f"storage/v1/b/{bucket}/o/{quote(name, safe='')}", **options)

    def _call(self, verb, path, **options):
        reply = requests.request(verb, f"{self.endpoint}/{path}", timeout=60, **options)
        assert reply.ok or reply.status_code == 409, reply.text
        return reply
