"""`make sync`: carry an edit of the shared code from dqn_atari.py to the other four scripts in the current folder."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from mmdqn_tools import ALGORITHMS

BASE = Path("dqn_atari.py")
BANNER = "\n# ====="
REPLAY_BUFFER = re.compile(r"(?ms)^# ---- Replay buffer .*?(?=^# ---- )")  # which PQN lacks


def split(text: str, path: Path) -> tuple[str, str]:
    """The method, and the support code."""
    method, banner, support = text.partition(BANNER)
    if not banner:
        sys.exit(f"error: {path} has no banner; nothing was changed")
    return method, banner + support


def committed_method(path: Path) -> str:
    return split(subprocess.check_output(["git", "show", f"HEAD:./{path}"], encoding="utf-8"), path)[0]


def without_buffer(support: str) -> str:
    return REPLAY_BUFFER.sub("", support)


def merge(own: str, before: str, after: str) -> tuple[str, bool]:
    """`own` with the change from `before` to `after`, and whether all of it fitted. Where it does not, `own` stays."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("own", "before", "after")]
        for path, text in zip(paths, (own, before, after), strict=True):
            path.write_text(text, "utf-8")
        conflicts = subprocess.run(["git", "merge-file", "--stdout", *paths], capture_output=True).returncode
        merged = subprocess.check_output(["git", "merge-file", "--stdout", "--ours", *paths], encoding="utf-8")
    return merged, not conflicts


def main() -> None:
    """The support code is copied. Above the banner, the change since the last commit is merged in."""
    method, support = split(BASE.read_text("utf-8"), BASE)
    committed = committed_method(BASE)
    paths = [Path(f"{name}.py") for name in ALGORITHMS if name != BASE.stem]
    scripts = {path: split(path.read_text("utf-8"), path) for path in paths}

    supports = {own for _, own in scripts.values()}
    with_buffer = {own for own in supports if REPLAY_BUFFER.search(own)}
    if len(with_buffer) > 1 or len({without_buffer(own) for own in supports}) > 1:
        sys.exit(f"error: the other four differ below the banner. Move that edit to {BASE} first; nothing was changed")

    for path, (own_method, own_support) in scripts.items():
        own_committed = committed_method(path)
        merged, fitted = merge(own_committed, committed, method)
        if own_method not in (own_committed, merged):  # a merge into uncommitted lines could apply the edit twice
            merged, fitted = own_method, method == committed
        text = merged + (support if REPLAY_BUFFER.search(own_support) else without_buffer(support))
        changed = text != own_method + own_support
        if changed:
            path.write_text(text, "utf-8")
        advice = "" if fitted else "; above the banner, the edit meets this script's own lines: make the rest by hand"
        print(f"{path}: {'updated' if changed else 'unchanged'}{advice}")


if __name__ == "__main__":
    main()
