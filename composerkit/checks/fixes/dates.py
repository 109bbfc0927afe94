"""The dates that Airflow 3 took out of a task's context, and expressions that give the same values."""

import re
from collections.abc import Collection, Mapping
from datetime import timedelta
from itertools import pairwise

from composerkit.checks.analysis.declarations import Declaration
from composerkit.checks.dags.cron import parse_cron
from composerkit.checks.dags.inventory import schedule_text

MENTION = re.compile(rb"execution_date|(?:next|prev|yesterday|tomorrow)_ds")

# In a run that no schedule made, Airflow 2 gave the logical date as the next and as the previous one.
_IF_SCHEDULED = "if logical_date == data_interval_start else logical_date)"
_NEXT = f"(data_interval_end {_IF_SCHEDULED}"
_PREVIOUS = f"(logical_date - (data_interval_end - logical_date) {_IF_SCHEDULED}"
INGREDIENTS = re.compile(r"logical_date|data_interval_start|data_interval_end")
_FORMATS = {"ds": "%Y-%m-%d", "ds_nodash": "%Y%m%d"}
_WEEK = 7 * 24 * 60

# By the removed name: a date, as Python and Jinja both write it, and Airflow's filter that makes it text.
Dates = Mapping[str, tuple[str, str]]


def dates_for(dags: Collection[Declaration], *, intervals: bool, zone: str) -> Dates:
    """What is certain for every one of these DAGs. `intervals` is whether their timetables give each run one."""
    moments = {"yesterday": "logical_date.subtract(days=1)", "tomorrow": "logical_date.add(days=1)"}
    timed = [dag for dag in dags if dag.is_scheduled]
    if not timed:
        moments |= {"next": "logical_date", "prev": "logical_date"}
    elif intervals and not any(dag.schedule in ("@once", "@continuous") for dag in timed):
        moments["next"] = _NEXT
        if all(_is_evenly_spaced(dag, zone) for dag in timed):
            moments["prev"] = _PREVIOUS
    return {
        "execution_date": ("logical_date", ""),
        **{f"{when}_execution_date": (moments[when], "") for when in ("next", "prev") if when in moments},
        **{f"{when}_{form}": (moment, form) for when, moment in moments.items() for form in _FORMATS},
    }


def in_python(moment: str, form: str, quote: str) -> str:
    return f"{moment}.strftime({quote}{_FORMATS[form]}{quote})" if form else moment


def _is_evenly_spaced(dag: Declaration, default_zone: str) -> bool:
    """Only then is the interval before a run as long as its own. Pendulum counts a longer one in months."""
    schedule = timedelta(days=1) if dag.schedule_omitted else dag.schedule
    if isinstance(schedule, timedelta):
        return schedule < timedelta(days=28)
    zone = default_zone if dag.schedule_zone is None else dag.schedule_zone
    if not schedule or not zone or zone.upper() != "UTC":
        return False
    cron = parse_cron(schedule_text(schedule))
    if cron is None or len(cron.days) < 31 or len(cron.months) < 12:
        return False
    minutes = [(day * 24 + time.hour) * 60 + time.minute for day in cron.weekdays for time in cron.times()]
    return len({later - earlier for earlier, later in pairwise([*minutes, minutes[0] + _WEEK])}) == 1
