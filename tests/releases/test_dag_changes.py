import pytest

from composerkit.releases.formats.manifest import Dag, File, Manifest
from composerkit.releases.planning.plan import dag_changes
from composerkit.sources.content import content_of

FILES = {"dags/a.py": File(content_of(b""))}
WRITTEN, COMPUTED = Dag("dags/a.py"), Dag("dags/a.py", generated=True)


@pytest.mark.parametrize(
    ("without", "dag", "is_told"),
    [
        pytest.param(Manifest(files=FILES), WRITTEN, True, id="an id in the text"),
        pytest.param(Manifest(files=FILES), COMPUTED, False, id="a sync would not have seen it"),
        pytest.param(Manifest(), COMPUTED, True, id="its file is not there"),
        pytest.param(Manifest(files=FILES, dags={"other": COMPUTED}), COMPUTED, True, id="both sides were imported"),
    ],
)
def test_a_dag_appears_or_vanishes_only_if_the_other_side_surely_lacks_it(without, dag, is_told):
    holding = Manifest(files=FILES, dags=without.dags | {"a": dag})
    told = [change.action for pair in ((without, holding), (holding, without)) for change in dag_changes(*pair)]
    assert told == (["add", "remove"] if is_told else [])
