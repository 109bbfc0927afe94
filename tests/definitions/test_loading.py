import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from composerkit.core.errors import Refusal, WrongUsage
from composerkit.definitions import Project
from composerkit.definitions.reading.nodes import FindingLog, merge
from composerkit.definitions.reading.value_files import variable_text
from composerkit.definitions.reading.yaml_file import parse_yaml
from composerkit.definitions.references import resolve
from tests.support.definitions import COMPOSER, COMPOSER_3, define, findings, load, rules


def test_maps_merge_lists_replace_and_null_removes(project):
    base = """
        env: {KEPT: a, CHANGED: a, REMOVED: a}
        sources: [{from: one, to: dags}, {from: two, to: plugins}]
        overrides: {core: {parallelism: 8, max_active_runs_per_dag: 2}, email: {subject_template: x}}
    """
    own = """
        env: {CHANGED: b, REMOVED: null, ADDED: b}
        sources: [{from: three, to: dags}]
        overrides: {Core-Parallelism: 16, email: ~}
    """
    env = load(project, own, base)
    assert env.env == {"KEPT": "a", "CHANGED": "b", "ADDED": "b"}
    assert [source.path for source in env.sources] == ["three"]
    assert env.overrides == {"core": {"parallelism": "16", "max_active_runs_per_dag": "2"}}
    assert str(env.where("env", "KEPT")) == "environments/base.yaml:1:7"
    assert str(env.where("overrides", "core", "parallelism")) == "environments/dev.yaml:3:13"


@pytest.mark.parametrize("text", ["true", "off", "NO", "1.10", "01234", "12:30", "20000000", "1e3", "2027-01-02", "="])
def test_values_keep_the_text_that_was_typed(project, text):
    env = load(project, f"env:\n  A: {text}\nvariables:\n  a: {text}\noverrides:\n  x-note: 1\n  my-a: {text}\n")
    assert (env.env["A"], env.variables["a"], env.overrides) == (text, text, {"my": {"a": text}})


def test_a_structured_variable_is_json_with_its_text_kept(project):
    env = load(project, "variables: {a: {v: 1.10, zip: 01234, c: NO, on: True, q: '1', none: null, l: [é, 2]}}")
    expected = '{"v": 1.10, "zip": "01234", "c": "NO", "on": true, "q": "1", "none": null, "l": ["é", 2]}'
    assert env.variables["a"] == expected


def test_a_block_that_is_all_commented_out_keeps_the_shared_values(project):
    assert load(project, "env:\n  # B: 2\n", "env: {A: 1}").env == {"A": "1"}
    assert load(project, "env: null\n", "env: {A: 1}").env == {}


def test_a_name_without_a_value_is_pointed_out(project):
    assert rules(project, "env:\n  A:\n") == ["warning empty-value"]
    assert rules(project, "protected:\n", "protected: true") == ["warning empty-value"]
    assert load(project, 'env: {A: ""}').env == {"A": ""}


def test_anchors_merge_keys_and_extension_keys(project):
    own = "x-a: &a {A: 1, B: 1}\nx-b: &b {B: 2, C: 2}\nenv:\n  <<: [*a, *b]\n  C: 3\n"
    assert load(project, own).env == {"A": "1", "B": "1", "C": "3"}


def test_files_as_editors_save_them(project):
    project.write(
        {
            "environments/base.yaml": b"---\n# nothing shared\n",
            "environments/dev.YML": b"\xef\xbb\xbfowner: a\r\n\r\nbucket: gs://acme/\r\nprotected: Yes\r\n---\r\n",
            "environments/.dev.yaml": "[",
        }
    )
    found = Project(project.root)
    env = found.load("dev")
    assert (found.names, env.owner, env.bucket, env.protected) == (["dev", "local"], "a", "gs://acme", True)


def test_an_environment_that_sets_one_of_a_pair_does_not_inherit_the_other(project):
    env = load(project, "airflow: 3.3.1\nbucket: ./b", f"image: {COMPOSER_3}\ncomposer: {{project: acme}}")
    assert (env.image, env.airflow, env.composer, env.bucket) == (None, "3.3.1", None, str(project.root / "b"))
    env = load(project, f"image: {COMPOSER_3}\n{COMPOSER}", "airflow: 3.3.1\nbucket: gs://shared")
    assert (env.image, env.airflow, env.bucket) == (COMPOSER_3, None, None)
    env = load(project, f"bucket: gs://own\n{COMPOSER}")
    assert (env.bucket, env.composer.name) == ("gs://own", "airflow-dev")


