"""Runs uv, with the indexes that a pip.conf names, and reads the versions that it picks."""

import configparser
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePath

from msgspec import Struct

from composerkit.catalog.images import package_name
from composerkit.core.errors import Failure
from composerkit.core.redacting import Redactor

_ARCHIVE = re.compile(r"([a-z0-9]+(?:[._-][a-z0-9]+)*?)-\d.*\.(?:whl|zip|gz|tgz|bz2)", re.IGNORECASE | re.ASCII)


class Pin(Struct, frozen=True):
    version: str
    needed_by: list[str]  # packages


def index_environ(pip_conf: Path | None) -> dict[str, str]:
    """As variables, because an index's address may hold a password and anyone can read a process's arguments."""
    if pip_conf is None:
        return {}
    parser = configparser.RawConfigParser()
    try:
        parser.read_string(pip_conf.read_text(encoding="utf-8-sig"))
    except (configparser.Error, UnicodeDecodeError):
        # The parser's own message quotes the line, password and all.
        raise Failure(f"{pip_conf} is not a pip.conf: it needs a [global] section of `key = value` lines.") from None
    options = {
        key.replace("_", "-"): value.split()
        for section in ("global", "install")
        if parser.has_section(section)
        for key, value in parser.items(section)
    }
    # Composer shows the files beside pip.conf in /etc/pip.
    beside = [pip_conf.parent / Path(name).name for name in options.get("cert", [])]
    environ = {
        "UV_INDEX_STRATEGY": "unsafe-best-match",  # pip's way: the best version of any index
        "UV_DEFAULT_INDEX": " ".join(options.get("index-url", [])),
        "UV_INDEX": " ".join(options.get("extra-index-url", [])),
        "UV_FIND_LINKS": ",".join(options.get("find-links", [])),
        "UV_INSECURE_HOST": " ".join(options.get("trusted-host", [])),
        "UV_KEYRING_PROVIDER": "subprocess" if shutil.which("keyring") else "",
        "SSL_CERT_FILE": next((str(path) for path in beside if path.is_file()), ""),
    }
    return {name: value for name, value in environ.items() if value}


def run_uv(
    args: Sequence[str | Path],
    *,
    pip_conf: Path | None = None,
    cwd: Path | None = None,
    environ: Mapping[str, str] | None = None,
    requirements: Iterable[str] = (),
) -> subprocess.CompletedProcess[str]:
    """`environ` holds defaults. The caller reads the exit code.

    Standard error comes without passwords, and without what uv has filled in for a `${NAME}` of the `requirements`.
    """
    from uv import find_uv_bin

    indexes = index_environ(pip_conf)
    done = subprocess.run(
        [find_uv_bin(), "--color", "never", "--no-progress", *args],
        env={**(environ or {}), **os.environ, **indexes},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    filled_in = [os.environ.get(name, "") for text in requirements for name in re.findall(r"\$\{(\w+)}", text)]
    # Some indexes take their token as a part of the path.
    paths = re.findall(r"://[^/\s]+/(?!simple\b)([^\s,?]+?)(?:/simple)?/?(?![^\s,?])", " ".join(indexes.values()))
    redactor = Redactor([*filled_in, *paths])  # for URLs alone, since such a word may also name a package
    done.stderr = re.sub(r"\b[\w+]+://\S+", lambda url: redactor.redact(url[0]), done.stderr).strip()
    return done


def compile_arguments(wanted: Path, picked: Path) -> list[str | Path]:
    """uv keeps the versions that `picked` holds wherever they fit, as pip keeps what an image has installed."""
    return ["compile", wanted, "--output-file", picked, "--no-header", "--annotation-style", "line"]


def packages_in(archives: Iterable[str]) -> list[str]:
    """By the file names of those that are wheels or source archives."""
    found = (_ARCHIVE.fullmatch(PurePath(archive).name) for archive in archives)
    return sorted({package_name(match[1]) for match in found if match})


def from_their_files(packages: Iterable[str]) -> list[str]:
    """uv keeps what it has of an archive with the same name, and of a folder with the same pyproject.toml.

    It refuses `--refresh-package` under UV_OFFLINE, and this flag does as much.
    """
    return [f"--reinstall-package={name}" for name in packages]


def pins_in(picked: str) -> dict[str, Pin]:
    found = re.findall(r"^([\w.-]+)(?:\[.*?\])?(?:==| @ )(\S+)[^#\n]*(?:# via (.*))?", picked, re.MULTILINE)
    return {
        package_name(name): Pin(version, [each for each in via.split(", ") if each and not each.startswith("-")])
        for name, version, via in found
    }
