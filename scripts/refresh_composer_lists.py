"""Adds to the lists in composerkit/catalog/data/, from files that you saved. docs/contributing.md has the steps."""

import argparse
import html
import json
import re
import sys
from datetime import date
from pathlib import Path

from composerkit.catalog import target_of
from composerkit.catalog.files import DATA

PACKAGES_PAGE = "https://docs.cloud.google.com/composer/docs/versions-packages"


def add_images(listing, known):
    """`listing` holds the API's ImageVersion objects. An image that is already known keeps its published dates."""
    images = {image["id"]: image for image in known["images"]}
    oldest = min(image["released"] for image in images.values())
    for found in listing:
        target = target_of(found["imageVersionId"])
        if target and (released := date(**found["releaseDate"])).isoformat() >= oldest:
            support_end = f"{released.year + 1}-{released:%m-%d}".replace("02-29", "02-28")
            new = {"id": target.image, "python": target.python, "released": str(released), "support_end": support_end}
            images.setdefault(target.image, new)
    newest_first = sorted(images.values(), key=lambda image: image["released"], reverse=True)
    return known | {"as_of": str(date.today()), "images": newest_first}


def images_text(content):
    """An image a line, for readable diffs."""
    head = json.dumps({key: value for key, value in content.items() if key != "images"}, indent=1).removesuffix("\n}")
    rows = ",\n".join(f"  {json.dumps(image)}" for image in content["images"])
    return f'{head},\n "images": [\n{rows}\n ]\n}}\n'


def packages_text(page, image):
    text = html.unescape(re.sub(r"<[^>]*>", "", page))
    found = re.search(rf"Packages in\s+{re.escape(image)}\s+((?:[\w.-]+==\S+\s+)+)", text)
    if not found or "apache-airflow==" not in found[1]:
        sys.exit(f"The page has no list headed `Packages in {image}`.")
    return "\n".join([f"# Source: {PACKAGES_PAGE} ; read {date.today()} ; CC BY 4.0, Google", *found[1].split(), ""])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list", choices=["images", "packages"])
    parser.add_argument("file", type=Path, help="the reply of the imageVersions API, or the saved page of packages")
    parser.add_argument("image", nargs="*", help="for packages: the images to add")
    args = parser.parse_args()
    saved = args.file.read_text(encoding="utf-8-sig")
    if args.list == "images":
        path = DATA / "images.json"
        content = add_images(json.loads(saved)["imageVersions"], json.loads(path.read_text(encoding="utf-8")))
        path.write_text(images_text(content), encoding="utf-8")
    elif not args.image:
        parser.error("name at least one image")
    for image in args.image:
        (DATA / "packages" / f"{image}.txt").write_text(packages_text(saved, image), encoding="utf-8")


if __name__ == "__main__":
    main()
