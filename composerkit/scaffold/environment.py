"""The text of one more environment, from scratch or as a copy of another, and the file that takes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from composerkit.core.data.files import OWN_FOLDER
from composerkit.core.data.settings import Keys
from composerkit.core.errors import Refusal
from composerkit.definitions import Environment, Project
from composerkit.definitions.project import FOLDER
from composerkit.scaffold.editing import edited
from composerkit.scaffold.files import SCHEMA_LINE, rendered, write_new

NOT_COPIED = ("airflow_url", "bucket")  # a copy must not reach the original's Airflow or files


class NewEnvironment(Struct, frozen=True):
    bucket: str | None = None
    project: str | None = None
    location: str | None = None
    composer_name: str | None = None
    image: str | None = None
    airflow: str | None = None
    protected: bool | None = None


class DefinitionDraft(Struct, frozen=True):
    path: Path
    protected: bool  # the placeholder that it replaces was

    def write(self, text: str) -> None:
        self.path.write_text(text, encoding="utf-8", newline="\n")


@contextmanager
def drafting(project: Project, name: str) -> Iterator[DefinitionDraft]:
    """Only a placeholder of `init` that nobody has touched gives way. If the block fails, all is as it was."""
    file = f"{FOLDER}/{name}.yaml"
    path = project.root / file
    text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    gives_way = any((file, text) in rendered(group, {}) for group in ("composer", "self_hosted"))
    before = path.read_bytes() if gives_way else None
    if not before and (name in map(str.lower, project.names) or not write_new(path, "")):
        raise Refusal(f"`{name}` exists already. Edit its file or move it away, or choose another name.")
    try:
        yield DefinitionDraft(path, bool(before) and "\nprotected: true\n" in text)
    except BaseException:
        if before:
            path.write_bytes(before)
        else:
            path.unlink()
        raise


def schema_line(project: Project) -> str:
    return SCHEMA_LINE if (project.root / FOLDER / "schema.json").exists() else ""


def definition_text(project: Project, name: str, choices: NewEnvironment, source: Environment | None) -> str:
    text = (project.root / source.where().file).read_text(encoding="utf-8-sig") if source else schema_line(project)
    return edited(text, _changes(name, choices, source))


def _changes(name: str, choices: NewEnvironment, source: Environment | None) -> dict[Keys, str | bool | None]:
    changes: dict[Keys, str | bool | None] = {(key,): None for key in NOT_COPIED}
    if choices.protected is not None:
        changes["protected",] = choices.protected
    if choices.image or choices.airflow:
        changes |= {("image",): choices.image, ("airflow",): choices.airflow}
    copies_composer = source and source.composer and not choices.bucket
    if copies_composer or choices.project or choices.location or choices.composer_name:
        given = {"project": choices.project, "location": choices.location}
        changes |= {("composer", key): value for key, value in given.items() if value}
        changes["composer", "name"] = choices.composer_name or f"airflow-{name.replace('_', '-').rstrip('-')}"
        changes["bucket",] = choices.bucket
    else:
        changes |= {("composer",): None, ("bucket",): choices.bucket or f"./{OWN_FOLDER}/{name}/bucket"}
    return changes
