"""The generated pages, and the catalogue of rules, follow the code."""

import re
import runpy

from composerkit.catalog.rules import rule_groups
from composerkit.checks.dags.rules.loading import _COST_AND_FIX
from composerkit.operations.common.guards import GUARDS
from tests.support.manual import REPOSITORY

SCRIPT = runpy.run_path(str(REPOSITORY / "scripts/write_reference.py"))
IDS = [rule.id for group in rule_groups() for rule in group.rules]
NO_RULES = {"cloud-build", "first-index", "gzip-encoded", "no-plugins", "placeholder-secret", "site-packages"}


def test_the_pages_are_up_to_date():
    pages = {name: (SCRIPT["FOLDER"] / name).read_text(encoding="utf-8") for name in SCRIPT["PAGES"]}
    stale = [name for name, text in pages.items() if text != SCRIPT["page"](name)]
    assert stale == [], "run scripts/write_reference.py"


def test_help_stays_text_in_a_table():
    cell = SCRIPT["from_plain"]("Give <a>, *b* or `c|d`\nto --out, as in ${env:NAME} or dags/a_b.py.")
    row = SCRIPT["table"](("Option",), [(cell,)]).splitlines()[-1]
    assert row == r"| Give \<a\>, \*b\* or `c\|d` to `--out`, as in `${env:NAME}` or `dags/a_b.py`. |"


def test_the_catalogue_has_the_rules_that_the_source_names():
    """Ids reach a finding by many routes, so every string of that form counts, in every module about findings."""
    package = REPOSITORY / "composerkit"
    named = {f"parse-time-{kind}" for kind in _COST_AND_FIX}
    for path in package.rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        if path.is_relative_to(package / "checks") or re.search(r"(?i)finding|report\.error", text):
            named.update(re.findall(r'"(?!apache-airflow|common-)([a-z]+(?:-[a-z]+)+)"', text))
    ours = {name for name in IDS if not name.startswith("AIR")}
    assert sorted(named - ours - NO_RULES - {guard.id for guard in GUARDS}) == [], "add it to rules.yaml or NO_RULES"
    assert sorted(ours - named) == [], "no code reports it"
    assert len(set(IDS)) == len(IDS)
