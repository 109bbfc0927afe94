"""A project on Airflow 2 whose files `--fix` edits for Airflow 3."""

from textwrap import dedent

ON_2 = "owner: analytics\nairflow: 2.11.1\n"
FIX = ("env", "upgrade", "local", "--to", "3.3", "--fix", "--skip-deep-check")
NEXT = "(data_interval_end if logical_date == data_interval_start else logical_date)"


def dag(body="pass", schedule='"@daily"', more="", imports=""):
    return (
        f"import pendulum\nfrom airflow import DAG\n{imports}\n"
        f'with DAG("a", schedule={schedule}, start_date=pendulum.datetime(2026, 1, 1), catchup=False{more}):\n'
        f"    {body}\n"
    )


def fixed(project, files, *, exit_code=0):
    """The texts of these files afterwards. A second run must find nothing to do."""
    project.commit({"environments/base.yaml": ON_2, **files})
    project.run(*FIX, exit_code=exit_code)
    assert project.json(*FIX, "--dry-run")["files"] == []
    return {name: (project.root / name).read_bytes().decode() for name in files}


def fixed_module(project, text):
    return fixed(project, {"dags/a.py": text})["dags/a.py"]


def both(marked):
    """The text before and after, from one in which each edit is written as «old→new»."""
    parts = dedent(marked).replace("»", "«").split("«")
    return tuple("".join(part.split("→")[side] if n % 2 else part for n, part in enumerate(parts)) for side in (0, 1))
