"""What git says of the project. These calls are on the path of every sync, so each starts few processes."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path

from composerkit.sources import ci
from composerkit.sources.git.command import Git, in_repository
from composerkit.sources.model import Checkout

ANCESTORS = 40
# Whatever the user's git configuration says of the log's looks.
RAW_LOG = (
    *("--pretty=raw", "--encoding=UTF-8", "--no-color", "--no-abbrev-commit", "--no-show-signature"),
    *("--decorate=short", "--decorate-refs=HEAD", "--decorate-refs=refs/heads/"),
)
_BRANCHES = ("remotes/*", "heads")


def read_checkout(root: Path) -> Checkout | None:
    """None outside git, before the first commit, and for a project that the repository around it ignores."""
    if not in_repository(root):
        return None
    head = Git(root, "log", f"-{ANCESTORS}", *RAW_LOG, "HEAD", "--")
    try:
        settings = _settings(root)
    finally:
        head.status()
    if head.status() and _has_no_commit_yet(root):
        return None
    # git exits with 128 both for this and for a repository that it refuses to read.
    if "not a git repository (or any" in head.complaint:
        return None  # the `.git` that was seen is none, or lies past where git looks
    log = head.output()
    if is_ignored_project(root):
        return None
    # The raw form names a commit's parents even where a shallow clone has cut them off.
    commit, *ancestors = dict.fromkeys(re.findall(r"^(?:commit|parent) ([0-9a-f]{40,})", log, re.MULTILINE))
    branch = re.match(r"commit .*HEAD -> (\S+?)(, |\)\n)", log)
    subject = re.match(r"(?:.+\n)+\n    (.*)", log)
    time = re.search(r"^committer .*> (\d+) ", log, re.MULTILINE)
    return Checkout(
        commit=commit,
        branch=branch[1] if branch else ci.current().branch,
        subject=subject[1].strip() if subject else "",
        remote=remote_name(_remote_in(settings)),
        author=settings.get("user.email") or settings.get("user.name"),
        ancestors=tuple(ancestors[:ANCESTORS]),
        time=int(time[1]) if time else None,
        keeps_modes=settings.get("core.filemode", "").lower() not in ("false", "no", "off", "0"),
    )


def https_remote(root: Path) -> str | None:
    """Where a job without an SSH key can fetch the project, with no credentials. Also before the first commit."""
    url = _remote_in(_settings(root)) if in_repository(root) else ""
    if not (name := remote_name(url)):
        return None
    found = re.match(r"(https?://)(?:[^/]*@)?([^?#]*)", url.strip())
    return f"{found[1]}{found[2]}" if found else f"https://{name}.git"


def _settings(root: Path) -> dict[str, str]:
    config = Git(root, "config", "-z", "--get-regexp", r"^(remote\..*\.url|user\.(name|email)|core\.filemode)$")
    return {key: value for key, _, value in (item.partition("\n") for item in config.output(0, 1).split("\0"))}


def _remote_in(settings: dict[str, str]) -> str:
    urls = (url for key, url in settings.items() if key.startswith("remote."))
    return settings.get("remote.origin.url", next(urls, ""))


def _has_no_commit_yet(root: Path) -> bool:
    is_on_a_branch = Git(root, "symbolic-ref", "HEAD").status() == 0
    return is_on_a_branch and Git(root, "rev-parse", "--verify", "--quiet", "HEAD").status() == 1


def remote_name(url: str) -> str | None:
    """`host/path`, whichever way the remote is reached. A folder is no name: it differs from machine to machine."""
    host, path = r"(?:[^/]*@)?([\w.-]{2,}|\[[^\]]+\])", r"/*([^/:@?#][^@?#]*?)(?:\.git)?/*(?:[?#][^@]*)?"
    # An `@` after the host may end a password that holds a slash, so such an address gets no name at all.
    shape = rf"(?!file:)[\w+]+://{host}(?::\d*)?/{path}" if "://" in url else f"{host}:{path}"
    found = re.fullmatch(shape, url.strip())
    return f"{found[1]}/{found[2]}".lower() if found else None


def is_ancestor(root: Path, older: str, newer: str) -> bool | None:
    """Whether `newer` is `older` or descends from it. None when this clone lacks the history to tell."""
    if not all(re.fullmatch(r"[0-9a-f]{7,64}", commit) for commit in (older, newer)):
        return None
    if older == newer:
        return True
    if not in_repository(root):
        return None
    found = Git(root, "merge-base", "--is-ancestor", older, newer).status()
    if found == 0:
        return True
    shallow, _, known = (
        Git(root, "rev-parse", "--is-shallow-repository", "--verify", "--quiet", f"{newer}^{{commit}}")
        .output(0, 1)
        .partition("\n")
    )
    if not known:
        return None
    if shallow == "false":
        return False
    # History is cut off, so the answer stands only if the two are known to lie the other way round.
    return False if found == 1 and Git(root, "merge-base", "--is-ancestor", newer, older).status() == 0 else None


def has_commit(root: Path, commit: str) -> bool:
    if not re.fullmatch(r"[0-9a-f]{40,64}", commit) or not in_repository(root):
        return False
    return Git(root, "cat-file", "-e", f"{commit}^{{commit}}").status() == 0


def is_ignored(root: Path, name: str | None = None) -> bool:
    """Of the project's folder itself, unless a file in it is named. A tracked file never is."""
    return Git(root, "check-ignore", "-q", "--", name or os.path.realpath(root)).status() == 0


