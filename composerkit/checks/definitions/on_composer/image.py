"""Whether the image is still supported, and how well our lists know it."""

import os
from collections.abc import Iterator
from datetime import date

from composerkit.catalog.images import is_newer_than_list, known_images, predates_list
from composerkit.catalog.options import is_described, options_version
from composerkit.catalog.restrictions import rules_version
from composerkit.core.errors import WrongUsage
from composerkit.core.findings import Finding, warning
from composerkit.definitions import Environment


def today() -> str:
    chosen = os.environ.get("COMPOSERKIT_TODAY")
    try:
        return (date.fromisoformat(chosen) if chosen else date.today()).isoformat()
    except ValueError:
        raise WrongUsage(f"COMPOSERKIT_TODAY is `{chosen}`. Write a day as YYYY-MM-DD.") from None


def image_findings(env: Environment) -> Iterator[Finding]:
    target = env.target
    if target is None:
        return
    upgrade = "It still runs, but gets no fixes. Move to a newer image with `composerkit env upgrade`."
    if target.composer is None:
        if env.overrides and not is_described(target):
            message = (
                f"Options are checked as for Airflow {options_version(target)}, the nearest that composerkit knows."
            )
            yield warning("unknown-version", message, env.where("airflow"))
    elif target.listed:
        if target.listed.support_end < today():
            message = f"Support for {target.listed.id} ended on {target.listed.support_end}. {upgrade}"
            yield warning("unsupported-image", message, env.where("image"))
    elif predates_list(target):
        yield warning("unsupported-image", f"Support for {target.image} has ended. {upgrade}", env.where("image"))
    elif target.release and not is_newer_than_list(target):
        message = (
            f"{target.image} is an older image that composerkit's list lacks, so the end of its support is not known. "
            "That comes 12 months after an image's release."
        )
        yield warning("unknown-version", message, env.where("image"))
    else:
        message = (
            f"{target.image} is not in composerkit's list of images ({known_images().as_of}), so it is checked with "
            f"the nearest rules, those of Airflow {rules_version(target)}. If it is spelt right, upgrade composerkit."
        )
        yield warning("unknown-version", message, env.where("image"))
