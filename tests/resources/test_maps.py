"""The planner and the ownership of a kind that knows nothing of Composer."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from composerkit.core.guards import Waivers
from composerkit.definitions import Environment
from composerkit.platforms import platform_for
from composerkit.releases.formats.state import State
from composerkit.resources import airflow
from composerkit.resources.maps import MapResource
from composerkit.resources.model import Owners

ENV = Environment(name="dev", root=Path(), owner="us", bucket="gs://dags", airflow_url="http://127.0.0.1:1")
PRUNE, TAKE_OVER = Waivers(flags=frozenset({"--prune"})), Waivers(take_over=("them",))
UNSET = "${env:NOT_SET_ANYWHERE}"
MASKED = None


class Things(MapResource):
    kind, noun, order, prunable = "things", "thing", 1, True

    def declared(self):
        return {}

    def observed(self, owners):
        return self.host.live

    def write(self, values, label):
        raise NotImplementedError


def claims(**by_owner):
    state = State()
    for owner, settings in by_owner.items():
        state = state.with_owner(owner, settings=tuple(settings.split()))
    return state


@pytest.mark.parametrize(
    ("wanted", "live", "holders", "waivers", "expected"),
    [
        ({"a": "1"}, {}, "", Waivers(), "add"),
        ({"a": "1"}, {}, "them", Waivers(), "add"),
        ({"a": "1"}, {"a": "1"}, "them", Waivers(), ""),
        ({"a": "1"}, {"a": "2"}, "", Waivers(), "change"),
        ({"a": "1"}, {"a": "2"}, "us", Waivers(), "change"),
        ({"a": "1"}, {"a": "2"}, "us them", Waivers(), "change error:setting-owned"),
        ({"a": "1"}, {"a": "2"}, "them", TAKE_OVER, "change"),
        ({"a": "1"}, {"a": MASKED}, "us", Waivers(), "rewrite"),
        ({"a": "1"}, {"a": MASKED}, "them", Waivers(), ""),
        ({"a": UNSET}, {"a": "2"}, "them", Waivers(), "warning:unset-reference"),
        ({"a": UNSET}, {"a": MASKED}, "us", Waivers(), "warning:unset-reference"),
        ({"a": UNSET}, {}, "", Waivers(), "add error:unset-reference"),
        ({}, {"a": "1"}, "us", Waivers(), "remove"),
        ({}, {"a": "1"}, "us them", PRUNE, ""),
        ({}, {"a": "1"}, "them", TAKE_OVER, ""),
        ({}, {"a": "1"}, "", Waivers(), "unowned"),
        ({}, {"a": "1"}, "", PRUNE, "remove"),
        ({}, {}, "us", Waivers(), ""),
    ],
)
def test_what_becomes_of_one_name(wanted, live, holders, waivers, expected):
    things = Things(SimpleNamespace(env=ENV, exists=True, live=live), wanted)
    owners = Owners(claims(**dict.fromkeys(holders.split(), "things:a")), "us", waivers)
    found = things.difference(owners, applying=True)
    told = [change.action for change in found.changes] + [f"{one.severity}:{one.rule}" for one in found.findings]
    assert " ".join(told + ["unowned" for _ in found.unowned]) == expected


@pytest.mark.parametrize(
    ("ours", "theirs", "options", "ours_after", "theirs_after"),
    [
        ("k:old", "", {}, "k:a k:old", ""),
        ("k:old other:b", "", {"release": True}, "k:a other:b", ""),
        ("", "k:a", {}, "k:a", "k:a"),
        ("", "k:a k:b", {"take_over": ["them"]}, "k:a", "k:b"),
        ("", "k:a", {"exclusive": ["k"]}, "", "k:a"),
        ("", "k:a", {"exclusive": ["k"], "take_over": ["them"]}, "k:a", ""),
    ],
)
def test_claiming_one_name(ours, theirs, options, ours_after, theirs_after):
    options = dict(options)
    owners = Owners(claims(us=ours, them=theirs), "us", Waivers(take_over=tuple(options.pop("take_over", ()))))
    state = owners.with_claims({"k": ["a"]}, **options)
    assert [" ".join(state.owner(name).settings) for name in ("us", "them")] == [ours_after, theirs_after]


def test_a_new_kind_is_one_module_and_reaches_self_hosted_airflow(tmp_path, monkeypatch):
    source = "from tests.resources.test_maps import Things\nclass Gadgets(Things):\n    kind = 'gadgets'\n"
    (tmp_path / "gadgets.py").write_text(source)
    monkeypatch.setattr(airflow, "__path__", [*airflow.__path__, str(tmp_path)])
    kinds = {resource.kind for resource in platform_for(ENV).resources()}
    del sys.modules[f"{airflow.__name__}.gadgets"]
    assert {"gadgets", "variables"} <= kinds
    assert not {"things", "packages"} & kinds


def test_a_deploy_knows_of_a_new_kind(project, tmp_path, monkeypatch):
    source = "from tests.resources.test_maps import Things\nclass Widgets(Things):\n    kind = 'widgets'\n"
    (tmp_path / "widgets.py").write_text(source + "    def declared(self): return {'a': '1'}\n")
    monkeypatch.setattr(airflow, "__path__", [*airflow.__path__, str(tmp_path)])
    output = project.write({"dags/a.txt": "1"}).run("deploy", "local", "--skip-deep-check").output
    del sys.modules[f"{airflow.__name__}.widgets"]
    assert "The widgets are not applied" in output
