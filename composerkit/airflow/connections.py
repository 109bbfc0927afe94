"""A connection's text, a URI or JSON, as the fields that Airflow keeps in its database."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

FIELDS = ("conn_type", "host", "port", "schema", "login", "password", "extra", "description")

Fields = dict[str, Any]


class BadConnection(ValueError):
    """Its message never quotes a value."""


def connection_fields(text: str) -> Fields:
    """Only those that are set. `port` is a number, `extra` a map, and the rest are text."""
    text = text.strip()
    fields = _from_json(text) if text.startswith(("{", "[")) else _from_uri(text)
    fields = {name: value for name, value in fields.items() if value not in (None, "", {})}
    for name, value in fields.items():
        if name not in FIELDS:
            raise BadConnection(f"has a field that Airflow does not know. The fields are {', '.join(FIELDS)}")
        if name != "extra":
            if isinstance(value, dict | list):
                raise BadConnection(f"must have a single value as `{name}`")
            fields[name] = str(value)
    if "conn_type" not in fields:
        raise BadConnection("has no type. Write a URI such as postgres://HOST/DATABASE, or give `conn_type`")
    fields["conn_type"] = "postgres" if fields["conn_type"] == "postgresql" else fields["conn_type"].replace("-", "_")
    if "port" in fields:
        if not fields["port"].isdecimal():
            raise BadConnection("must have a number as `port`")
        fields["port"] = int(fields["port"])
    if isinstance(fields.get("extra"), str):
        fields["extra"] = _decoded(fields["extra"])
    if not isinstance(fields.get("extra", {}), dict):
        raise BadConnection("must have a map as `extra`")
    return {name: value for name, value in fields.items() if value != {}}


def as_stored(fields: Fields) -> Fields:
    """Each field as Airflow takes it. A password that is not given stays as it is, since Airflow 2 cannot clear one."""
    stored = {name: fields.get(name) for name in FIELDS if name != "password" or name in fields}
    return stored | {"extra": json.dumps(fields["extra"]) if "extra" in fields else None}


def _decoded(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _from_json(text: str) -> Fields:
    if not isinstance(fields := _decoded(text), dict):
        raise BadConnection("is neither a URI nor a map of fields")
    return fields


def _from_uri(uri: str) -> Fields:
    """The host may have a scheme of its own, as in http://https://example.org."""
    malformed = BadConnection("is not a valid URI. Percent-encode its password, or write the connection as fields")
    kind, found, rest = uri.partition("://")
    if not found:
        return {}
    protocol, has_protocol, _ = rest.partition("://")
    has_protocol = has_protocol if protocol.isalnum() else ""
    try:
        parts = urlsplit(rest if has_protocol else f"//{rest}")
        port = parts.port
    except ValueError:
        raise malformed from None
    if parts.fragment or "@" in parts.path:
        raise malformed
    host = unquote(parts.hostname or "")
    if "/" in host:  # a path, whose letter case counts
        host = unquote(parts.netloc.rpartition("@")[2].partition(":")[0])
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    return {
        "conn_type": kind.lower(),
        "host": f"{protocol}://{host}" if has_protocol and host else host,
        "port": port,
        "schema": unquote(parts.path[1:]),
        "login": unquote(parts.username or ""),
        "password": unquote(parts.password or ""),
        "extra": query.get("__extra__") or {name: _decoded(value) for name, value in query.items()},
    }
