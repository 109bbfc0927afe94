"""Waiting until every node that reports runs a release."""

import shlex
from collections.abc import Collection
from contextlib import suppress

from msgspec import Struct

from composerkit.core.errors import Failure
from composerkit.core.waiting import polls
from composerkit.core.wording import utc
from composerkit.operations.common.context import Context
from composerkit.operations.common.nodes import NodeStatus, node_status
from composerkit.releases.formats.state import Release
from composerkit.worker.nodes.reports import read_reports

_SECOND_CHANCE = 30  # seconds: a failed poll may pass, and a service manager starts a stopped node again
_FORGOTTEN_AFTER = 24 * 3600  # seconds


class Nodes(Struct, frozen=True, kw_only=True):
    ready: list[str] = []  # names
    problems: list[str] = []  # a sentence for each of the others
    warnings: list[str] = []  # of those that are gone
    is_hopeless: bool = False  # waiting would mend none of the problems

    @property
    def known(self) -> bool:
        return bool(self.ready or self.problems or self.warnings)

    @property
    def proven(self) -> bool:
        return bool(self.ready) and not self.problems


def look_at_nodes(context: Context, release: Release) -> Nodes:
    """One listing, however many nodes there are."""
    ready, problems, gone, is_hopeless = [], [], [], True
    reports, wanted = read_reports(context.bucket.store), [release]
    if any(heard.report.serves.get(release.owner, 0) > release.number for heard in reports):
        live = context.state().owner(release.owner).live  # a later one, unless history was lost
        wanted += [live] if live else []
    for heard in reports:
        node = node_status(heard, context.clock.now())
        if node.state == "gone":
            gone.append(f"The node {node.label} {node.trouble}")
            if (context.clock.now() - node.heard).total_seconds() > _FORGOTTEN_AFTER:
                with suppress(Failure):
                    context.bucket.store.delete(heard.stored.name, heard.stored.generation)
        elif problem := _problem(node, release, is_served=any(map(node.has, wanted))):
            problems.append(f"The node {node.label} {problem[0].rstrip('.')}.")
            is_hopeless = is_hopeless and problem[1]
        else:
            ready.append(node.label)
    if not (ready or problems):  # no scaling down explains that
        problems, gone = [f"{each}." for each in gone], []
    return Nodes(
        ready=sorted(ready),
        problems=sorted(problems),
        warnings=sorted(f"{each}, and is not waited for." for each in gone),
        is_hopeless=bool(problems) and is_hopeless,
    )


def wait_for_nodes(context: Context, release: Release, timeout: float) -> Nodes:
    nodes, last_hope = Nodes(), 0.0
    for elapsed in polls("Waiting for the nodes", context.progress, timeout, clock=context.clock, longest_pause=3):
        nodes = look_at_nodes(context, release)
        last_hope = last_hope if nodes.is_hopeless else elapsed
        if not nodes.problems or elapsed - last_hope >= _SECOND_CHANCE:
            break
    return nodes


def forget_nodes(context: Context, names: Collection[str]) -> None:
    """For those that were killed, and so could not take their reports away. One that lives reports again."""
    store = context.bucket.store
    reports, now = read_reports(store) if names else [], context.clock.now()
    for name in set(names):
        named = [heard for heard in reports if heard.report.name == name]
        # Components in one folder share a name, and those that run must still be waited for.
        ended = [heard for heard in named if node_status(heard, now).state in ("stopped", "silent", "gone")]
        for heard in ended or named:
            store.delete(heard.stored.name, heard.stored.generation)


def _problem(node: NodeStatus, release: Release, *, is_served: bool) -> tuple[str, bool] | None:
    """With whether it takes a person to mend it."""
    owner, number = release.owner, release.number
    serves = node.serves.get(owner, 0)
    if node.state in ("stopped", "silent"):
        trouble = (node.trouble or node.state).rstrip(".")
        return f"{trouble}. If it is gone for good, pass --forget-node {shlex.quote(node.name)}", True
    has_failed = node.error and node.role is None  # its hook may be what brings the release to Airflow
    if is_served and node.runs.get(owner) == serves and node.state == "running" and not has_failed:
        return None
    if reason := node.waiting.get(owner):
        return f"has not switched to release {number}: {reason}", True
    if node.trouble:
        return node.trouble, bool(node.error) or node.role is None
    has = f"release {serves}" if serves else f"no release of {owner}"
    return f"is behind: it has {has}, and last reported at {utc(node.heard)}", False
