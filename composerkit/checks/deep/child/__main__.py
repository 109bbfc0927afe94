"""Reads a job and then requests from standard input. For each, it loads files in forks and writes `report.json`."""

import faulthandler
import gc
import importlib
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from .ahead.imports import imports_of
from .ahead.libraries import Libraries
from .bucket_mount import mount
from .credentials import lacked, offer_placeholders
from .forks import Forks
from .others import fence_off, folded
from .reads.recorder import Recorder
from .watching import ImportWatcher

SECONDS_TO_START = 900  # a new environment compiles thousands of modules first
MOST_RETIMED = 4
TIMEOUTS = ("Timeout", "AirflowTaskTimeout")
GRACE_SECONDS = 3  # lets Airflow's own timeout speak first


def main(job: dict[str, Any], requests: Iterator[dict[str, Any]], done: int) -> None:
    root, scratch = Path(job["root"]), Path.cwd()
    del sys.path[0]
    os.environ.update(job["settings"])
    os.chdir(os.environ["AIRFLOW_HOME"])
    watcher = ImportWatcher(root)
    offer_placeholders()
    theirs = {folded(root / name) for name in job["theirs"]}
    if theirs or job["their_settings"]:
        fence_off(root, theirs, job["their_settings"])
    recorder = Recorder(str(root), str(scratch), watcher)

    first = next(requests)  # before the long import, during which a full pipe would hold the sender up
    gc.disable()  # starting makes little garbage, and looking for it takes long
    faulthandler.dump_traceback_later(SECONDS_TO_START, exit=True)
    from . import loading
    from .ahead.sharing import Sharing
    from .rehearsal.description.steady import clock
    from .rehearsal.origins import watch_construction
    from .rehearsal.templates.rendering import watch_template_files

    watch_construction(str(root))
    watch_template_files()
    limits = loading.limits()

    faulthandler.cancel_dump_traceback_later()

    data_asked = mount(str(root)) if job["on_composer"] else []

    forks = Forks(scratch, watcher, recorder, limits["timeout"] + GRACE_SECONDS)

    def noted(work: Any, path: str) -> dict[str, Any]:
        data_asked.clear()
        lacked.clear()
        return {**work(path), "data": data_asked, "lacked": lacked}

    def each(work: Any, paths: list[str]) -> list[dict[str, Any]]:
        return forks.run(partial(noted, work), paths)

    # Plugins are the user's code too, so a fork tries them before this process does.
    folders = [str(root / "plugins")] if (root / "plugins").is_dir() else []
    plugins = each(lambda _: loading.load_plugins(watcher), folders)
    loading.warm_up(scratch, with_plugins=not any(result.get("died") for result in plugins))
    gc.enable()
    libraries = Libraries(watcher, recorder)
    if job["imports_ahead"]:
        with recorder.paused():
            forks = replace(forks, sharing=Sharing(watcher, libraries), learn=libraries.learn)

    def load(path: str) -> dict[str, Any]:
        with (scratch / "tally").open("ab") as tally:
            tally.write(b".")
        result = loading.load_file(path, watcher, libraries, job["preview"], describes=job["describe"])
        if clock.day_told:  # also in a way that the recorder does not see
            recorder.add({"d"})
        return result

    def is_slow_by_waiting(result: dict[str, Any]) -> bool:
        return not result["problems"] and 0 < result["seconds"] - limits["slow"] < result["waited"]

    def load_all(paths: list[str]) -> list[dict[str, Any]]:
        results = each(load, paths)
        # Few files use Airflow's database, so it is made only for them. That it is empty must not become their fault.
        if waiting := [r for r in results if any("no such table" in found["text"] for found in r["problems"])]:
            Forks(scratch, watcher, recorder, SECONDS_TO_START).run(loading.create_database, [""])
            with_tables = loading.each_on_an_empty_database(partial(each, load), [r["path"] for r in waiting])
            again = [result for result in with_tables if not result["problems"]]
            results += again
            for result in (*waiting, *again):
                result["inputs"]["wrote"].append("Airflow's database")
        # The machine may be busy, so the slowest files are timed again, and time-outs alone.
        late = [r["path"] for r in results if any(found["kinds"][0] in TIMEOUTS for found in r["problems"])]
        results += [again for path in late[:MOST_RETIMED] for again in each(load, [path])]
        by_path = {result["path"]: result for result in results}
        timed = sorted(((r["seconds"], r["path"]) for r in results if is_slow_by_waiting(r)), reverse=True)
        for result in each(load, [path for _, path in timed[:MOST_RETIMED]]):
            by_path[result["path"]] |= {key: result[key] for key in ("seconds", "waited") if key in result}
        for result in by_path.values():
            result["by_chance"] = is_slow_by_waiting(result)
            # A library may not survive a fork, and its time counts towards the limit.
            is_crash = any(found["kinds"] == ["Crash"] for found in result["problems"])
            is_late = not result["problems"] and result["seconds"] > limits["timeout"]
            result["in_doubt"] = job["imports_ahead"] and (result.get("in_doubt") or is_crash or is_late)
        return list(by_path.values())

    for request in chain([first], requests):
        importlib.invalidate_caches()
        paths = [f"{root}/{name}" for name in request["names"] or ()]
        with recorder.paused():
            # Should a new Airflow list its files in a new way, the check must not pass for having seen none.
            paths = paths or loading.dag_files(root / "dags") or [f"{root}/{name}" for name in request["expected"]]
        paths = [path for path in paths if not theirs or folded(path) not in theirs]
        skip = {f"{root}/{name}" for name in request["skip"]}
        wanted = [path for path in paths if path not in skip]
        if job["imports_ahead"]:
            with recorder.paused():
                imports = imports_of(paths if job["stays"] and request is first else wanted, root, theirs)
            libraries.import_ahead(imports)
        files = load_all(wanted)
        start = {"limits": limits, "plugins": plugins, **_together([recorder.report(), *plugins])}
        report = {"start": start, "ahead": libraries.inputs(), "names": paths, "files": files}
        (scratch / "report.json").write_text(json.dumps(report), "utf-8")
        os.write(done, b".")


def _together(parts: list[dict[str, Any]]) -> dict[str, Any]:
    variables, inputs = [part["read"] for part in parts], [part["inputs"] for part in parts]
    paths = {kind: sorted({name for each in inputs for name in each[kind]}) for kind in ("read", "wrote")}
    return {
        "read": None if None in variables else sorted(set(chain(*variables))),
        "inputs": {**paths, "whole": all(each["whole"] for each in inputs)},
    }


if __name__ == "__main__":
    messages = map(json.loads, os.fdopen(os.dup(0), "rb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a file that asks for input gets none
    main(next(messages), messages, int(sys.argv.pop()))
    os._exit(0)  # a plugin may have left threads behind
