"""Keep a report from replacing or removing any file that an earlier report did not write."""

import json
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterable
from hashlib import sha256
from pathlib import Path

from mmdqn_tools import runs

MANIFEST = "report_files.json"
MANIFEST_KEY = "sha256_of_report_files"
REPORT_FILE = re.compile(r"index\.html|summary\.json|preview\.tex|(tables|figures)/[\w-]+\.(csv|tex|png|pdf)")


def digest(path: Path) -> str:
    content = path.read_bytes()
    if path.suffix not in (".png", ".pdf"):
        content = content.replace(b"\r\n", b"\n")  # Git may have converted the line ends
    return sha256(content).hexdigest()


def digests_in(folder: Path) -> dict[str, str]:
    """Of each file in or below the folder, by its path there."""
    files = [path for path in runs.find(folder, "**/*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): digest(path) for path in files}


def earlier_report(out: Path) -> set[str]:
    """The files in `out` that are still as a report wrote them."""
    try:
        manifest = json.loads((out / MANIFEST).read_text("utf-8"))
        digests = dict(manifest[MANIFEST_KEY])
    except (OSError, ValueError, KeyError, TypeError):
        return set()

    unchanged = {MANIFEST}
    for name, recorded in digests.items():
        if not REPORT_FILE.fullmatch(name):  # an edited manifest must reach no other file
            continue
        if (out / name).is_file() and digest(out / name) == recorded:
            unchanged.add(name)
    return unchanged


def refuse_others_files(out: Path, names: Iterable[str]) -> None:
    """Exit if any of `names` is taken by a file that is not an earlier report's."""
    for folder in (out, out / "tables", out / "figures"):
        if os.path.lexists(folder) and not folder.is_dir():
            sys.exit(f"error: --out: {folder} is no folder")

    not_ours = sorted(set(names) - earlier_report(out))
    taken = [str(out / name) for name in not_ours if os.path.lexists(out / name)]
    if taken:
        files = f"{', '.join(taken)}, which {MANIFEST} does not list or which changed since"
        advice = "Nothing was written. Move or rename such files, or use another --out."
        sys.exit(f"error: the report would overwrite {files}. {advice}")


def with_page_last(names: Collection[str]) -> list[str]:
    """The page, the summary and the preview vouch for the files in the subfolders, so they come after them."""
    in_subfolders = [name for name in names if "/" in name]
    at_the_top = [name for name in names if "/" not in name]
    return in_subfolders + at_the_top


def replace_report(new: Path, out: Path, reserved: list[str]) -> None:
    """Put the report in `new` in the place of the one in `out`.

    Wherever this stops, the manifest lists what is there, so the next report can clean up.
    """
    digests = digests_in(new)
    refuse_others_files(out, [*reserved, *digests])

    earlier = earlier_report(out) - {MANIFEST}
    for name in reversed(with_page_last(earlier)):
        (out / name).unlink()

    (new / MANIFEST).write_text(json.dumps({MANIFEST_KEY: digests}, indent=2) + "\n")
    (out / "tables").mkdir(exist_ok=True)
    (out / "figures").mkdir(exist_ok=True)
    for name in [MANIFEST, *with_page_last(digests)]:
        shutil.move(new / name, out / name)
