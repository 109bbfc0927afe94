"""What real repositories do at import time, under real Airflow: cloud clients, files in data/ and unknown images."""

import pytest

from tests.checks.dags.helpers import dag
from tests.support.airflow import IMAGES

pytestmark = pytest.mark.slow

CLIENTS = "import json\nfrom google.cloud import secretmanager, storage\n"
SECRET = "secretmanager.SecretManagerServiceClient().access_secret_version(name='projects/p/secrets/s').payload.data"
DATA = "import glob, json, os\nfrom pathlib import Path\nDATA = '/home/airflow/gcs/data'\n"


def checked(project, files, *, exit_code, base=f"image: {IMAGES['2.11']}"):
    project.write({"environments/base.yaml": f"owner: analytics\n{base}\n", **files})
    result = project.json("check", "local", "--deep", exit_code=exit_code)
    deep = [found for found in result["findings"] if found["rule"].startswith(("import-", "nothing-"))]
    return {found["location"]["file"]: f"{found['rule']}: {found['message']}" for found in deep}, result["coverage"]


def test_a_cloud_client_can_be_built_but_not_called(project):
    bodies = {
        "built": "storage.Client().bucket('b'); secretmanager.SecretManagerServiceClient()",
        "wrong": "secretmanager.SecretManagerServiceClient(); no_such_name",
        "http": "storage.Client().get_bucket('b')",
        "grpc": "secretmanager.SecretManagerServiceClient().list_secrets(parent='projects/p')",
        "program": "import subprocess; assert subprocess.call('gsutil() { false; }; gsutil ls', shell=True) == 0",
        "secret": f"{SECRET}.decode()",
        "parsed": f"json.loads({SECRET})",
    }
    files = {f"dags/{name}.py": CLIENTS + dag(f'"{name}", schedule=None', body) for name, body in bodies.items()}
    files["dags/named.py"] = CLIENTS + dag(f"{SECRET}.decode(), schedule=None")
    found, coverage = checked(project, files, exit_code=3)
    assert found.pop("dags/wrong.py").startswith("import-error: NameError")
    assert {file: said.partition(", so")[0] for file, said in found.items()} == {
        "dags/http.py": "import-not-checked: Loading needs cloud credentials",
        "dags/grpc.py": "import-not-checked: Loading needs cloud credentials",
        "dags/program.py": "import-not-checked: Loading needs what `gsutil` fetches",
        "dags/parsed.py": "import-not-checked: Loading needs the real value of projects/p/secrets/s",
        "dags/named.py": "import-not-checked: Loading needs the real value of projects/p/secrets/s",
    }
    assert [coverage["local"][key] for key in ("files_checked", "files_not_checked", "dags")] == [3, 5, 2]


def test_files_in_the_buckets_data_are_read_and_a_hidden_module_is_named(project):
    held = {"manifest.json": '"tables/a.txt"', "tables/a.txt": "a", "sets/b.txt": "b", "other/c.txt": ""}
    held |= {f"many/{number}": "" for number in range(1001)}
    for name, text in held.items():
        (path := project.bucket / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    bodies = {
        "chained": "assert Path(DATA, json.load(open(f'{DATA}/manifest.json'))).read_text() == 'a'",
        "listed": "assert [open(path).read() for path in glob.glob(f'{DATA}/sets/*')] == ['b']",
        "folder": "assert os.path.isdir(f'{DATA}/other')",
        "absent": "open(f'{DATA}/absent.json')",
        "huge": "os.listdir(f'{DATA}/many')",
        "hidden": "import email.recipients",
        "missing": "import not_in_any_image",
    }
    files = {f"dags/{name}.py": DATA + dag(f'"{name}", schedule=None', body) for name, body in bodies.items()}
    found, _ = checked(project, files | {"dags/email/recipients.py": ""}, exit_code=3)
    assert sorted(found) == ["dags/absent.py", "dags/hidden.py", "dags/huge.py", "dags/missing.py"]
    assert found["dags/absent.py"].endswith("Neither the sources nor the bucket hold it.")
    assert found["dags/huge.py"].startswith("import-not-checked: Loading needs the bucket's data/many/")
    assert "takes `email` from Python's own module, which hides dags/email/" in found["dags/hidden.py"]
    assert found["dags/missing.py"].startswith("import-error")


def test_with_a_borrowed_list_a_missing_module_is_a_doubt_and_no_dag_is_an_error(project):
    files = {"dags/a.py": dag(body="import not_in_any_image"), "dags/lib/not_in_any_image.py": ""}
    files["dags/b.py"] = dag(body="import airflow.providers.google.cloud.transfers.azure_blob_to_gcs")
    found, _ = checked(project, files, exit_code=3, base="image: composer-3-airflow-2.11.1-build.20")
    assert found.pop("dags/a.py").endswith("environments/local.packages.txt, and name that under `image_packages`.")
    assert found.pop("dags/b.py").startswith("import-not-checked: AirflowOptionalProviderFeatureException")
    assert [said.partition(":")[0] for said in found.values()] == ["nothing-checked"]


def test_the_last_line_counts_files_and_tasks(project):
    task = "from airflow.decorators import task; task(task_id='t')(lambda: None)()"
    files = {"dags/a.py": dag(body=task), "dags/b.py": dag('"b"', "open('/home/airflow/key')")}
    project.write({"environments/base.yaml": f"owner: analytics\nimage: {IMAGES['2.11']}\n", **files})
    said = project.run("check", "local", "--deep").stdout
    assert said.endswith("1 file and 1 task in 1 DAG were checked; 1 file could not be.\n")
    said = project.write({"dags/b.py": dag('"b"', "1 / 0")}).run("check", "local", "--deep", exit_code=3).stdout
    assert said.endswith("1 DAG were checked. No task was checked in the 1 file that did not load.\n")
