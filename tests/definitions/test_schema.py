import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from composerkit.definitions import model
from composerkit.definitions.keys import is_block, keys_of
from composerkit.definitions.schema import schema_text

ROOT = Path(__file__).parents[2]
SCHEMA = schema_text()


def test_the_printed_schema_is_sound_and_is_the_one_that_init_writes(project):
    assert project.run("env", "schema").stdout == SCHEMA
    Draft7Validator.check_schema(json.loads(SCHEMA))
    project.run("init")
    assert (project.root / "environments/schema.json").read_text() == SCHEMA


def test_no_field_of_a_block_lacks_the_description_that_makes_it_a_key():
    blocks = [model.Environment]
    for block in blocks:
        blocks += [key.kind for key in keys_of(block).values() if is_block(key.kind)]
    assert model.Workload in blocks
    for block in blocks[1:]:
        assert tuple(keys_of(block)) == block.__struct_fields__


@pytest.mark.parametrize("path", sorted(ROOT.glob("environments/*.yaml")), ids=lambda path: path.name)
def test_the_schema_accepts_this_projects_definitions(path):
    Draft7Validator(json.loads(SCHEMA)).validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize("text", ["protectd: true", "composer: {size: huge}", "sources: [{from: a}]", "env: [A]"])
def test_the_schema_refuses_mistakes(text):
    assert not Draft7Validator(json.loads(SCHEMA)).is_valid(yaml.safe_load(text))
