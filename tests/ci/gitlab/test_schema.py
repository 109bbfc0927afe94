"""The pipelines against GitLab's schema, as check-jsonschema ships it."""

import json
import re
import shlex
import subprocess

import pytest
import yaml
from check_jsonschema.cli import main as check_jsonschema
from click.testing import CliRunner

from tests.ci.gitlab.runner import REPOSITORY
from tests.support.manual import blocks

HEADER, BODY = yaml.safe_load_all((REPOSITORY / "ci/composerkit.yml").read_text())
INPUTS = HEADER["spec"]["inputs"]
USE = r"\$\[\[ inputs\.(\w+) \]\]"


def validated(folder, *documents):
    """One file each, since check-jsonschema reads no file of two documents."""
    paths = [folder / f"{number}.json" for number in range(len(documents))]
    for path, document in zip(paths, documents, strict=True):
        path.write_text(json.dumps(document))
    return CliRunner().invoke(check_jsonschema, ["--builtin-schema", "vendor.gitlab-ci", *map(str, paths)])


def with_inputs(given):
    values = {name: spec["default"] for name, spec in INPUTS.items() if "default" in spec} | given
    assert values.keys() == INPUTS.keys()
    assert all(re.search(spec.get("regex", ""), values[name]) for name, spec in INPUTS.items())
    body = json.loads(re.sub(USE, lambda use: json.dumps(values[use[1]])[1:-1], json.dumps(BODY)))
    # The schema does not look into hidden jobs.
    return {name.replace(".", "shown-"): job for name, job in body.items()}


def test_the_template_and_both_pipelines_that_use_it_are_valid(project, tmp_path):
    project.run("init")
    pipelines = [yaml.safe_load((root / ".gitlab-ci.yml").read_text()) for root in (REPOSITORY, project.root)]
    filled = [with_inputs(pipeline["include"][0]["inputs"]) for pipeline in pipelines]
    result = validated(tmp_path, HEADER, BODY, *pipelines, *filled)
    assert result.exit_code == 0, result.output


def test_the_schema_would_find_a_fault_in_a_hidden_job(tmp_path):
    body = with_inputs({"composerkit": ""})
    body["shown-composerkit-manual"]["environment"]["action"] = "read"
    assert validated(tmp_path, body).exit_code == 1


def test_every_input_is_used_and_documented():
    assert set(re.findall(USE, json.dumps(BODY))) == INPUTS.keys()
    manual = (REPOSITORY / "docs/reference/pipeline-inputs.md").read_text()
    assert [name for name in INPUTS if f"`{name}`" not in manual] == []


def test_no_input_is_pasted_into_a_script():
    jobs = [job for job in BODY.values() if isinstance(job, dict)]
    scripts = json.dumps([value for job in jobs for key, value in job.items() if key.endswith("script")])
    assert "composerkit ci deploy" in scripts
    assert "$[[" not in scripts


@pytest.mark.parametrize("job", ["plan", "plan-prod"])
def test_a_refusals_exit_code_survives_an_older_runner(job):
    """Before 19.1 a runner pipes into `eval` under errexit, where bash turns any failure into 1."""

    def status(script):
        kit = 'composerkit() { sh -c "exit 3"; }'
        return subprocess.call(["bash", "-c", f"set -eo pipefail; {kit}; : | eval {shlex.quote(script)}; exit 0"])

    assert status(BODY[job]["script"]) == BODY[job]["allow_failure"]["exit_codes"] == 3


def test_every_job_fetches_submodules():
    def bases(name):
        extends = BODY[name].get("extends", [])
        return {name}.union(*map(bases, [extends] if isinstance(extends, str) else extends))

    assert BODY[".composerkit"]["variables"]["GIT_SUBMODULE_STRATEGY"] == "recursive"
    assert all(".composerkit" in bases(name) for name in BODY if name != "stages" and not name.startswith("."))


@pytest.mark.parametrize("page", ["gitlab.md", "other-ci.md"])
def test_the_manuals_set_up_gives_a_branch_no_role_but_reading_buckets(page):
    scripts = blocks(REPOSITORY / "docs/guides/set-up" / page, "sh")
    [script] = [text for text in scripts if "workload-identity-pools" in text]
    calls = subprocess.check_output(["bash", "-ec", f'gcloud() {{ echo "$*"; }}\n{script}'], text=True).splitlines()
    [open_to_branches] = [call for call in calls if re.search(r"/attribute\.(project|repository)_id/", call)]
    assert " ci-plan@" in open_to_branches
    roles = {re.search(r"--role (\S+)", call)[1] for call in calls if "serviceAccount:ci-plan@" in call}
    assert roles == {"roles/storage.objectViewer"}
