"""Keeps known secrets, and the credentials in URLs, out of what is printed or stored."""

import json
import re
from collections.abc import Iterable
from functools import cache

MASK = "***"
USER_INFO = r"(?<=://)(?:[^/\s\"']*|[^/:\s\"']*:(?!\d+/)[^\s\"'@]{1,200})(?=@)"
KEY_LABEL = r"[A-Z0-9 ]*PRIVATE KEY"  # after BEGIN and END
_SHORTEST_IN_A_WORD = 4


def without_credentials(text: str) -> str:
    """A requirement, or a program's output, with the user, password and query of each URL masked."""
    return re.sub(r"(://[^\s?]{1,2000}\?)[^\s`'\")]+", rf"\1{MASK}", re.sub(USER_INFO, MASK, text))


class Redactor:
    """Services and exceptions quote the values that they reject: as they are, URL-encoded, or escaped."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets: set[str] = set()
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            lines = [line for line in secret.splitlines() if any(map(str.isalnum, line))]
            for text in map(str.strip, (secret, *lines)):
                # A small number is no secret, and hiding it would garble every line number.
                if len(text) >= _SHORTEST_IN_A_WORD or any(map(str.isalpha, text)):
                    self._secrets.add(text)

    def redact(self, text: str) -> str:
        spans = (found.span() for secret in self._secrets for found in _spellings(secret).finditer(text))
        return without_credentials(masked(text, spans))


def masked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Spans that overlap get one mask."""
    shown, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            shown.append(text[position:start])
        position = max(position, end)
    return MASK.join([*shown, text[position:]])


@cache
def _spellings(secret: str) -> re.Pattern[str]:
    """Character by character, since encoders differ in which ones they leave alone."""
    pattern = "".join(map(_character, secret))
    return re.compile(pattern if len(secret) >= _SHORTEST_IN_A_WORD else rf"(?<!\w){pattern}(?!\w)")


def _character(char: str) -> str:
    if char.isascii() and char.isalnum():
        return char
    data = char.encode(errors="surrogatepass")
    escaped = {json.dumps(char)[1:-1], repr(char)[1:-1], repr(data)[2:-1], f"\\{char}", f"\\u{ord(char):04x}"}
    forms = {"".join(f"%{byte:02x}" for byte in data), "+" if char == " " else char, char, *escaped}
    return f"(?i:{'|'.join(map(re.escape, sorted(forms, key=len, reverse=True)))})"