def test_sources(project):
    assert [source.to for source in load(project).sources] == ["dags"]
    assert [source.to for source in load(project, files={"plugins/a.py": ""}).sources] == ["dags", "plugins"]
    own = r"""
        sources:
          - {from: .\airflow\dags\, to: ./dags/, exclude: tests/}
          - {from: plugins/a.py, to: dags}
          - {from: plugins/a.py, to: data/lib/}
          - {from: plugins/a.py, to: dags/b.py}
    """
    sources = load(project, own).sources
    assert [source.to for source in sources] == ["dags", "dags/a.py", "data/lib/a.py", "dags/b.py"]
    assert (sources[0].path, sources[0].exclude, sources[1].location.line) == ("airflow/dags", ("tests/",), 3)


@pytest.mark.parametrize("to", ["", ".", "/", "/dags", "..", "dags/../..", "dags/../logs", "dags/../plugins", "dagsx"])
def test_a_destination_outside_the_managed_folders_is_refused(project, to):
    assert rules(project, f"sources: [{{from: dags, to: '{to}'}}]") == ["error invalid-source"]


@pytest.mark.parametrize(
    ("own", "rule", "words"),
    [
        ("protectd: true", "unknown-key", "Did you mean `protected`?"),
        ("protected: maybe", "wrong-type", "true or false"),
        ("env: [A=1]", "wrong-type", "must be a map"),
        ("env: {A: [1]}", "wrong-type", "a single value"),
        ("env: {A: 1, A: 2}", "duplicate-key", "line 1"),
        ("overrides: {core-parallelism: 1, CORE: {parallelism: 2}}", "duplicate-key", "core.parallelism"),
        ("overrides: {parallelism: 1}", "invalid-option-name", "names no section"),
        ("owner: ../x", "invalid-owner", "object names"),
        ("owner: null", "missing-key", "`owner` is required"),
        ("bucket: null", "missing-key", "nowhere to deploy"),
        ("bucket: acme-dev", "invalid-bucket", "gs://NAME"),
        ("bucket: gs://acme-dev/dags", "invalid-bucket", "bucket alone"),
        ("bucket: s3://acme-dev", "invalid-bucket", "Cloud Storage or a folder"),
        ("bucket: memory://acme-dev", "invalid-bucket", "Cloud Storage or a folder"),
        ("bucket: GS://acme-dev", "invalid-bucket", "gs://NAME"),
        ("bucket: file://host/share", "invalid-bucket", "./NAME"),
        ("bucket: ./a://b", "invalid-bucket", "./NAME"),
        ("bucket: gs:/acme-dev", "invalid-bucket", "gs://NAME"),
        ("image: composer-1.20.12-airflow-2.4.3", "invalid-image", "Composer 2 or 3"),
        ("airflow: 2.10", "invalid-image", "full version"),
        (f"image: {COMPOSER_3}\nairflow: 3.3.1", "conflicting-keys", "not both"),
        (f"airflow: 3.3.1\n{COMPOSER}", "conflicting-keys", "composer-3-airflow-3.3.1"),
        ("composer: {project: a, location: b}", "missing-key", "needs `name`"),
        ("requirements: nope.txt", "missing-file", "nope.txt"),
        ("retention: {releases: 0}", "invalid-value", "at least 1"),
        ("retention: {days: -1}", "wrong-type", "whole number"),
        ("airflow_url: https://me:pw@host", "invalid-value", "no user"),
        ("sources: []", "invalid-source", "empty"),
        ("sources: [dags]", "wrong-type", "from: FOLDER"),
        ("sources: [{from: /abs, to: dags}]", "invalid-source", "project's root"),
        ("generate: [{template: a, to: b}]", "missing-key", "`parameters` or `variable`"),
        ('env: {A: "${env:A:-x}"}', "invalid-reference", "no default"),
        ('bucket: "gs://${env:B}"', "invalid-reference", "printed and stored"),
        ("env: {A: ${env:A}}", "invalid-yaml", "in quotes"),
        ("env:\n\tA: 1", "invalid-yaml", "not tabs"),
        ("env:\n  A: {{ ds }}", "invalid-yaml", "in quotes"),
        ("env: {A: !Ref b}", "invalid-yaml", "tag"),
        ("owner: a\n---\nowner: b", "invalid-yaml", "second YAML document"),
        ("<<<<<<< HEAD\nowner: a\n=======", "invalid-yaml", "merge conflict"),
        ("env: &a {B: *a}", "invalid-yaml", "includes itself"),
        pytest.param("env: " + "[" * 100_000, "invalid-yaml", "nest", id="deep"),
    ],
)
def test_a_fault_is_an_error_that_names_its_cause(project, own, rule, words):
    found = [finding for finding in findings(project, own) if finding.rule == rule]
    assert [(finding.severity, words in finding.message) for finding in found] == [("error", True)]
    with pytest.raises(Refusal):
        Project(project.root).load("dev")


