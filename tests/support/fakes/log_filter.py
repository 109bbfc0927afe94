"""The part of Cloud Logging's query language that the fake understands. Anything else is an error, as it is there."""

import json
import operator
import re
from datetime import datetime

SEVERITIES = ["DEFAULT", "DEBUG", "INFO", "NOTICE", "WARNING", "ERROR", "CRITICAL", "ALERT", "EMERGENCY"]
FIELDS = {"resource", "logName", "labels", "severity", "timestamp", "receiveTimestamp", "insertId"}
FIELDS |= {"textPayload", "jsonPayload"}
COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    ":": operator.contains,
}
STRING = r'"(?:[^"\\\n]|\\.)*"'
TOKEN = re.compile(rf"\s*([()]|[<>!]=|[=<>:]|(?:{STRING}|[\w./%-]+)+)")


def compile_filter(text):
    """Gives a test for entries. Raises ValueError. OR binds more tightly than AND, as documented."""
    if TOKEN.sub("", text).strip():
        raise ValueError("Unparseable filter")
    tokens = TOKEN.findall(text)[::-1]

    def take(word):
        return tokens and tokens[-1] == word and tokens.pop()

    def all_of():
        tests = []
        while tokens and tokens[-1] != ")":
            tests.append(any_of())
            take("AND")
        return lambda entry: all(test(entry) for test in tests)

    def any_of():
        tests = [single()]
        while take("OR"):
            tests.append(single())
        return lambda entry: any(test(entry) for test in tests)

    def single():
        if take("NOT"):
            negated = single()
            return lambda entry: not negated(entry)
        if take("("):
            inner = all_of()
            if not take(")"):
                raise ValueError("Unparseable filter: missing )")
            return inner
        if len(tokens) < 3:
            raise ValueError("Unparseable filter: incomplete comparison")
        return comparison(tokens.pop(), tokens.pop(), tokens.pop())

    test = all_of()
    if tokens:
        raise ValueError("Unparseable filter: unexpected )")
    return test


def unquoted(token):
    return json.loads(token, strict=False) if token.startswith('"') else token


def comparison(field, sign, value):
    path = [unquoted(part) for part in re.findall(rf"{STRING}|[^.]+", field)]
    if path[0] not in FIELDS or sign not in COMPARISONS:
        raise ValueError(f"Unparseable filter: {field} {sign}")
    if path[0] in ("timestamp", "receiveTimestamp"):
        convert = datetime.fromisoformat
    else:
        convert = (lambda name: SEVERITIES.index(name.upper())) if path == ["severity"] else str.casefold
    wanted = convert(unquoted(value))

    def test(entry):
        found = {"severity": "DEFAULT"} | entry
        for key in path:
            found = found.get(key) if isinstance(found, dict) else None
        return isinstance(found, str) and COMPARISONS[sign](convert(found), wanted)

    return test