def is_ignored_project(root: Path) -> bool:
    if not in_repository(root) or (root / ".git").exists():
        return False
    return is_ignored(root) and not Git(root, "ls-tree", "HEAD").output(0, 128)


def tracked(root: Path, paths: Collection[str]) -> set[str]:
    """Those of the paths that git's index has. Empty if one lies outside the repository."""
    if not paths or not in_repository(root):
        return set()
    return set(Git(root, "--literal-pathspecs", "ls-files", "-z", "--", *paths).output(0, 128).split("\0")) & {*paths}


def ancestry(root: Path, commit: str, most: int) -> tuple[list[str], bool]:
    """The commit and its nearest ancestors, and whether those are all of them."""
    if not has_commit(root, commit):
        return [], False
    shallow = Git(root, "rev-parse", "--is-shallow-repository")
    listing = Git(root, "rev-list", f"--max-count={most}", commit, "--")
    shallow.status()
    commits = listing.output().split()
    return commits, len(commits) < most and shallow.output().strip() == "false"


def main_lines(root: Path) -> list[str]:
    """Where the default branch stands: on the remotes, or here if there is none."""
    if not in_repository(root):
        return []
    for patterns in (("refs/remotes/*/HEAD",), *((f"refs/{at}/main", f"refs/{at}/master") for at in _BRANCHES)):
        if tips := Git(root, "for-each-ref", "--format=%(objectname)", *patterns).output().split():
            return tips
    return []


def past_versions(root: Path, tips: Sequence[str], sizes: Mapping[str, int]) -> Iterator[tuple[str, bytes]]:
    """What the recent history of these commits held at these paths, where that has the given size."""
    if not tips or not sizes:
        return
    paths = sizes if len(sizes) <= 100 else {path.partition("/")[0] for path in sizes}
    options = ("--format=", "--raw", "--root", "-z", "--no-abbrev", "--no-renames", "--no-follow", "--relative")
    log = Git(root, "--literal-pathspecs", "log", "-200", "--no-show-signature", *options, *tips, "--", *paths)
    rows = re.findall(r":\d+ \d+ (\w+) (\w+) \w\0([^\0]+)\0", log.output())
    versions = {(path, blob) for *blobs, path in rows if path in sizes for blob in blobs}
    asked = "".join(f"{blob}\n" for _, blob in versions)
    answers = set(Git(root, "cat-file", "--batch-check", given=asked).output().splitlines())
    likely = [(path, blob) for path, blob in versions if f"{blob} blob {sizes[path]}" in answers]
    stream = BytesIO(Git(root, "cat-file", "--batch", given="".join(f"{blob}\n" for _, blob in likely)).data())
    for path, _ in likely:
        stream.readline()
        yield path, stream.read(sizes[path] + 1)[:-1]
