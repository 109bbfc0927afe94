"""Pools and connections that Airflow would refuse, and the secrets in connections."""

import re
from collections.abc import Iterator

from composerkit.airflow.connections import BadConnection, connection_fields
from composerkit.core.findings import Finding, error, warning
from composerkit.definitions import Environment
from composerkit.definitions.references import REFERENCE, has_reference
from composerkit.definitions.secrets import in_clear


def object_findings(env: Environment) -> Iterator[Finding]:
    for name, pool in env.pools.items():
        if pool.slots == -1 and env.target and env.target.airflow[0] < 3:
            message = "Airflow 2's REST API fails on a pool with no limit. Write a large number."
            yield error("invalid-pool", message, env.where("pools", name))
        if not re.fullmatch(r"[^/]{1,256}", name):
            message = "A pool's name has up to 256 characters, and Airflow's API cannot reach one with a `/`."
            yield error("invalid-pool", message, env.where("pools", name))
    for name, text in env.connections.items():
        yield from _connection_findings(env, name, text)


def _connection_findings(env: Environment, name: str, text: str) -> Iterator[Finding]:
    where = env.where("connections", name)
    if not re.fullmatch(r"[\w.-]{1,200}", name):
        yield error("invalid-connection", "A connection's id has up to 200 letters, digits, `_`, `-` and `.`.", where)
        return
    if not REFERENCE.match(text):
        # Each reference gets a value that suits its place.
        sample = REFERENCE.sub("1", re.sub(rf'(?<="extra": "){REFERENCE.pattern}(?=")', "{}", text))
        try:
            connection_fields(sample)
        except BadConnection as problem:
            yield error("invalid-connection", f"The connection `{name}` {problem}.", where)
    manager = f"Keep the connection in Secret Manager as airflow-connections-{name}, and set `secrets.backend`."
    if in_clear("connection", text):
        advice = manager if env.composer else 'Write "${env:NAME}" in its place.'
        yield warning("secret-in-clear", f"The connection `{name}` holds a secret in plain text. {advice}", where)
    elif env.composer and has_reference(text):
        message = f"The secret of `{name}` goes into Airflow's database, and so into each snapshot. {manager}"
        yield warning("secret-in-composer", message, where)
