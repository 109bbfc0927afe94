"""Which package brings a provider's module, and whether an environment has it."""

import re

from composerkit.airflow.venvs.packages import PROVIDER
from composerkit.catalog.images import package_name
from composerkit.definitions import Environment
from composerkit.definitions.requirements.image import image_list
from composerkit.definitions.requirements.reader import read_requirements

# A name that is not listed may be a slip, and must not become a requirement that anybody could publish.
_KNOWN = """
airbyte alibaba amazon apache-beam apache-cassandra apache-drill apache-druid apache-flink apache-hdfs apache-hive
apache-iceberg apache-impala apache-kafka apache-kylin apache-livy apache-pig apache-pinot apache-spark apprise arangodb
asana atlassian-jira celery cloudant cncf-kubernetes cohere common-compat common-io common-sql databricks datadog
dbt-cloud dingding discord docker elasticsearch exasol fab facebook ftp github google grpc hashicorp http imap influxdb
jdbc jenkins microsoft-azure microsoft-mssql microsoft-psrp microsoft-winrm mongo mysql neo4j odbc openai openfaas
openlineage opensearch opsgenie oracle pagerduty papermill pgvector pinecone postgres presto qdrant redis salesforce
samba segment sendgrid sftp singularity slack smtp snowflake sqlite ssh standard tableau telegram teradata trino vertica
weaviate yandex ydb zendesk
"""
_WITH_AIRFLOW_2 = ("common-compat", "common-io", "common-sql", "fab", "ftp", "http", "imap", "smtp", "sqlite")
_WITH_AIRFLOW_3 = ("common-compat", "common-io", "common-sql", "smtp", "standard")


def package_of(module: str) -> str | None:
    starts = ((name, f"airflow.providers.{name.replace('-', '.')}.") for name in _KNOWN.split())
    return next((PROVIDER + name for name, start in starts if f"{module}.".startswith(start)), None)


def packages_in(env: Environment) -> set[str] | None:
    """None where the image's own are not known."""
    pins, required = image_list(env).pins, read_requirements(env).packages
    if env.target is None or (env.follows_composer and not pins):
        return None
    extras = re.findall(r"[a-z][\w.-]+", required.get("apache-airflow", "").partition("]")[0])
    names = (*(_WITH_AIRFLOW_3 if env.target.airflow >= (3,) else _WITH_AIRFLOW_2), *extras)
    return {*pins, *required, *(package_name(PROVIDER + name) for name in names)}
