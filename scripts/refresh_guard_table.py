"""Writes the table of guards in docs/releases.md from the list that the commands use."""

import re
from pathlib import Path

from composerkit.operations.common.guards import GUARDS, Guard

PAGE = Path(__file__).parent.parent / "docs" / "releases.md"
START, END = "<!-- scripts/refresh_guard_table.py writes this table -->", "<!-- end of the table -->"


def row(guard: Guard) -> str:
    flag = f"{guard.flag} OWNER" if guard.names_owner else guard.flag
    return f"| `{guard.id}` | {guard.refuses} | {f'`{flag}`' if flag else 'None'} |"


def refreshed(text: str) -> str:
    table = "\n".join([START, "", "| Guard | Refuses | Flag |", "|---|---|---|", *map(row, GUARDS), "", END])
    text, count = re.subn(f"{re.escape(START)}.*{re.escape(END)}", lambda _: table, text, flags=re.DOTALL)
    if count != 1:
        raise ValueError(f"{PAGE} lacks the markers of the table.")
    return text


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
