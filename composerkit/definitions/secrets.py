"""Recognises secrets written in clear, so that rules can point at them and nothing prints them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote

from composerkit.core.data.settings import assignments
from composerkit.core.redacting import KEY_LABEL, MASK, USER_INFO, Redactor
from composerkit.definitions.model import Environment
from composerkit.definitions.references import OUTSIDE, REFERENCE, has_reference

# Patterns are compiled on first use, which a definition without values never reaches.
_SECRET_NAME = (
    r"(?:passw(?:or)?d|passphrase|(?:^|_)(?:pass|pwd|pat|dsn)|secret|token(?!s)|credentials?|authorization|basic_auth"
    r"|webhook(?:_url)?|keyfile_dict|(?:api|access|private|secret|fernet|signing|encryption|account|license)_?key)"
    r"s?(?:_(?:\d+|value|json|b64|base64|dev|staging|prod))?$"
)
_HARMLESS = r"(?i)true|false|none|null|yes|no|on|off|0|1|\W*|projects/[^/]+/secrets/\S+"
TOKEN = (
    rf"-----BEGIN {KEY_LABEL}|hooks\.slack\.com/services/\w|\b(?:glpat-|gh[pousr]_|github_pat_|xox[abpr]-|AIza"
    r"|ya29\.|sk_live_)[\w-]{10}|\bAKIA[0-9A-Z]{16}"
)
_PAIR = r"""(?<![\w-])([\w-]+)["']?\s*[=:]\s*["']?(?=([^\s"'&;,]{1,200}))"""


@lru_cache(maxsize=4096)
def names_secret(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
    return re.search(_SECRET_NAME, words) is not None


def secret_name(keys: tuple[str, ...]) -> str:
    """What the value under a definition's keys is judged by. An option's section counts, as in `slack_webhook-url`."""
    return "-".join(keys[1:]) if keys[0] == "overrides" else keys[-1]


def has_url_credential(text: str) -> bool:
    """A password or token in a URL. pip's `${NAME}` and our `${env:NAME}` are not one, and nor is `git@`."""
    if "://" not in text:
        return False
    for found in re.finditer(USER_INFO, text):
        user, colon, password = re.sub(r"\$\{[\w:]+\}", "", found[0]).partition(":")
        lone_token = not colon and len(user) >= 16 and text.endswith(("http://", "https://"), 0, found.start())
        if password or lone_token:
            return True
    return any(names_secret(name) or name == "sig" for name in re.findall(r"[?&]([\w-]+)=[^\s$&]", text))


def in_clear(name: str, value: str) -> bool:
    """Whether a secret is written in the value itself."""
    written = REFERENCE.sub("", value)
    if _is_harmless(written):
        return False
    if names_secret(name) and written == value:
        return True
    return (
        has_url_credential(value)
        or ('"' in value and not all(map(_is_harmless, _json_secrets(value))))
        or (len(written) > 13 and re.search(TOKEN, written) is not None)
        or (
            ("=" in written or ":" in written)
            and any(names_secret(key) and not _is_harmless(text) for key, text in re.findall(_PAIR, written))
        )
    )


def shown(name: str, value: str) -> str:
    """The value as it may be printed: references as they are, and a mask in place of a secret."""
    return MASK if in_clear(name, value) else value


def shown_key(key: str) -> str:
    """The key as it may be printed. `NAME:value` without a space is read as one key, and may hold a secret."""
    return re.split(r"[=:]", key)[0]


def _is_harmless(value: str) -> bool:
    return re.fullmatch(_HARMLESS, value) is not None


def redactor_for(env: Environment) -> Redactor:
    """Hides what each reference stands for, and each value that looks like a secret written out."""
    own = ((secret_name(keys), value) for keys, value in assignments(env.overrides, env.env, env.variables))
    maps = env.connections, env.stand_ins.variables, env.stand_ins.connections
    labels = env.composer.labels if env.composer else {}
    secrets = []
    for name, value in (*own, *labels.items(), *(item for entries in maps for item in entries.items())):
        secrets += [OUTSIDE.get(variable, "") for variable in REFERENCE.findall(value)]
        if in_clear(name, value):
            secrets.append(value)
    passwords = (password for secret in secrets for password in (*url_passwords(secret), *_json_secrets(secret)))
    return Redactor([*secrets, *passwords])


def _json_secrets(text: str) -> Iterator[str]:
    """Those inside a connection's fields."""
    for name, value in re.findall(r'"([\w-]+)"\s*:\s*("(?:[^"\\]|\\.)*")', text):
        if names_secret(name) and not has_reference(value):
            with suppress(ValueError):
                yield json.loads(value)


def url_passwords(text: str) -> Iterator[str]:
    """A client that has parsed a URL may quote its password, or a lone token, by itself."""
    for user_info in re.findall(USER_INFO, text):
        yield unquote(user_info.split(":", 1)[-1])