def test_all_faults_come_at_once(project):
    found = findings(project, "protected: 3\nfoo: 1\nenv: {GCP_PROJECT: a}", f"image: {COMPOSER_3}")
    assert [(finding.location.line, finding.rule) for finding in found] == [
        (1, "wrong-type"),
        (2, "unknown-key"),
        (3, "reserved-variable"),
    ]


def test_unreadable_and_doubled_files(project):
    assert rules(project, files={"environments/dev.yaml": "owner: a".encode("utf-16")}) == ["error unreadable-file"]
    assert rules(project, files={"environments/dev.yml": ""}) == ["error duplicate-environment"]


def test_the_project_is_found_from_below_and_past_other_tools_folders(project, tmp_path):
    project.write({"infra/environments/prod.yaml": "region: eu\n"})
    assert Project.find(project.root / "infra").root == project.root
    with pytest.raises(WrongUsage, match="composerkit init"):
        Project.find(tmp_path)
    with pytest.raises(WrongUsage, match="Did you mean `local`"):
        Project(project.root).load("locl")


@pytest.mark.parametrize(
    "fault",
    [
        "overrides: {a: 1}\nrequirements: gone.txt\nimage: x\nsources: 3\nnonsense: 1",
        "env:\n  A: 1\n B: [",
        "env:\n<<<<<<< HEAD\n  A: 1\n=======\n  A: 2\n>>>>>>> main",
    ],
)
def test_the_bucket_can_be_reached_in_spite_of_errors_elsewhere(project, fault):
    broken = define(project, f"protected: true\n{fault}\n{COMPOSER}  size: huge\n  maintenance: 1\n  mode: x\n")
    env = broken.load_bucket("dev")
    assert (env.owner, env.protected, env.composer.name) == ("analytics", True, "airflow-dev")


@pytest.mark.parametrize(
    "own",
    [f"{COMPOSER}  manged: false", "buckt: gs://own", "env: [\n bucket: gs://own", "bucket: [", "protected: ture"],
)
def test_a_doubt_about_the_bucket_never_falls_back_to_the_shared_one(project, own):
    project.write({"environments/base.yaml": "owner: a\nbucket: gs://shared", "environments/dev.yaml": own})
    with pytest.raises(Refusal):
        Project(project.root).load_bucket("dev")


def test_references_are_resolved_only_on_request(project):
    value = load(project, 'env: {A: "x-${env:ONE}-${env:TWO}"}').env["A"]
    assert resolve(value, {"ONE": "${env:TWO}", "TWO": r"\1"}) == r"x-${env:TWO}-\1"
    with pytest.raises(Refusal, match="TWO"):
        resolve(value, {"ONE": "1"})


TEXT = st.text(st.characters(codec="utf-8"), max_size=6)
VALUES = st.recursive(
    TEXT | st.integers() | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=60)
@given(st.dictionaries(TEXT, VALUES, max_size=3))
def test_any_structure_reaches_airflow_as_the_same_json(value):
    node = parse_yaml(yaml.safe_dump(value), "f", FindingLog())
    assert json.loads(variable_text(node)) == value
    assert merge(parse_yaml("", "f", FindingLog()), node) == node


@pytest.mark.parametrize(
    ("text", "is_ours"),
    [
        ("code_owner: x", False),
        ("labels: {owner: x}", False),
        ('{\n  "a": 1,\n  "owner": "x"\n}', True),
        ("owner: x", True),
        ("\ufeffowner: x\n airflow: 3.3.1", True),
    ],
)
def test_an_inner_folder_of_definitions_is_a_project_if_it_names_an_owner(project, text, is_ours):
    inner = project.write({"infra/environments/test.yaml": text}).root / "infra"
    assert Project.find(inner).root == (inner if is_ours else project.root)


def test_an_unknown_key_is_named_without_what_follows_it(project):
    project.write({"environments/base.yaml": "owner: a\nstand_ins: {db_password hunter2}"})
    assert "hunter2" not in project.run("check", exit_code=3).output


@pytest.mark.parametrize("kind", ["SM2", "ENCRYPTED SIGSTORE COSIGN"])
def test_an_options_section_counts_towards_hiding_its_value(project, kind):
    key = f"-----BEGIN {kind} PRIVATE KEY-----hunter2"
    base = f"owner: a\noverrides: {{acme_api: {{key: hunter2hunter2}}}}\nenv: {{SIGNER: {key}}}"
    assert "hunter2" not in project.write({"environments/base.yaml": base}).run("env", "show", "local").output
