"""The options that point Airflow at a poller's folder."""

import json
from pathlib import Path

from composerkit.airflow.settings import folder_options
from composerkit.worker.trees.record import CURRENT

BUNDLE_NAME = "composerkit"
BUNDLE_CLASS = "composerkit.worker.bundle.ReleaseBundle"


def airflow_options(folder: Path, major: int, bucket: str) -> dict[str, dict[str, str]]:
    options = {"core": folder_options(folder / CURRENT)}
    if major >= 3:
        bundle = {"name": BUNDLE_NAME, "classpath": BUNDLE_CLASS, "kwargs": {"bucket": bucket, "folder": str(folder)}}
        options["dag_processor"] = {
            "dag_bundle_config_list": json.dumps([bundle]),
            "dag_bundle_storage_path": str(folder / "bundles"),
        }
    return options
