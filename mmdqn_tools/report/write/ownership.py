"""Keep a report from replacing or removing any file that an earlier report did not write."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

MANIFEST = "report_files.json"
MANIFEST_KEY = "sha256_of_report_files"
REPORT_FILE = re.compile(r"index\.html|summary\.json|preview\.tex|(tables|figures)/[\w-]+\.(csv|tex|png|pdf)")


def digest(path: Path) -> str:
    """Git may have converted the line ends of a text file."""
    content = path.read_bytes()
    return sha256(content if path.suffix in (".png", ".pdf") else content.replace(b"\r\n", b"\n")).hexdigest()


def earlier_report(out: Path) -> set[str]:
    """The files in `out` that are still as a report wrote them."""
    try:
        digests = dict(json.loads((out / MANIFEST).read_text("utf-8"))[MANIFEST_KEY])
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    names = filter(REPORT_FILE.fullmatch, digests)
    return {MANIFEST, *(name for name in names if (out / name).is_file() and digest(out / name) == digests[name])}


def refuse_others_files(out: Path, names: Iterable[str]) -> None:
    """Exit if any of `names` is taken by a file that is not an earlier report's."""
    for folder in (out, out / "tables", out / "figures"):
        if os.path.lexists(folder) and not folder.is_dir():
            sys.exit(f"error: --out: {folder} is no folder")
    if others := [str(out / name) for name in sorted(set(names) - earlier_report(out)) if os.path.lexists(out / name)]:
        files = f"{', '.join(others)}, which {MANIFEST} does not list or which changed since"
        advice = "Nothing was written. Move or rename such files, or use another --out."
        sys.exit(f"error: the report would overwrite {files}. {advice}")


def replace_report(new: Path, out: Path, reserved: list[str]) -> None:
    """Put the report in `new` in the place of the one in `out`. Wherever this stops, the next report can clean up."""
    digests = {path.relative_to(new).as_posix(): digest(path) for path in sorted(new.rglob("*")) if path.is_file()}
    refuse_others_files(out, [*reserved, *digests])
    earlier = earlier_report(out) - {MANIFEST}
    for name in sorted(earlier, key=lambda name: "/" in name):  # the page and the summary vouch for the others
        (out / name).unlink()
    (new / MANIFEST).write_text(json.dumps({MANIFEST_KEY: digests}, indent=2) + "\n")
    for folder in ("tables", "figures"):
        (out / folder).mkdir(exist_ok=True)
    for name in [MANIFEST, *sorted(digests, key=lambda name: "/" not in name)]:
        shutil.move(new / name, out / name)
