"""Keep a report from replacing or removing any file that an earlier report did not write."""

import hashlib
import json
import os
import re
import shutil
import sys
from pathlib import Path

from mmdqn_tools.report.write.sections import CONTENTS

MANIFEST = "report_files.json"
MANIFEST_KEY = "sha256_of_report_files"
SUMMARY_KEYS = {"format_version", "baseline", "final_window", "runs", "games", "compared_games", "algorithms", "notes"}
STEMS = "|".join(
    {"runs", "per_game_std", "diagnostics", "scalars", "scalars_[a-z0-9-]*", *(name for _, name, _, _ in CONTENTS)}
)
REPORT_FILE = re.compile(
    rf"index\.html|summary\.json|preview\.tex|tables/({STEMS})\.csv|(tables|figures)/({STEMS})(_\d+)?\.(tex|png|pdf)"
)
WRITING_TIME = 60  # seconds: a file that is this much younger than its report's summary.json was changed later


def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def json_object(path: Path) -> dict:
    """Empty if the file holds anything else."""
    try:
        content = json.loads(path.read_text("utf-8"))
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def linked_files(out: Path) -> set[str]:
    """A report without a manifest is known by its summary and its page, which links to all that was written."""
    if not (SUMMARY_KEYS <= json_object(out / "summary.json").keys() and (out / "index.html").is_file()):
        return set()
    page = (out / "index.html").read_bytes()
    if b"<title>Atari study</title>" not in page:
        return {"summary.json"}
    names = {link.decode() for link in re.findall(rb'href="([\w/.]+)"', page)} | {
        "index.html",
        "summary.json",
        "tables/runs.tex",
    }
    written = (out / "summary.json").stat().st_mtime
    unchanged = {name for name in names if (out / name).is_file() and (out / name).stat().st_mtime < written + WRITING_TIME}
    return {name for name in unchanged if not name.startswith("figures/") or b"Matplotlib" in (out / name).read_bytes()}


def earlier_report(out: Path) -> set[str]:
    """The files in `out` that are still as a report wrote them."""
    digests = json_object(out / MANIFEST).get(MANIFEST_KEY)
    if not isinstance(digests, dict):
        return set(filter(REPORT_FILE.fullmatch, linked_files(out)))
    names = filter(REPORT_FILE.fullmatch, digests)
    return {MANIFEST, *(name for name in names if (out / name).is_file() and digest(out / name) == digests[name])}


def refuse_others_files(out: Path, names: list[str]) -> None:
    """Exit if any of `names` is taken by a file that is not an earlier report's."""
    for folder in (out, out / "tables", out / "figures"):
        if os.path.lexists(folder) and not folder.is_dir():
            sys.exit(f"error: --out: {folder} is no folder")
    ours = earlier_report(out)
    if others := [str(out / name) for name in sorted(set(names) - ours) if os.path.lexists(out / name)]:
        sys.exit(
            f"error: the report would overwrite {', '.join(others)}, which no earlier report wrote or which changed since. "
            "Nothing was written. Move or rename such files, or use another --out."
        )


def replace_report(new: Path, out: Path, reserved: list[str]) -> None:
    """Put the report in `new` in the place of the one in `out`. Wherever this stops, the next report can clean up."""
    digests = {path.relative_to(new).as_posix(): digest(path) for path in sorted(new.rglob("*")) if path.is_file()}
    refuse_others_files(out, [*reserved, *digests])
    earlier = earlier_report(out) - {MANIFEST}
    for name in sorted(earlier, key=lambda name: "/" not in name):  # the page and the summary vouch for the others
        (out / name).unlink()
    (new / MANIFEST).write_text(json.dumps({MANIFEST_KEY: digests}, indent=2) + "\n")
    for folder in ("tables", "figures"):
        (out / folder).mkdir(exist_ok=True)
    for name in [MANIFEST, *sorted(digests, key=lambda name: "/" not in name)]:
        shutil.move(new / name, out / name)
