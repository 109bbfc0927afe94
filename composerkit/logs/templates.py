"""Reads a task's labels from its log's path, by the `log_filename_template` that Airflow made the path with."""

import re
from functools import cache

TEMPLATE_OPTION = "logging", "log_filename_template"
DEFAULT = (
    "dag_id={{ ti.dag_id }}/run_id={{ ti.run_id }}/task_id={{ ti.task_id }}/"
    "{% if ti.map_index >= 0 %}map_index={{ ti.map_index }}/{% endif %}attempt={{ try_number }}.log"
)
BEFORE_2_3 = "{{ ti.dag_id }}/{{ ti.task_id }}/{{ ts }}/{{ try_number }}.log"  # old runs keep it after an upgrade

_DATE = "execution-date", r"\d{4}-\d\d-\d\dT[\d:.]+[+-]\d\d:\d\d"
_FIELDS = {
    "dag_id": ("workflow", "[^/]+"),
    "task_id": ("task-id", "[^/]+"),
    "run_id": ("run-id", ".+"),
    "map_index": ("map-index", r"-?\d+"),
    "try_number": ("try-number", r"\d+"),
    "ts": _DATE,
    "execution_date": _DATE,
    "logical_date": _DATE,
}
_TAG = re.compile(r"(\{\{.*?\}\}|\{%.*?%\}|\{\w+\})", re.DOTALL)  # Jinja's, or those of `str.format`
_FIELD = re.compile(r"\{+-?\s*(?:\w+\.)*?(\w+)(?:\.isoformat\(\))?\s*(?:\|\s*default\(.*\)\s*)?-?\}+")
_BLOCKS = {"if": "(?:", "elif": "|", "else": "|", "endif": ")?"}


def task_labels(path: str, template: str | None = None) -> dict[str, str] | None:
    """None if it is no task's log. Airflow's own two layouts are always known."""
    for each in filter(None, (DEFAULT, template, BEFORE_2_3)):
        pattern, names = _compiled(each)
        if found := pattern.fullmatch(path):
            labels = {name: value for name, value in zip(names, found.groups(), strict=True) if value}
            if "workflow" in labels or "task-id" in labels:
                return {"map-index": "-1"} | labels
    return None


@cache
def _compiled(template: str) -> tuple[re.Pattern[str], list[str]]:
    pattern, names = "", []
    for index, part in enumerate(_TAG.split(template)):
        if index % 2 == 0:
            pattern += re.escape(part)
        elif part.startswith("{%"):
            pattern += _BLOCKS.get(part.strip("{%-+} \n").partition(" ")[0], "")
        elif (field := _FIELD.fullmatch(part)) and field[1] in _FIELDS:
            name, shape = _FIELDS[field[1]]
            names.append(name)
            pattern += f"({shape})"
        else:
            pattern += ".*?"
    try:
        # The folder may lie above Airflow's, and a trigger's log has more after the name.
        return re.compile(f"(?:.*/)?{pattern}[^/]*", re.DOTALL), names
    except re.error:  # an `if` with no end, which Airflow cannot use either
        return re.compile("(?!)"), []
