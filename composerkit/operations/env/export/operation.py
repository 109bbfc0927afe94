"""Refuses what cannot run on the chart, and writes the files."""

import re
from pathlib import Path

from msgspec import Struct

from composerkit.core.data.files import write_atomically
from composerkit.core.errors import Refusal, WrongUsage
from composerkit.definitions import Environment
from composerkit.operations.env.export.chart import Chart, Executor
from composerkit.platforms import kind_of, platform_for

OLDEST_AIRFLOW = (2, 8, 0)  # the first with the login that the values name
_IMAGE = re.compile(r"((?:[a-z0-9.-]+(?::\d+)?/)?[a-z0-9][a-z0-9._/-]*)(?::(\w[\w.-]*))?", re.ASCII)
_ACCOUNT = re.compile(r"[a-z0-9-]+@[a-z0-9.-]+\.gserviceaccount\.com")


class Exported(Struct, frozen=True, kw_only=True):
    written: list[str]
    unchanged: list[str]
    image: str
    secrets: dict[str, list[str]]


def export(
    env: Environment, folder: Path, *, executor: Executor, image: str, service_account: str | None, overwrite: bool
) -> Exported:
    chart = _chart(env, executor, image, service_account)
    files = chart.files()
    there = {name: (folder / name).read_text("utf-8-sig", "replace") for name in files if (folder / name).exists()}
    if not overwrite and (differing := [name for name in there if there[name] != files[name]]):
        raise Refusal(
            f"{folder} has another {' and '.join(differing)}, so nothing was written. "
            "Export to a new folder and compare, or pass --overwrite."
        )
    written = [name for name in files if there.get(name) != files[name]]
    folder.mkdir(parents=True, exist_ok=True)
    for name in written:
        write_atomically(folder / name, files[name].encode())
    unchanged = [name for name in files if name not in written]
    return Exported(
        written=written, unchanged=unchanged, image=f"{chart.repository}:{chart.tag}", secrets=chart.secrets()
    )


def _chart(env: Environment, executor: Executor, image: str, service_account: str | None) -> Chart:
    if not (named := _IMAGE.fullmatch(image)):
        raise WrongUsage("--image takes REPOSITORY or REPOSITORY:TAG, such as registry.example.org/airflow:1.")
    if service_account is not None and not _ACCOUNT.fullmatch(service_account):
        raise WrongUsage("--service-account takes an address such as airflow@acme.iam.gserviceaccount.com.")
    instead = "`composerkit env new NAME --bucket gs://BUCKET --airflow VERSION` defines one"
    if not kind_of(env).pulls_releases:
        raise Refusal(f"{env.name} runs on Composer, and the chart is for a self-hosted environment. {instead}.")
    if not (env.bucket and env.bucket.startswith("gs://")):
        raise Refusal(f"{env.name} deploys to a folder, and pods need an environment with a bucket. {instead}.")
    if env.image or not env.target:
        raise Refusal(
            f"the chart runs plain Airflow, which has neither the packages nor the rules of a Composer image. "
            f"Write `airflow: VERSION` in {env.where().file}."
        )
    if env.target.airflow < OLDEST_AIRFLOW:
        raise Refusal(f"the values need Airflow 2.8 or later, and {env.name} has {env.target.airflow_version}.")
    return Chart(
        env=env,
        target=env.target,
        bucket=env.bucket,
        logs=str(platform_for(env).log_place),
        executor=executor,
        repository=named[1],
        tag=named[2] or env.target.airflow_version,
        service_account=service_account,
    )
