"""Recognises private keys by their content."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE

from composerkit.core.redacting import KEY_LABEL

OVERLAP = 4096  # how much of one block to look at again with the next

_HEADER = rf"-----BEGIN {KEY_LABEL}(?: BLOCK)?-----".encode()
# Between the lines of a key: line breaks, their escapes in JSON or code, and the quotes of joined strings.
_GAP = rb"""(?:\\+[rn]|[\s"'+,\\#]){0,200}+"""
_FIELDS = rb"(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\r\n\\]{0,200}+" + _GAP + rb"){0,4}+"
_WITH_BODY = (
    _HEADER + _GAP + _FIELDS + rb"(?!(.)\1{8})(?:[A-Za-z0-9+/]|\\+/){40}"
)  # a run of one letter is a placeholder
_SERVICE_ACCOUNT = rb'"private_key"\s*:\s*"' + _HEADER + rb"\\n[A-Za-z0-9+/=]+\\n"


def holds_private_key(data: bytes) -> bool:
    """PEM, OpenSSH, PGP and PuTTY keys, also inside JSON, YAML or code. A header with no key after it is none."""
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):  # as PowerShell's `>` saves a key
        data = data[2:].replace(b"\0", b"")
    if b"PRIVATE KEY" not in data:
        return data.startswith(b"PuTTY-User-Key-File-")
    return bool(
        re.match(rb"\s*" + _HEADER + rb"\s+[A-Za-z0-9+/=]+\s", data.removeprefix(BOM_UTF8))
        or re.search(_WITH_BODY, data)
        or (b'"service_account"' in data and re.search(_SERVICE_ACCOUNT, data))
    )
