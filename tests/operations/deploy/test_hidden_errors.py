"""From Airflow 3.4, the role Op does not see the import error of a file that has no DAG yet."""

import pytest

from tests.operations.deploy.test_verification import BOOM, airflow, deploy  # noqa: F401
from tests.releases.support import dag

COMPUTED = "from airflow import DAG\nfrom lib import make_dags\nmake_dags()\n"


@pytest.mark.parametrize("airflow", [3], indirect=True)
@pytest.mark.parametrize(("code", "ending"), [(dag("c"), "unknown"), (COMPUTED, "unverified")])
def test_a_broken_new_file_is_never_passed_as_live(project, airflow, code, ending):  # noqa: F811
    answer = airflow.answer

    def as_op(verb, path, query, body):
        if path.endswith("/importErrors"):
            return 200, {"import_errors": [], "total_entries": 0}
        return (200, {"version": "3.4.1+composer"}) if path.endswith("/version") else answer(verb, path, query, body)

    airflow.answer = as_op
    project.write({"dags/c.py": code + BOOM, "dags/b.py": dag("b", "@hourly")})
    result = deploy(project, exit_code=int(ending == "unknown"))
    assert (result["result"], "IMPORT_ERRORS_ALL" in str(result["airflow"])) == (ending, True)
    assert deploy(project, exit_code=int(ending == "unknown"))["result"] == ending


def test_a_new_file_that_airflow_has_not_reached_is_never_passed_as_live(project, airflow):  # noqa: F811
    answer = airflow.answer

    def without_the_new_dag(verb, path, query, body):
        status, reply = answer(verb, path, query, body)
        if path.endswith("/dags"):
            reached = [each for each in reply["dags"] if each["dag_id"] in ("a", "b")]
            reply = {"dags": reached, "total_entries": len(reached)}
        return status, reply

    airflow.answer = without_the_new_dag
    project.write({"dags/c.py": COMPUTED, "dags/b.py": dag("b", "@hourly")})
    result = deploy(project)
    assert (result["result"], "dags/c.py, and may not have got there" in str(result["airflow"])) == ("unverified", True)
